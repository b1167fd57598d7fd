"""A Python environment as a world, which the compiled loop calls back."""

from array import array
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import part
from bayes_shaping.core import boundary
from bayes_shaping.core.arrays import Array, argmax
from bayes_shaping.core.errors import InputError, caution
from bayes_shaping.core.spaces import Coordinates
from bayes_shaping.core.task import Task
from bayes_shaping.domains.base import World
from bayes_shaping.domains.snapshots import Snapshots

RESET = -1


@part
class Hosted(World):
    advance: PythonCall  # takes an action or RESET, and fills the arrays
    outcome: Array
    legal: Array

    def reset(self) -> None:
        self.advance.call(RESET)
        self.require_an_action()

    def step(self, action: int) -> tuple[float, bool, bool]:
        self.advance.call(action)
        terminated, truncated = self.outcome[1] != 0, self.outcome[2] != 0
        if not (terminated or truncated):
            self.require_an_action()
        return self.outcome[0], terminated, truncated

    def require_an_action(self) -> None:
        if not self.legal[argmax(self.legal)]:
            raise InputError("The task's action mask allows no action, in a state that does not end the episode.")

    def bar(self, barred: Array) -> None:
        any_legal = self.legal[argmax(self.legal)]  # an episode's last state need allow none
        for action in range(len(barred)):
            barred[action] = any_legal and not self.legal[action]

    def native(self, coordinates: Coordinates) -> Any:
        return self.advance.owner.observation

    def close(self) -> None:
        self.advance.owner.close()


class Host:
    """Steps one environment, which is seeded at its first reset."""

    def __init__(self, env: gym.Env[Any, Any], task: Task, seed: int, owned: bool) -> None:
        self.env, self.task, self.seed, self.owned = env, task, seed, owned
        self.observation: Any = None
        self.drawn: Any = None
        self.vector, self.outcome = np.zeros(task.coordinates.size), np.zeros(3)
        self.legal = np.ones(len(task.actions), bool)
        self.actions, self.encode = task.actions, task.coordinates.encode
        has_method = task.masked and env.has_wrapper_attr("action_masks")
        self.mask_method = env.get_wrapper_attr("action_masks") if has_method else None
        self.had_mask = False
        self.history = array("h")  # every action and RESET so far
        self.snapshots: Snapshots | None = None

    def world(self) -> Hosted:
        return Hosted(self.vector, PythonCall(self.advance, self), self.outcome, self.legal)

    def advance(self, action: int) -> None:
        try:
            if action == RESET:
                returned: Any = self.env.reset(seed=None if self.history else self.seed)
            else:
                taken = self.actions[action]
                returned = self.env.step(taken if type(taken) is int else boundary.own_copy(taken))
            mask = self.mask_method() if self.mask_method else None
        except InputError:
            raise
        except Exception as error:
            raise boundary.task_failed(f"The task's {'reset' if action == RESET else 'step'}", error) from error
        if action == RESET:
            self.observation, info = boundary.read_reset(returned)
        else:
            self.observation, self.outcome[0], self.outcome[1], self.outcome[2], info = boundary.read_step(returned)
        self.encode(self.observation, self.vector)
        if mask is None and self.task.masked:
            mask = info.get("action_mask")
        if mask is not None or self.had_mask:
            self.legal[:] = True if mask is None else boundary.read_mask(mask, self.task.action_space, len(self.legal))
            self.had_mask = mask is not None
        self.history.append(action)
        self.drawn = None

    def picture(self) -> Array:
        try:
            self.drawn = self.env.render() if self.drawn is None else self.drawn
        except gym.error.DependencyNotInstalled as error:
            raise InputError(f"The task cannot be drawn: {error}. For pygame: pip install '.[window]'") from error
        return self.drawn

    def watch_for_changes(self) -> None:
        """Call before the first reset, if `state` will be needed."""
        self.snapshots = Snapshots(self.env)

    def state(self) -> dict[str, Array]:
        snapshot = self.snapshots.take() if self.snapshots else None
        return {"snapshot": np.frombuffer(snapshot or b"", np.uint8), "history": np.array(self.history, np.int16)}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Bring a new environment to where the old one was: from its snapshot, or else by acting as it did."""
        history = state["history"].tolist()
        if history:
            self.advance(RESET)
        if self.snapshots and self.snapshots.put_back(state["snapshot"].tobytes()):
            self.history = array("h", history)
            return
        caution(f"The task's state cannot be saved, so its {len(history):,} steps so far are played again.")
        try:
            for action in history[1:]:
                self.advance(action)
        except InputError:
            caution("The task did not repeat itself. Training goes on with it as it now is.")

    def close(self) -> None:
        if self.owned:
            self.env.close()
