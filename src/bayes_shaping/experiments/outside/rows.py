"""Each outside task, with its learner, its budget and its advice."""

import math
from dataclasses import dataclass
from typing import Any

from bayes_shaping.experiments.base import override
from bayes_shaping.experiments.suite import AdviceSet

GRIDS, BODIES = (f"{__package__}.{module}" for module in ("grids", "bodies"))
NONE, MIXED, WRONG, STOCK = "none", "mixed", "wrong-only", "stock reward"
GUARD = "the guard"  # version 2's method under PPO, with mixed advice. Only its curves are kept.


@dataclass(frozen=True)
class Row:
    task: dict[str, Any]
    learner: str  # and the budget, as overrides
    plausible: AdviceSet
    wrong: AdviceSet
    runs: int = 10
    seed: int = 0  # the first
    held_out: bool = False  # not run until the defaults were frozen

    def overrides(self) -> list[str]:
        task = [override(f"domain.{key}", value) for key, value in self.task.items()]
        return ["domain=gym", *task, *self.learner.split(), f"runs={self.runs}", f"seed={self.seed}"]

    @property
    def is_raced(self) -> bool:
        return "learner=ppo" in self.learner

    def mixed(self) -> AdviceSet:
        return self.plausible | self.wrong


def _grid(function: str, scale: float = 1.0) -> dict[str, Any]:
    return {"function": f"{GRIDS}:{function}", "scale": scale}


def _body(function: str, scale: float = 1.0) -> dict[str, Any]:
    return {"function": f"{BODIES}:{function}", "scale": scale, "batched": True}


def _door_key(size: int, wrappers: list[str], learner: str, runs: int = 10, seed: int = 0) -> Row:
    return Row(
        {"id": f"minigrid:MiniGrid-DoorKey-{size}x{size}-v0", "wrappers": wrappers},
        learner,
        {"stage": _grid("stage"), "subgoal": _grid("subgoal"), "goal": _grid("goal_distance", -100)},
        {"no_key": _grid("held", -5), "corner": _grid("x_plus_y", -10)},
        runs,
        seed,
    )


def _lander(learner: str) -> Row:
    return Row(
        {"id": "LunarLander-v3", "max_steps": 500, "wrappers": [f"{BODIES}:BareLander"]},
        learner,
        {
            "near": _body("lander_distance", -1),
            "slow": _body("lander_speed", -1),
            "level": _body("lander_tilt", -math.degrees(1)),
            "legs": _body("lander_legs"),
        },
        {"high": _body("lander_height", 10), "right": _body("lander_x")},
    )


# About the best final score of any one run of version 2. They are fixed, so that a new condition moves no ratio.
BEST = {
    "tabular DoorKey": 0.97,
    "DoorKey": 0.95,
    "DoorKey sb3": 0.93,
    "lander dqn": -36,
    "lander ppo": 72,
    "Pendulum sb3": -132,
    "Maze": 0.96,
    "Reacher": 39,
    "swing-up": 32,
    "far cheetah": 10.4,
    "Unlock": 0.97,
    "ball in cup": 973,
    "far hopper": 4.5,
    "Acrobot": -79,
    "finger": 576,
}
_FAR = {"function": f"{BODIES}:x_position"}
ROWS = {
    "tabular DoorKey": _door_key(5, [f"{GRIDS}:Listed"], "learner=q episodes=300", 100),
    "DoorKey": _door_key(8, [f"{GRIDS}:Tracked"], "learner=ppo steps=500000", seed=100),
    "DoorKey sb3": _door_key(
        6,
        [f"{GRIDS}:Tracked", "gymnasium.wrappers:FlattenObservation"],
        "learner=sb3 learner.copies=8 learner.normalise=true steps=80000 +learner.kwargs.n_steps=128",
    ),
    "lander dqn": _lander("learner=dqn episodes=600"),
    "lander ppo": _lander("learner=ppo steps=1000000"),
    "Pendulum sb3": Row(
        {"id": "Pendulum-v1"},
        "learner=sb3 learner.algorithm=SAC learner.copies=4 steps=9600 test_every=1",
        {
            "upright": _body("pendulum_cosine"),
            "energy": _body("pendulum_energy_gap", -1),
            "calm": _body("pendulum_squared_speed", -1),
        },
        {"hang": _body("pendulum_cosine", -100), "spin": _body("pendulum_speed")},
    ),
    "Maze": Row(
        {"id": "PointMaze_Medium-v3", "vector": "envpool", "kwargs": {"continuing_task": False}, "max_steps": 300},
        "learner=ppo steps=400000",
        {"near": _body("maze_distance", -1), "fast": _body("maze_speed")},
        {"right": _body("maze_x"), "centre": _body("maze_radius", -1)},
    ),
    "Reacher": Row(
        {"id": "Reacher-v5", "wrappers": [f"{BODIES}:OnTarget"]},
        "learner=ppo steps=400000",
        {"near": _body("reacher_distance", -1), "calm": _body("reacher_joint_speed", -1)},
        {"straight": _body("reacher_elbow_cosine"), "turn": _body("reacher_shoulder_velocity")},
        seed=100,
    ),
    "swing-up": Row(
        {"id": "CartpoleSwingupSparse-v1", "vector": "envpool", "kwargs": {"frame_skip": 4}},
        "learner=ppo steps=250000",
        {"upright": _body("swing_up_cosine"), "centre": _body("swing_up_offset", -1)},
        {"right": _body("swing_up_x"), "still": _body("swing_up_spin", -1)},
        seed=200,
    ),
    "far cheetah": Row(
        {"id": "HalfCheetah-v5", "max_steps": 300, "wrappers": [f"{BODIES}:FarCheetah"]},
        "learner=ppo steps=500000",
        {"far": _FAR, "level": _body("cheetah_tilt", -1)},
        {"high": _body("cheetah_height"), "slow": _body("cheetah_speed", -1)},
        seed=100,
    ),
    "Unlock": Row(
        {"id": "minigrid:MiniGrid-Unlock-v0", "wrappers": [f"{GRIDS}:Tracked"]},
        "learner=ppo steps=300000",
        {"key": _grid("held"), "near": _grid("next_distance", -1)},
        {"no_key": _grid("held", -1), "right": _grid("x")},
    ),
    "ball in cup": Row(
        {"id": "BallInCupCatch-v1", "vector": "envpool"},
        "learner=ppo steps=500000",
        {"high": _body("cup_ball_height"), "over": _body("cup_gap", -1)},
        {"still": _body("cup_ball_speed", -1), "right": _body("cup_x")},
    ),
    "far hopper": Row(
        {"id": "Hopper-v5", "max_steps": 500, "wrappers": [f"{BODIES}:FarHopper"]},
        "learner=ppo steps=1000000",
        {"far": _FAR, "level": _body("hopper_tilt", -1), "high": _body("hopper_height")},
        {"slow": _body("hopper_speed", -1), "thigh": _body("hopper_thigh")},
    ),
    "Acrobot": Row(
        {"id": "Acrobot-v1"},
        "learner=dqn episodes=150",
        {"high": _body("acrobot_tip_height"), "fast": _body("acrobot_speed")},
        {"hang": _body("acrobot_first_cosine", 10), "still": _body("acrobot_speed", -1)},
        held_out=True,
    ),
    "finger": Row(
        {"id": "FingerSpin-v1", "vector": "envpool"},
        "learner=ppo steps=500000",
        {"spin": _body("finger_spin"), "touch": _body("finger_touch")},
        {"still": _body("finger_speed", -1), "bend": _body("finger_bend")},
        held_out=True,
    ),
}
