"""Trains CartPole's `net` expert: `make net`.

The recipe is the paper's CartPole DQN with two hidden layers of 6 units and no advice. It takes the
first seed from 0 whose run meets the paper's stopping rule within 1,000 episodes.
"""

import itertools
import json
import sys
from pathlib import Path

from bayes_shaping.api import train
from bayes_shaping.experts.paper import NET_FILE
from bayes_shaping.storage import write_text

EPISODES = 1000


def main(path: Path) -> None:
    for seed in itertools.count():
        learner = {"name": "dqn", "hidden": [6, 6]}
        result = train("cartpole", [], learner, protocol="paper", episodes=EPISODES, seed=seed)
        if result.summary["rows"] < EPISODES:
            layers = [result.agent.arrays[f"layer_{i}"].tolist() for i in range(3)]
            write_text(
                path, json.dumps({"seed": seed, "episodes": result.summary["rows"], "layers": layers}) + "\n"
            )
            print(f"Seed {seed} balanced the pole after {result.summary['rows']} episodes. Wrote {path}")
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else NET_FILE)
