"""What a comparison found, which is also the format of comparison.json."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from bayes_shaping.comparison.effects import Effect
from bayes_shaping.persistence import storage
from bayes_shaping.results.summary import ConditionNames

Stopped = Literal["settled", "runs", "minutes", "unfinished"]


class Curve(BaseModel, allow_inf_nan=False):
    """The test return of one subset: its mean over the seeds, and the standard error of that."""

    experts: list[str]
    at: Annotated[list[float], Field(min_length=1)]
    mean: list[float]
    error: list[float]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.at) == len(self.mean) == len(self.error):
            raise ValueError("at, mean and error should be equally long")
        return self


class Confirmation(BaseModel):
    """The kept subset, on seeds that had no part in choosing it."""

    first_seed: int
    seeds: int
    against_none: Effect | None  # None if nothing is kept
    against_all: Effect | None  # None if everything is

    @property
    def claim(self) -> Effect:
        """That the kept advice beats none or, if none is kept, that none beats all."""
        claim = self.against_none or self.against_all
        assert claim
        return claim

    @model_validator(mode="after")
    def _check_claim(self) -> Self:
        if not (self.against_none or self.against_all):
            raise ValueError("it holds no effect")
        return self


class Findings(storage.Stored):
    condition: ConditionNames
    overall: Effect
    experts: dict[str, Effect]
    keep: list[str]
    confirmation: Confirmation | None  # None if there was no claim to test, or no time
    command: str  # trains with the kept experts
    stopped: Stopped
    seeds: int  # of each subset
    subsets: int
    runs: int  # in all, with the confirmation
    seconds: float
    axis: Literal["episode", "step"]
    curves: list[Curve]
    notes: list[str]
    settings: dict[str, Any]
