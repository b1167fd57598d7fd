"""A user's own function of an observation and an action."""

from collections.abc import Callable
from typing import Any

from pydantic import AliasChoices, Field

from bayes_shaping.advice.base import ActionExpert, Advice, python_rater
from bayes_shaping.experts.base import Problem
from bayes_shaping.user_code import load_function


class Rating(ActionExpert):
    function: str | Callable[..., Any] = Field(validation_alias=AliasChoices("advice", "potential"))

    def build(self, problem: Problem) -> Advice:
        function = load_function(self.function)
        return Advice(
            self.form or "blend",
            lambda world, rng: python_rater(problem.name, function, problem.task, world),
            True,
            self.lr,
            self.gamma,
        )

    def code(self) -> list[Any]:
        return [self.function]
