"""How often `compare` is wrong: `python benchmarks/verdicts.py`, or with some of `null`, `coverage` and `taxi`."""

import collections
import itertools
import random
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

import bayes_shaping
from bayes_shaping.settings.user_code import load_function

REPEATS, APART = 200, 1000  # the repeats' seeds do not overlap
TRUTH_SEED = 10**7  # nor do those that measure the true effects
TAXI = Path(__file__).parents[1] / "examples" / "taxi.py"


class Arms(gym.Env):
    """Two arms, which pay 1 with the chances 0.3 and 0.6. It draws from the global generator."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(random.random() < (0.3, 0.6)[action]), True, False, {}


def shuffle(observation):
    """Advice that says nothing, and moves all the later draws of `Arms`."""
    return 0 * random.random()


def near_goal(state):
    return state // 4 + state % 4


def taxi_experts():
    return {name: load_function(f"{TAXI}:{name}") for name in ("route", "aboard", "centre")}


def repeated(repeats, *arguments, **settings):
    return [bayes_shaping.compare(*arguments, seed=APART * i, minutes=None, **settings) for i in range(repeats)]


def true_effects(task, experts, runs, **settings):
    """From `train` alone, on every subset: each effect and its standard error."""
    scores = {}
    for size in range(len(experts) + 1):
        for subset in itertools.combinations(experts, size):
            chosen = {name: experts[name] for name in subset} if isinstance(experts, dict) else list(subset)
            result = bayes_shaping.train(task, chosen, runs=runs, seed=TRUTH_SEED, **settings)
            scores[frozenset(subset)] = result.curves("test_return").mean(1)
    changes = {"all": scores[frozenset(experts)] - scores[frozenset()]}
    changes |= {name: np.mean([scores[s] - scores[s - {name}] for s in scores if name in s], 0) for name in experts}
    return {name: (change.mean(), change.std(ddof=1) / runs**0.5) for name, change in changes.items()}


def effect_of(found, name):
    return found.overall if name == "all" else found.experts[name]


def null():
    found = repeated(REPEATS, Arms, {"shuffle": shuffle}, episodes=10, max_steps=1, threads=1)
    assert not any(each.overall.identical for each in found)
    print(dict(collections.Counter(each.overall.verdict for each in found)))


def coverage():
    cases = [
        ("gridworld", ["opt", "good", "neg"], {"episodes": 100}),
        ("FrozenLake-v1", {"near_goal": near_goal}, {"episodes": 300}),
        ("Taxi-v4", taxi_experts(), {"episodes": 150}),
    ]
    for task, experts, settings in cases:
        found = repeated(REPEATS, task, experts, runs=32, threads=1, **settings)
        for name, (truth, error) in true_effects(task, experts, 4000, threads=1, **settings).items():
            covered = sum(effect_of(each, name).low <= truth <= effect_of(each, name).high for each in found)
            print(f"{task} {name}: {truth:.3g} ± {error:.2g}, covered by {covered} of {REPEATS}", flush=True)


def taxi():
    found = repeated(20, "Taxi-v4", taxi_experts(), episodes=1000, threads=1)
    for name, (truth, error) in true_effects("Taxi-v4", taxi_experts(), 500, episodes=1000, threads=1).items():
        verdicts = collections.Counter(effect_of(each, name).verdict for each in found)
        print(f"{name}: {truth:.1f} ± {1.96 * error:.1f} (95%), {dict(verdicts)}")
    print("kept:", dict(collections.Counter("+".join(each.keep) for each in found)))


if __name__ == "__main__":
    for section in sys.argv[1:] or ("null", "coverage", "taxi"):
        print(f"\n## {section}\n", flush=True)
        {"null": null, "coverage": coverage, "taxi": taxi}[section]()
