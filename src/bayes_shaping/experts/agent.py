"""A saved agent as an expert: its values in the task's own units, on this task or a related one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bayes_shaping.agents import SavedAgent, agent_file, load_agent
from bayes_shaping.domains.base import Task
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Expert, Potential, Problem
from bayes_shaping.user_code import load_function, source_files


class Agent(Expert):
    agent: str | Path | SavedAgent
    state_map: str | Callable[..., Any] | None = None  # from this task's observations to the agent's

    def load(self, task: Task) -> SavedAgent:
        agent = self.agent if isinstance(self.agent, SavedAgent) else load_agent(self.agent)
        if self.state_map is None and not agent.reads(task.coordinates):
            raise InputError(
                f"the agent observes {agent.about['observation_space']}, and this task gives "
                f"{task.observation_space}. Add a state_map from one to the other."
            )
        return agent

    def build(self, problem: Problem) -> Potential:
        agent = self.load(problem.task)
        if self.state_map is None:
            return agent.model
        state_map = load_function(self.state_map)
        return lambda observation: agent.value(state_map(observation))

    def files(self) -> list[Path]:
        return source_files(self.state_map) + (
            [] if isinstance(self.agent, SavedAgent) else [agent_file(self.agent)]
        )
