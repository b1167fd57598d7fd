"""MiniGrid's tasks with a key and a door, and advice that reads the simulator."""

from typing import Any

import gymnasium as gym
import numpy as np

_views: dict[Any, Any] = {}


class Tracked(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps hold of the key and the door, and remembers each view, because drawing one is most of a step."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        world: Any = env.unwrapped
        self.world, self.draw = world, world.gen_obs
        self.observation_space = world.observation_space["image"]
        world.gen_obs = self.view

    def observation(self, observation: Any) -> Any:
        return observation["image"]

    def view(self) -> Any:
        world = self.world
        if world.step_count == 0:
            cells = enumerate(world.grid.grid)
            things = {thing.type: (thing, (i % world.width, i // world.width)) for i, thing in cells if thing}
            (world.key, world.key.cur_pos), (world.door, world.door.cur_pos) = things["key"], things["door"]
            world.goal_cell = things.get("goal", things["door"])[1]
        door = world.door
        state = world.width, *world.agent_pos, world.agent_dir, *world.key.cur_pos, *door.cur_pos, door.encode()
        if state not in _views:
            _views[state] = self.draw()
        return {**_views[state], "image": _views[state]["image"].copy()}


class Listed(gym.ObservationWrapper[Any, Any, Any]):
    """For a table: the position, the direction, whether the key is held and the door open, and their cells."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(Tracked(env))
        world: Any = env.unwrapped
        self.world, side = world, world.width - 2
        self.observation_space = gym.spaces.MultiDiscrete([side, side, 4, 2, 2, side, side, side, side])

    def observation(self, observation: Any) -> Any:
        world = self.world
        (x, y), (door_x, door_y), held = world.agent_pos, world.door.cur_pos, world.carrying is not None
        key_x, key_y = (1, 1) if held else world.key.cur_pos
        return np.array(
            [x - 1, y - 1, world.agent_dir, held, world.door.is_open, key_x - 1, key_y - 1, door_x - 1, door_y - 1]
        )


def _distance(world: Any, cell: Any) -> float:
    return abs(world.agent_pos[0] - cell[0]) + abs(world.agent_pos[1] - cell[1])


def held(observation: Any, env: Any) -> float:
    return float(env.unwrapped.carrying is not None)


def stage(observation: Any, env: Any) -> float:
    return held(observation, env) + env.unwrapped.door.is_open


def next_distance(observation: Any, env: Any) -> float:
    """To the key, the door or the goal."""
    world = env.unwrapped
    return _distance(
        world, world.goal_cell if world.door.is_open else (world.door if world.carrying else world.key).cur_pos
    )


def subgoal(observation: Any, env: Any) -> float:
    return 10 * stage(observation, env) - next_distance(observation, env)


def goal_distance(observation: Any, env: Any) -> float:
    return _distance(env.unwrapped, env.unwrapped.goal_cell)


def x_plus_y(observation: Any, env: Any) -> float:
    return float(sum(env.unwrapped.agent_pos))


def x(observation: Any, env: Any) -> float:
    return float(env.unwrapped.agent_pos[0])
