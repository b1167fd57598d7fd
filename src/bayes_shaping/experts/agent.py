"""A saved agent as an expert: its values in the task's own units, on this task or a related one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bayes_shaping.errors import InputError
from bayes_shaping.experts.actions import ActionAdvice, python_rating
from bayes_shaping.experts.base import AnyPotential, Expert, Potential, Problem
from bayes_shaping.experts.saved import SavedAgent, agent_file, load_agent
from bayes_shaping.settings.user_code import load_function
from bayes_shaping.tasks.task import Task


class AgentExpert(Expert):
    agent: str | Path | SavedAgent
    state_map: str | Callable[..., Any] | None = None  # from this task's observations to the agent's
    action_map: str | Callable[..., Any] | None = None  # with one, it advises on actions, by its Q

    def load(self, task: Task) -> SavedAgent:
        agent = self.agent if isinstance(self.agent, SavedAgent) else load_agent(self.agent)
        if self.state_map is None and not agent.reads(task.coordinates):
            raise InputError(
                f"the agent observes {agent.about['observation_space']}, and this task gives "
                f"{task.observation_space}. Add a state_map from one to the other."
            )
        return agent

    def build(self, problem: Problem) -> AnyPotential | ActionAdvice:
        agent = self.load(problem.task)
        mapping = self.state_map or problem.task.translator(agent.statistics)
        state_map = load_function(mapping or (lambda observation: observation))
        if self.action_map is None:
            return agent.model if mapping is None and isinstance(agent.model, Potential) else _Mapped(agent, state_map)
        action_map = load_function(self.action_map)

        def q(observation: Any, action: Any) -> float:
            if agent.chooser.is_continuous:
                own = agent.chooser.action(agent.action_values(state_map(observation)))
                return -float(np.sum((own - action_map(action)) ** 2))
            return agent.action_values(state_map(observation))[action_map(action)]

        return ActionAdvice(
            "steer",
            lambda context, candidates, rng: python_rating(problem.name, q, problem.task, context, candidates),
            True,
        )

    def code(self) -> list[Any]:
        return [each for each in (self.state_map, self.action_map) if each]

    def data_files(self) -> list[Path]:
        return [] if isinstance(self.agent, SavedAgent) else [agent_file(self.agent)]


class _Mapped:
    def __init__(self, agent: SavedAgent, state_map: Callable[[Any], Any]) -> None:
        self.agent = agent
        self.users_code = state_map

    def __call__(self, observation: Any) -> float:
        return self.agent.value(self.users_code(observation))
