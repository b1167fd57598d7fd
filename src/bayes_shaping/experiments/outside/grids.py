"""MiniGrid's tasks with a key and a door, and advice that reads the simulator."""

from typing import Any

import gymnasium as gym
import numpy as np

_views: dict[Any, Any] = {}


class Tracked(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps hold of the key and the door, and remembers each view, because drawing one is most of a step."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        environment: Any = env.unwrapped
        self.environment = environment
        self.draw = environment.gen_obs
        self.observation_space = environment.observation_space["image"]
        environment.gen_obs = self.context

    def observation(self, observation: Any) -> Any:
        return observation["image"]

    def context(self) -> Any:
        environment = self.environment
        if environment.step_count == 0:
            cells = enumerate(environment.grid.grid)
            things = {
                thing.type: (thing, (i % environment.width, i // environment.width)) for i, thing in cells if thing
            }
            (environment.key, environment.key.cur_pos) = things["key"]
            (environment.door, environment.door.cur_pos) = things["door"]
            environment.goal_cell = things.get("goal", things["door"])[1]
        door = environment.door
        state = (
            environment.width,
            *environment.agent_pos,
            environment.agent_dir,
            *environment.key.cur_pos,
            *door.cur_pos,
            door.encode(),
        )
        if state not in _views:
            _views[state] = self.draw()
        return {**_views[state], "image": _views[state]["image"].copy()}


class Listed(gym.ObservationWrapper[Any, Any, Any]):
    """For a table: the position, the direction, whether the key is held and the door open, and their cells."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(Tracked(env))
        environment: Any = env.unwrapped
        self.environment = environment
        side = environment.width - 2
        self.observation_space = gym.spaces.MultiDiscrete([side, side, 4, 2, 2, side, side, side, side])

    def observation(self, observation: Any) -> Any:
        environment = self.environment
        (x, y) = environment.agent_pos
        (door_x, door_y) = environment.door.cur_pos
        held = environment.carrying is not None
        key_x, key_y = (1, 1) if held else environment.key.cur_pos
        return np.array(
            [
                x - 1,
                y - 1,
                environment.agent_dir,
                held,
                environment.door.is_open,
                key_x - 1,
                key_y - 1,
                door_x - 1,
                door_y - 1,
            ]
        )


def _distance(environment: Any, cell: Any) -> float:
    return abs(environment.agent_pos[0] - cell[0]) + abs(environment.agent_pos[1] - cell[1])


def held(observation: Any, env: Any) -> float:
    return float(env.unwrapped.carrying is not None)


def stage(observation: Any, env: Any) -> float:
    return held(observation, env) + env.unwrapped.door.is_open


def next_distance(observation: Any, env: Any) -> float:
    """To the key, the door or the goal."""
    environment = env.unwrapped
    return _distance(
        environment,
        environment.goal_cell
        if environment.door.is_open
        else (environment.door if environment.carrying else environment.key).cur_pos,
    )


def subgoal(observation: Any, env: Any) -> float:
    return 10 * stage(observation, env) - next_distance(observation, env)


def goal_distance(observation: Any, env: Any) -> float:
    return _distance(env.unwrapped, env.unwrapped.goal_cell)


def x_plus_y(observation: Any, env: Any) -> float:
    return float(sum(env.unwrapped.agent_pos))


def x(observation: Any, env: Any) -> float:
    return float(env.unwrapped.agent_pos[0])
