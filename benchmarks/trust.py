"""Is trust the probability that an expert helps? Sets it beside the verdicts of `compare`, on other seeds.

python benchmarks/trust.py [RUNS [TASK ...]]
"""

import sys

import numpy as np
from training import job_from, trained

from bayes_shaping.analysis.comparison.rounds import Budget
from bayes_shaping.analysis.comparison.running import Runner
from bayes_shaping.analysis.comparison.worker import Worker
from bayes_shaping.experiments.base import with_experts
from bayes_shaping.experiments.outside.rows import ROWS
from bayes_shaping.experiments.suite import CASES

TABLES = [name for name in CASES if "dqn" not in name]
TASKS = [*TABLES, "tabular DoorKey", "Maze", "Reacher"]


def job_for(name):
    if name in ROWS:
        words = [*ROWS[name].overrides(), *with_experts(ROWS[name].mixed())]
    else:
        words = [*CASES[name].overrides.split(), "posterior=calibrated", *with_experts(CASES[name].advice()["mixed"])]
    return job_from(*words)


def judged(name, runs):
    """Each expert's final trust, and its effect."""
    job = job_for(name)
    trust = trained(job.model_copy(update={"seed": 1000, "runs": max(runs // 4, 2)})).trust
    with Runner(Worker(job, None, ""), Budget(runs=runs, minutes=None, tolerance=0.005)) as runner:
        effects = runner.run(lambda keep: "").experts
    return [(expert, trust[expert], effects[expert]) for expert in trust]


if __name__ == "__main__":
    found = []
    for name in sys.argv[2:] or TASKS:
        for expert, trust, effect in judged(name, int(sys.argv[1]) if sys.argv[1:] else 32):
            interval = f"{effect.effect:+.3g} [{effect.low:+.3g}, {effect.high:+.3g}]"
            print(f"{name:16} {expert:9} trust {trust:.2f}  {effect.verdict:8} {interval}", flush=True)
            found.append((trust, effect.verdict == "helps"))
    trust, helps = np.transpose(found)
    for label, chosen in (("over 0.9", trust > 0.9), ("under 0.1", trust < 0.1)):
        print(f"Trust {label}: {helps[chosen].sum():.0f} of {chosen.sum()} help.")
