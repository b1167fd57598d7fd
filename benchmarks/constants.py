"""What halving and doubling each of calibrated's constants does."""

import functools

import numpy as np
from training import job_from, trained

from bayes_shaping.experiments.base import markdown_table, with_experts
from bayes_shaping.experiments.suite import CASES

TABLES = {name: "runs=30" for name in CASES if "dqn" not in name and name != "mountain car"}
# For a discount, it is the distance from 1 that is halved and doubled.
MEMORY, TRIALS = (0.985, 0.94), (5, 20)
OF_TABLES = {
    "spread": (0.6, 2.4),
    "step": (1, 4),
    "height": (0.05, 0.2),
    "trial_episodes": TRIALS,
    "least": (0.075, 0.3),
    "memory": MEMORY,
}


@functools.cache
def regret(task, size, kind, *changes):
    case = CASES[task]
    experts = with_experts(case.advice().get(kind, {}))
    job = job_from(*case.overrides.split(), *size.split(), "posterior=calibrated", *experts, *changes)
    return abs(trained(job).curves().mean() - case.perfect)


def shares(tasks, *changes):
    ratios = [
        [regret(task, size, kind, *changes) / regret(task, size, "none") for task, size in tasks.items()]
        for kind in ("mixed", "bad-only")
    ]
    return "{:.2f}, {:.2f}".format(*np.exp(np.log(ratios).mean(1)))


if __name__ == "__main__":
    print(
        "# The constants of `calibrated`\n\nEach cell holds the regret with mixed advice and with bad advice alone, as "
        "a share of that with none: the geometric mean over tasks of the benchmark, from seed 0. For `memory` "
        "it is the distance from 1 that is halved and doubled."
    )
    rows = [[key, *(shares(TABLES, f"posterior.{key}={value}") for value in pair)] for key, pair in OF_TABLES.items()]
    print(f"\n## Tables, 30 runs\n\nOn {', '.join(TABLES)}.\nThe defaults give {shares(TABLES)}.\n")
    print(markdown_table(["Key", "Halved", "Doubled"], rows), end="")
