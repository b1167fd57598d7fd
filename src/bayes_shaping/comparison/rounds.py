"""Trains subsets in rounds of more and more seeds, within a budget."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Annotated

from pydantic import BaseModel, Field

from bayes_shaping import limits
from bayes_shaping.comparison.design import Batch, Subset
from bayes_shaping.comparison.intervals import FEWEST_SEEDS, looks
from bayes_shaping.comparison.scores import Sample, Scores, seeds_in
from bayes_shaping.settings.base import NonNegative, Positive, Settings, Share
from bayes_shaping.training.interruptions import every

Train = Callable[[list[Batch]], list[Scores]]
KEEP_SECONDS = 5  # how much of its clock a comparison forgets when it is killed


class Budget(Settings):
    runs: Annotated[int, Field(ge=FEWEST_SEEDS, le=limits.RUNS)]  # of each subset
    minutes: Positive | None
    tolerance: Share


class Round(BaseModel, allow_inf_nan=False):
    stage: str
    start: Annotated[int, Field(ge=0)]  # the seeds of the stage before this round
    seeds: Annotated[int, Field(ge=1, le=limits.RUNS)]
    subsets: Annotated[int, Field(ge=1)]
    seconds: NonNegative = 0.0
    finished: bool = False


class Rounds:
    """`log` holds every round that was begun. Given it again, they are the same rounds, whatever the clock says."""

    def __init__(self, budget: Budget, train: Train, width: int, log: list[Round], keep: Callable[[], None]) -> None:
        """A job can train `width` runs at once. `keep` is called whenever the log changes."""
        self.budget = budget
        self.train = train
        self.width = width
        self.log = log
        self.keep = keep
        self.current: Round | None = None
        self.runs_to_follow = 0  # after the stage that is training; time is kept for them
        self._pace: float | None = None  # seconds a run, in the last round
        self._noted: float | None = None  # while a round trains: when its time was last added to the log

    def samples(self, stage: str, subsets: list[Subset], first_seed: int) -> Iterator[Sample]:
        """The sample at each look, until the budget is spent. A wide round may hold several looks."""
        sample: Sample = {}
        for look in looks(self.budget.runs):
            while (done := seeds_in(sample)) < look:
                planned = next((r for r in self.log if (r.stage, r.start) == (stage, done)), None)
                planned = planned or self._plan(stage, done, len(subsets))
                if planned is None:
                    return
                seeds = range(first_seed + done, first_seed + done + planned.seeds)
                new = self._train(planned, [Batch(subset, seeds) for subset in subsets])
                for subset, scores in zip(subsets, new, strict=True):
                    sample[subset] = Scores.joined([sample[subset], scores]) if done else scores
            yield {subset: scores.first(look) for subset, scores in sample.items()}

    def seconds(self) -> float:
        """Of all the rounds, also those of earlier commands."""
        running = 0.0 if (noted := self._noted) is None else time.monotonic() - noted
        return sum(each.seconds for each in self.log) + running

    def seconds_left(self, runs_done: float, pace: float | None) -> tuple[float, float] | None:
        """In the current round, and in all if no verdict ends it sooner. `pace` is in seconds a run."""
        current = self.current
        pace = pace or self._pace
        if current is None or pace is None:
            return None
        in_round = pace * (current.seeds * current.subsets - runs_done)
        in_all = pace * ((self.budget.runs - current.start) * current.subsets - runs_done + self.runs_to_follow)
        return in_round, max(in_round, min(in_all, self.allowed() - self.seconds()))

    def _note_time(self) -> None:
        assert self.current and self._noted is not None
        before = self._noted
        self._noted = time.monotonic()
        self.current.seconds += self._noted - before
        with contextlib.suppress(OSError):  # the jobs will meet a full disk too, and say so
            self.keep()

    def allowed(self) -> float:
        return 60 * (self.budget.minutes or float("inf"))

    def _plan(self, stage: str, done: int, subsets: int) -> Round | None:
        """The round that keeps every core busy, or else the longest for which there is time."""
        sizes = [look - done for look in looks(self.budget.runs) if look > done]
        enough = next((size for size in sizes if size >= self.width), sizes[-1])
        if self._pace is not None:  # the first round always runs: without it there is nothing to say
            runs = (self.allowed() - self.seconds()) / self._pace - self.runs_to_follow
            sizes = [size for size in sizes if size * subsets <= runs]
        if not sizes:
            return None
        self.log.append(Round(stage=stage, start=done, seeds=min(enough, sizes[-1]), subsets=subsets))
        self.keep()
        return self.log[-1]

    def _train(self, planned: Round, batches: list[Batch]) -> list[Scores]:
        self.current = planned
        if planned.finished:  # its jobs are only read
            scores = self.train(batches)
        else:
            self._noted = time.monotonic()
            try:
                with every(KEEP_SECONDS, self._note_time):
                    scores = self.train(batches)
                planned.finished = True
            finally:
                self._note_time()
                self._noted = None
        self._pace = max(planned.seconds, 1e-9) / (planned.seeds * planned.subsets)
        return scores
