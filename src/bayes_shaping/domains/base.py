"""The settings that every domain has."""

from typing import Any, ClassVar, Literal

from bayes_shaping.settings.base import Count, Settings, Share, Whole
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.tasks.task import Task


class Domain(Settings):
    name: str
    gamma: Share
    max_steps: Count | None
    score: Literal["test_return", "test_steps"] = "test_return"  # what curves show
    stop_after: Whole = 0  # end a run after this many test episodes in a row reach the time limit
    # For playing by hand: each key's number and meaning. With a key "", which is always held, the action is
    # the sum over the keys held; without one, each key is an action.
    keys: ClassVar[dict[str, tuple[int, str]]] = {}

    def title(self) -> str:
        return self.name

    def for_agents(self, settings: dict[str, Any], task: Task) -> dict[str, Any]:
        """Its settings, as a saved agent keeps them to open the task again."""
        return settings

    def open(self, protocol: Protocol, visible: bool = False, watched: bool = False, live: bool = False) -> Task:
        """`visible` asks for a task whose `picture` works. `watched` says that an expert may look at it directly.

        `live` says that one takes its `info` or `env`.
        """
        raise NotImplementedError
