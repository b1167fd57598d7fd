"""The benchmark's tasks, and the advice that goes with each."""

from dataclasses import dataclass, field
from typing import Any

from bayes_shaping.settings.config import defaults

AdviceSet = dict[str, dict[str, Any]]
SCALES, OFFSETS = (0.001, 1000.0, 0.03, 30.0, 7.0), (1000.0, -1000.0, 300.0, -40.0, 0.5)


def built_in(name: str, **changes: Any) -> dict[str, Any]:
    return {**defaults("expert", name)[name], **changes}


def heuristic(kind: str, **settings: Any) -> dict[str, Any]:
    return {"_target_": f"bayes_shaping.experiments.heuristics.{kind}", **settings}


def near(*target: float | None, **settings: Any) -> dict[str, Any]:
    return heuristic("Near", target=list(target), **settings)


def negated(expert: dict[str, Any]) -> dict[str, Any]:
    return {**expert, "scale": -expert.get("scale", 1.0), "offset": -expert.get("offset", 0.0)}


@dataclass(frozen=True)
class Case:
    """`perfect` is the best possible score; on MountainCar, the best known."""

    overrides: str
    perfect: float
    runs: int
    good: dict[str, Any]
    partial: dict[str, Any]
    decoy: dict[str, Any]
    size: float  # of the task's values, which the noise matches
    paper_experts: list[str] = field(default_factory=list)
    published_regret: float | None = None
    halves: tuple[int, float, float] | None = None  # a dimension, a threshold and a mirror
    sparse: bool = False

    def wave(self, seed: int, cycles: float) -> dict[str, Any]:
        return {
            "_target_": "bayes_shaping.experiments.heuristics.Wave",
            "seed": seed,
            "cycles": cycles,
            "scale": self.size,
        }

    def advice(self) -> dict[str, AdviceSet]:
        rand = built_in("rand", limit=self.size)
        bad = {"neg": negated(self.good), "decoy": self.decoy}
        mixed = {name: built_in(name) for name in self.paper_experts} or {
            "good": self.good,
            "partial": self.partial,
            **bad,
            "rand": rand,
        }
        rescaled = {
            name: {**expert, "scale": scale * expert.get("scale", 1.0), "offset": offset}
            for (name, expert), scale, offset in zip(mixed.items(), SCALES, OFFSETS, strict=True)
        }
        noise = {"rand": rand, **{f"frozen{i}": self.wave(200 + i, 1000) for i in range(2)}}
        noise |= {f"wave{i}": self.wave(210 + i, 2) for i in range(2)}
        return {
            "good": {"good": self.good},
            "mixed": mixed,
            "mis-scaled": rescaled,
            "bad-only": bad,
            "noise-only": noise,
        }

    def crowded(self) -> AdviceSet:
        """The mixed advice, and 45 useless experts."""
        useless = [built_in("rand", limit=self.size)] * 15 + [
            self.wave(300 + i, 1000 if i < 15 else 2) for i in range(30)
        ]
        return self.advice()["mixed"] | {f"useless{i}": expert for i, expert in enumerate(useless)}

    def half_right(self) -> AdviceSet:
        axis, threshold, mirror = self.halves or (0, 0, 0)
        shared = {"of": {**self.good, "scale": 1.0}, "axis": axis, "threshold": threshold, "mirror": mirror}
        scale = self.good.get("scale", 1.0)
        return {side: heuristic("HalfRight", right=side, scale=scale, **shared) for side in ("below", "above")}


def _gridworld(learner: str, runs: int, published: float) -> Case:
    experts = ["opt", "good", "zero", "rand", "neg"]
    advice = built_in("opt"), built_in("good"), near(0, 0, None)
    return Case(f"domain=gridworld learner={learner}", 22, runs, *advice, 20, experts, published, (1, 1.5, -20))


def _cartpole(learner: str, runs: int, published: float) -> Case:
    experts = ["net", "guess", "zero", "rand", "neg"]
    advice = built_in("guess"), built_in("net"), built_in("neg")
    return Case(f"domain=cartpole learner={learner}", 500, runs, *advice, 20, experts, published, (2, 0, 20))


CASES = {
    "gridworld q": _gridworld("q", 100, 5.1),
    "gridworld sarsa": _gridworld("sarsa", 100, 29.6),
    "gridworld dqn": _gridworld("dqn", 40, 29.8),
    "cartpole q": _cartpole("q", 100, 122),
    "cartpole sarsa": _cartpole("sarsa", 100, 97),
    "cartpole dqn": _cartpole("dqn", 40, 175),
    "taxi": Case(
        "domain=gym domain.id=Taxi-v4 episodes=1000", 7.93, 30,
        heuristic("Fare"), heuristic("Fare", route=False), near(2, 50, width=100, scale=0.2), 20,
    ),
    "frozen lake": Case(
        "domain=gym domain.id=FrozenLake8x8-v1 episodes=3000", 0.913, 30,
        near(7, 7, width=8, scale=0.05), near(None, 7, width=8, scale=0.05), near(7, 0, width=8, scale=0.05), 1,
        sparse=True,
    ),
    "open room": Case(
        "domain=maze episodes=500", 38, 60,
        near(19, 19, scale=0.01), near(19, None, scale=0.01), near(19, 0, scale=0.01), 1,
        halves=(1, 9.5, -30), sparse=True,
    ),
    "cliff": Case(
        "domain=gym domain.id=CliffWalking-v1 episodes=300", -13, 60,
        near(3, 11, width=12), near(None, 11, width=12), near(0, 0, width=12), 15,
    ),
    "four rooms": Case(
        "domain=maze domain.size=13 domain.goal=[12,12] learner=sarsa episodes=500 "
        "domain.walls=[[0,6,1,6],[3,6,8,6],[10,6,12,6],[6,0,6,1],[6,3,6,8],[6,10,6,12]]", 24, 60,
        near(12, 12, scale=0.01), near(None, 12, scale=0.01), near(0, 12, scale=0.01), 1,
        halves=(0, 6.5, -20), sparse=True,
    ),
    "mountain car": Case(
        "domain=mountaincar learner.tilings=8 episodes=500", 98, 30,
        heuristic("Energy", scale=25.0, offset=-40.0), heuristic("Energy", counts="height", scale=25.0, offset=-40.0),
        near(-0.52, None, scale=30.0), 40,
        halves=(1, 0, 0),
    ),
}  # fmt: skip
