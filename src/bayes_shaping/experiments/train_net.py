"""Trains CartPole's `net` expert: `make net`.

The paper takes the network to be close to V*, so it has to see states far from upright as well. It is
therefore a double DQN with two hidden layers of 6 units that keeps exploring half of the time, for 3,000
episodes with no advice. The first seed from 0 whose last 100 test episodes average 400 steps is kept.
"""

import itertools
import json
import sys
from pathlib import Path

from bayes_shaping.api import train
from bayes_shaping.core.storage import write_text
from bayes_shaping.experts.paper import NET_FILE

LEARNER = {"name": "dqn", "hidden": [6, 6], "epsilon_min": 0.5, "memory": 100_000, "target_every": 500, "double": True}


def main(path: Path) -> None:
    for seed in itertools.count():
        result = train({"name": "cartpole", "stop_after": 0}, [], LEARNER, episodes=3000, seed=seed)
        if (steps := result.curves()[0, -100:].mean()) >= 400:
            layers = [result.agent.arrays[f"layer_{i}"].tolist() for i in range(3)]
            write_text(path, json.dumps({"seed": seed, "layers": layers}) + "\n")
            print(f"Seed {seed} averages {steps:.0f} steps. Wrote {path}")
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else NET_FILE)
