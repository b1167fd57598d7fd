"""The format of summary.json."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

from bayes_shaping.persistence import storage
from bayes_shaping.training.episode_log import SCORES


class ConditionNames(BaseModel):
    domain: str
    learner: str
    expert: str
    posterior: str
    protocol: str


class Region(BaseModel, allow_inf_nan=False):
    ranges: Annotated[dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]], Field(min_length=1)]
    below: list[float]
    above: list[float]
    dimension: str = ""
    at: float = 0.0


class Summary(storage.Stored):
    version: ClassVar = 3
    complete: bool
    condition: ConditionNames
    runs: Annotated[int, Field(ge=1)]
    episodes: Annotated[int, Field(ge=1)]
    rows: Annotated[int, Field(ge=1)]
    score: Literal["test_return", "test_steps", "train_return"]
    experts: list[str]
    final: dict[str, float | None]
    fingerprint: str
    settings: dict[str, Any]
    regions: Annotated[list[Region], Field(min_length=1)] = []  # noqa: RUF012
    # Version 1 had none of these.
    steps: Annotated[int, Field(ge=1)] | None = None
    unfinished: list[int] = []  # noqa: RUF012
    spans: dict[str, float] = {}  # noqa: RUF012
    notes: list[str] = []  # noqa: RUF012
    # Nor had version 2 these.
    tests: Annotated[int, Field(ge=0)] = 0  # the rows of tests.csv
    events: Annotated[int, Field(ge=0)] = 0  # and of events.csv

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if missing := [key for key in (*SCORES, *(f"weight_{n}" for n in self.experts)) if key not in self.final]:
            raise ValueError(f"final has no {missing[0]}")
        if any(not len(each.below) == len(each.above) <= len(self.experts) for each in self.regions):
            raise ValueError("regions does not have a weight for each expert")
        return self

    def content(self) -> dict[str, Any]:
        later: dict[str, Any] = {"steps": None, "unfinished": [], "spans": {}, "notes": [], "tests": 0, "events": 0}
        return later | self.model_dump(exclude_unset=True)
