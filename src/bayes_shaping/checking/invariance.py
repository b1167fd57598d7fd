"""Solves a finite task with and without a bonus, to see whether the bonus changes what is optimal."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.checking.mdp import Mdp, changed_states
from bayes_shaping.domains.finite import reachable
from bayes_shaping.errors import InputError
from bayes_shaping.shaping.stream import shaping
from bayes_shaping.tasks.boundary import ask
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.task import Task

MOST_SHOWN = 12


@dataclass(frozen=True)
class BonusReport:
    changed: list[Any] | None  # the states whose optimal actions change; None if values grow without bound
    loop: list[tuple[Any, Any]]  # the states and actions of a loop that the bonus pays for
    loop_bonus: float = 0.0  # for each lap
    loop_reward: float = 0.0  # the task's own, for each lap

    @property
    def changes_policy(self) -> bool:
        return self.changed is None or bool(self.changed)

    def __str__(self) -> str:
        if self.changed is None:
            text = "values grow without bound, so the optimal actions change."
        elif self.changed:
            text = f"the optimal actions CHANGE in {len(self.changed)} states, such as {self.changed[0]}."
        else:
            text = "the optimal actions are unchanged."
        if not self.loop:
            return text
        path = " ".join(f"{state} -[action {action}]->" for state, action in self.loop[:MOST_SHOWN])
        end = self.loop[0][0] if len(self.loop) <= MOST_SHOWN else f"… ({len(self.loop)} steps)"
        total = self.loop_bonus + self.loop_reward
        return (
            f"{text} A loop farms reward: {path} {end} pays {total:+g} a lap "
            f"({self.loop_bonus:+g} of bonus, {self.loop_reward:+g} from the task)."
        )


def shaping_bonus(mdp: Mdp, potential: Array) -> Array:
    return shaping(potential[:, None, None], np.where(mdp.terminated, 0.0, potential[mdp.successor]), mdp.gamma)


@dataclass(frozen=True)
class Solved:
    task: Task
    states: Array  # coordinates
    live: Array  # whether an episode can act there
    mdp: Mdp
    q: Array

    @classmethod
    def of(cls, task: Task) -> Self | None:
        if (table := task.transitions) is None:
            return None
        states, outcomes, start = table
        live = reachable(outcomes, start)
        # States that no episode acts in must not stop value iteration from settling.
        mdp = Mdp.from_outcomes(outcomes * live[:, None, None, None], task.gamma)
        if (q := mdp.solve()) is None:
            raise InputError(f"The values of {task.name} grow without bound. Set domain.gamma below 1.")
        return cls(task, states, live, mdp, q)

    def observation(self, state: Any) -> Any:
        return self.task.coordinates.decode(self.states[state])

    def tabulate(self, environment: Environment, question: Callable[[], list[float]]) -> Array:
        """[state, answer], from asking with the environment in each live state."""
        answers = {}
        for state in np.flatnonzero(self.live):
            environment.observation[:] = self.states[state]
            answers[state] = question()
        table = np.zeros((len(self.states), len(answers[state])))
        table[self.live] = list(answers.values())
        return table

    def tabulate_bonus(self, bonus: Callable[..., Any]) -> Array:
        """`bonus` takes an observation and an action, and may also take the next observation."""
        table = np.zeros_like(self.mdp.reward)
        takes = len(inspect.signature(bonus).parameters)
        for s, a, i in np.argwhere(self.mdp.probability > 0):
            step = self.observation(s), self.task.actions[a], self.observation(self.mdp.successor[s, a, i])
            table[s, a, i] = ask("bonus", bonus, *step[: max(takes, 2)])
        return table

    def judge(self, bonus: Array) -> BonusReport:
        bonus = np.broadcast_to(bonus, self.mdp.reward.shape)
        paid = self.mdp.paying(self.mdp.reward + bonus)
        q = paid.solve()
        changed = None
        if q is not None:
            changed = [self.observation(s) for s in np.flatnonzero(changed_states(self.q, q) & self.live)]
            if not changed and np.ptp(q - self.q, axis=1).max() <= 1e-9 * np.abs([q, self.q]).max():
                return BonusReport([], [])  # it acts as a potential, whose loops pay nothing once discounted
        loop = paid.paying_loop(self.live)
        if loop is None or sum(bonus[step] for step in loop) <= 0:
            loop = self.mdp.paying(bonus).paying_loop(self.live) or []
        steps = [(self.observation(s), self.task.actions[a]) for s, a, _ in loop]
        return BonusReport(
            changed, steps, *(float(sum(pay[step] for step in loop)) for pay in (bonus, self.mdp.reward))
        )
