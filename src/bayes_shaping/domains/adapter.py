"""A Python environment as an environment, which the compiled loop calls back."""

from array import array
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import part
from bayes_shaping.domains.masks import Masks
from bayes_shaping.domains.snapshots import Snapshots
from bayes_shaping.errors import InputError, caution
from bayes_shaping.tasks import boundary
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.task import Task

RESET = -1
REWARD, TERMINATED, TRUNCATED, SCORE = range(4)  # an outcome


@part
class GymEnvironment(Environment):
    advance: PythonCall  # takes an action or RESET, and fills the arrays
    outcome: Array
    legal: Array

    def reset(self) -> None:
        self.advance.call(RESET)

    def step(self, action: int) -> tuple[float, bool, bool]:
        self.advance.call(action)
        return self.outcome[REWARD], self.outcome[TERMINATED] != 0, self.outcome[TRUNCATED] != 0

    def score(self, reward: float) -> float:
        return self.outcome[SCORE]

    def bar(self, barred: Array) -> None:
        for action in range(len(barred)):
            barred[action] = not self.legal[action]

    def close(self) -> None:
        self.advance.owner.close()


class GymAdapter:
    """Steps one environment, which is seeded at its first reset. It is also that environment's context."""

    def __init__(self, env: gym.Env[Any, Any], task: Task, seed: int | None, owned: bool, by_heads: bool = False):
        """`by_heads` is for a policy network, whose masks may be for each dimension even where actions are listed."""
        self.env = env
        self.task = task
        self.seed = seed
        self.owned = owned
        self.observation: Any = None
        self.drawn: Any = None
        self.info: dict[str, Any] = {}
        self.vector = np.zeros(task.coordinates.size)
        self.outcome = np.zeros(SCORE + 1)
        listed = task.heads.are_listed if by_heads else task.lists_actions
        self.actions = task.actions if listed else []
        self.masks = Masks(task, listed)
        self.legal = np.ones(sum(self.masks.choices), bool)
        self.had_mask = False
        self.encode = task.coordinates.encode
        self.masked = task.masked and bool(self.masks.choices)
        self.link = task.statistics.link(env)
        has_method = self.masked and env.has_wrapper_attr("action_masks")
        self.mask_method = env.get_wrapper_attr("action_masks") if has_method else None
        self.history: array[int] | None = None  # every action and RESET so far, for a checkpoint
        self.snapshots: Snapshots | None = None

    def environment(self) -> GymEnvironment:
        return GymEnvironment(self.vector, PythonCall(self.advance, self), self.outcome, self.legal)

    def environment_for_tests(self) -> GymEnvironment:
        """The same environment, where there is no other. Its tests teach the normalisers nothing."""

        def advance(action: int) -> None:
            assert self.link
            self.link.learns = False
            try:
                self.advance(action)
            finally:
                self.link.learns = True

        return GymEnvironment(self.vector, PythonCall(advance, self), self.outcome, self.legal)

    def advance(self, action: int | Array) -> tuple[bool, bool]:
        """`action` is RESET, a place in the list, or coordinates. Returns `terminated` and `truncated`."""
        resets = type(action) is int and action == RESET
        try:
            if resets:
                returned = (
                    self.link.around(self.env.reset, seed=self.seed) if self.link else self.env.reset(seed=self.seed)
                )
            else:
                if isinstance(action, np.ndarray):
                    taken = self.task.action_coordinates.decode(action)
                elif type(taken := self.actions[action]) is not int:
                    taken = boundary.own_copy(taken)
                returned = self.link.around(self.env.step, taken) if self.link else self.env.step(taken)
            mask = self.mask_method() if self.mask_method else None
        except InputError:
            raise
        except Exception as error:
            raise boundary.task_failed(f"The task's {'reset' if resets else 'step'}", error) from error
        if resets:
            (self.observation, self.info) = boundary.read_reset(returned)
            terminated = False
            truncated = False
        else:
            self.observation, reward, terminated, truncated, self.info = boundary.read_step(returned)
            outcome = self.outcome
            outcome[REWARD] = reward
            outcome[TERMINATED] = terminated
            outcome[TRUNCATED] = truncated
            outcome[SCORE] = self.link.meter.paid if self.link and self.link.meter else reward
        self.encode(self.observation, self.vector)
        if mask is None and self.masked:
            mask = self.info.get("action_mask")
        if mask is not None or self.had_mask:
            self.had_mask = mask is not None
            self.masks.fill(self.legal, mask, terminated or truncated)
        if self.history is not None:
            self.history.append(action)  # type: ignore[arg-type]
        self.seed = self.drawn = None
        return terminated, truncated

    def picture(self) -> Array:
        try:
            self.drawn = self.env.render() if self.drawn is None else self.drawn
        except gym.error.DependencyNotInstalled as error:
            raise InputError(f"The task cannot be drawn: {error}. For pygame: pip install '.[window]'") from error
        except Exception as error:
            hint = " On a machine with no display, set MUJOCO_GL=egl or osmesa." if "GL" in str(error) else ""
            raise InputError(f"{boundary.task_failed('Drawing the task', error)}{hint}") from error
        return self.drawn

    def watch_for_changes(self) -> None:
        """Call before the first reset, if `state` will be needed."""
        self.snapshots = Snapshots(self.env)
        self.history = array("h")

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
            self.owned = False
            self.env.close()
