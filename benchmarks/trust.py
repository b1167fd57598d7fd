"""Is trust the probability that an expert helps? Sets it beside the verdicts of `compare`, on other seeds.

python benchmarks/trust.py [TASK ...] > docs/results/trust.md
"""

import sys
import tempfile
from pathlib import Path

from training import job_from, trained

from bayes_shaping.comparison.rounds import Budget
from bayes_shaping.comparison.running import Comparer
from bayes_shaping.comparison.worker import Worker
from bayes_shaping.experiments.base import markdown_table, with_experts
from bayes_shaping.experiments.dpba import talk
from bayes_shaping.experiments.outside.rows import ROWS
from bayes_shaping.experiments.sources import Sources, demonstrate
from bayes_shaping.experiments.suite import CASES, built_in

INTRODUCTION = """# Trust beside measured effects

Trust is the mean at the end of training with all the experts, on seeds from 1,000. The effect and its verdict are
those of `compare`, on seeds from 0. An expert counts as helping only if its verdict is `helps`.
"""


def cases(folder):
    """By name: the overrides, the experts, and the most runs of each subset."""
    found = {
        name: (case.overrides.split(), case.advice()["mixed"], 32) for name, case in CASES.items() if "dqn" not in name
    }
    found["room, every kind"] = Sources.task.split(), Sources(name="sources").sources(folder), 32
    good, bad = (
        demonstrate(folder, name, "cartpole", lambda s, sign=sign: int(sign * (s[2] + 0.5 * s[3]) > 0), 0.2, 10)
        for name, sign in (("good", 1), ("bad", -1))
    )
    kinds = {"guess": built_in("guess"), "shown": {"demonstrations": good}, "missed": {"demonstrations": bad}}
    kinds["backwards"] = talk("Lean", scale=-1.0)
    for learner, budget in (("q", []), ("dqn", []), ("ppo", ["steps=40000"])):
        found[f"cartpole {learner}, every kind"] = ["domain=cartpole", f"learner={learner}", *budget], kinds, 24
    for name, runs in (("tabular DoorKey", 24), ("Maze", 8), ("Reacher", 6)):
        found[name] = ROWS[name].overrides(), ROWS[name].mixed(), runs
    return found


def judged(words, experts, runs):
    """Each expert's final trust, and its effect."""
    job = job_from(*words, "posterior=calibrated", "seed=0", *with_experts(experts))
    trust = trained(job.model_copy(update={"seed": 1000, "runs": max(runs // 4, 3)})).trust
    with Comparer(Worker(job, None, ""), Budget(runs=runs, minutes=None, tolerance=0.005)) as comparer:
        effects = comparer.run(lambda keep: "").experts
    return [(expert, trust[expert], effects[expert]) for expert in trust]


if __name__ == "__main__":
    rows, high, low = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        known = cases(Path(folder))
        for name in sys.argv[1:] or known:
            for expert, trust, effect in judged(*known[name]):
                interval = f"{effect.effect:+.3g} [{effect.low:+.3g}, {effect.high:+.3g}]"
                rows.append([name, expert, f"{trust:.2f}", effect.verdict, interval])
                print(*rows[-1], file=sys.stderr)
                if not 0.1 <= trust <= 0.9:
                    (high if trust > 0.9 else low).append(effect.verdict == "helps")
    shares = [[label, str(len(each)), str(sum(each))] for label, each in (("over 0.9", high), ("under 0.1", low))]
    print(INTRODUCTION, markdown_table(["Trust", "Experts", "Of which help"], shares), sep="\n")
    print(markdown_table(["Task", "Expert", "Trust", "Verdict", "Effect"], rows), end="")
