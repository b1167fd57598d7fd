"""Runs a comparison from start to end: for the command line and Python alike."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_shaping.comparison import files
from bayes_shaping.comparison.design import NONE, Batch, Subset
from bayes_shaping.comparison.findings import Curve, Findings
from bayes_shaping.comparison.rounds import Budget, Rounds
from bayes_shaping.comparison.scores import Scores, seeds_in
from bayes_shaping.comparison.study import MEASURING, Analysis, conduct
from bayes_shaping.comparison.wording import report
from bayes_shaping.comparison.worker import Worker
from bayes_shaping.errors import InputError, caution
from bayes_shaping.results import console
from bayes_shaping.results.folder import UNCHECKED
from bayes_shaping.results.statistics import mean_and_error
from bayes_shaping.results.summary import ConditionNames
from bayes_shaping.training.interruptions import TICK, every
from bayes_shaping.training.processes.pool import shared_pool

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CURVES = 5  # of experts alone
SECONDS_TO_JUDGE = 5  # of training, before a round's own pace is believed
LATE = 1.1  # times the budget


class Comparison(Findings):
    """What `compare` found. `print` gives its table."""

    def plot(self, path: str | Path | None = None) -> "Figure":
        """The curves and the effects. With no `path`, a pyplot figure, which `plt.show()` shows."""
        from bayes_shaping.comparison.picture import draw
        from bayes_shaping.results.plots import save

        figure = draw(self, on_screen=path is None)
        if path is not None:
            save(figure, Path(path))
        return figure

    def __str__(self) -> str:
        return report(self)

    def __repr__(self) -> str:
        verdicts = {name: effect.verdict for name, effect in self.experts.items()}
        return f"<Comparison on {self.seeds} seeds: overall {self.overall.verdict!r}, experts {verdicts}>"


class Comparer:
    """Inside `with`, it owns the worker's folder, if that has one."""

    def __init__(self, worker: Worker, budget: Budget) -> None:
        self.worker = worker
        self.job = worker.job
        self.directory = worker.directory
        if not self.job.expert:
            raise InputError("There is no advice to compare. Give at least one expert.")
        self.rounds = Rounds(budget, self._train, worker.width, [], lambda: None)
        self.condition = self.job.describe()
        self.notes: list[str] = []
        self.has_trained = False
        self._runs_done = 0  # in this round
        self._is_late = False
        self._verdicts = ""
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Comparer":
        if directory := self.directory:
            log = self._cleanup.enter_context(files.claim_for_comparison(directory, self.job))
            self.rounds.log = log.rounds
            self.rounds.keep = lambda: log.write(directory)
        self._cleanup.callback(self.worker.close)
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def run(self, command_for: Callable[[Subset], str]) -> Comparison:
        """`command_for` words the command that trains with a subset."""
        if self.rounds.log and self.job.has_users_code():
            caution(f"The comparison in {self.directory} reuses its runs. {UNCHECKED}")
        with shared_pool(), console.status_bar(self._status), every(TICK, self._watch_the_clock):
            study = conduct(list(self.job.expert), self.job.seed, self.rounds, self._on_look)
        found = self._findings(study, command_for(study.keep))
        if self.directory:
            files.write_tables(self.directory, found, study, self.job.seed)
            files.write_findings(self.directory, found)
            found.plot(self.directory / files.PICTURE)
        for note in found.notes:
            caution(note)
        return found

    def _train(self, batches: list[Batch]) -> list[Scores]:
        self._runs_done = 0
        scores = []
        self.has_trained |= not (self.rounds.current and self.rounds.current.finished)
        self.worker.start(batches)
        for batch in batches:
            result = self.worker.result(batch)
            scores.append(Scores.of(result))
            self._runs_done += len(batch.seeds)
            self.condition["domain"] = result.summary["condition"]["domain"]
            self.notes = self.notes or result.summary["notes"]  # the other jobs' would differ only in their counts
        return scores

    def _on_look(self, study: Analysis) -> None:
        self._verdicts = f", {study.unsettled()} of {len(study.experts) + 1} verdicts open"
        if not self.has_trained:  # the folder already holds a later look
            return
        if self.directory:
            files.write_findings(self.directory, self._findings(study, ""))

    def _runs_in_round(self) -> float:
        current = self.rounds.current
        return min(self._runs_done + self.worker.runs_done(), current.seeds * current.subsets) if current else 0

    def _seconds_left(self) -> tuple[float, float] | None:
        done = self._runs_in_round()
        seconds = self.worker.seconds_trained()
        if seconds is None:
            seconds = self.rounds.current.seconds if self.rounds.current else 0.0
        return self.rounds.seconds_left(done, seconds / done if done and seconds >= SECONDS_TO_JUDGE else None)

    def _watch_the_clock(self) -> None:
        current = self.rounds.current
        if self._is_late or not current or current.finished:
            return
        left = self._seconds_left()
        needed = self.rounds.seconds() + (left[0] if left else 0.0)
        if needed > LATE * self.rounds.allowed():
            self._is_late = True
            size = f"needs about {console.duration(needed)}" if left else "needs longer"
            caution(
                f"The comparison cannot keep to minutes={self.rounds.budget.minutes:g}. It {size} to end this round "
                f"of {current.seeds * current.subsets} runs, and goes on. Fewer experts or shorter runs take less."
            )

    def _status(self) -> tuple[str, int, int, str]:
        if not (current := self.rounds.current):
            return "Starting", 0, 1, ""
        stage = "Seeds" if current.stage == MEASURING else "Fresh seeds"
        title = f"{stage} {current.start + 1}–{current.start + current.seeds}"
        left = self._seconds_left()
        remark = f"runs{self._verdicts}" + (f", at most about {console.duration(left[1])} left" if left else "")
        return title, int(self._runs_in_round()), current.seeds * current.subsets, remark

    def _findings(self, study: Analysis, command: str) -> Comparison:
        names = list(self.job.expert)
        largest = set(sorted(names, key=lambda name: -abs(study.experts[name].effect))[:MOST_CURVES])
        drawn = [frozenset(names), NONE, *(frozenset([name]) for name in names if name in largest)]
        curves = {subset: study.sample[subset] for subset in drawn}
        if kept := study.sample.get(study.keep) or study.fresh.get(study.keep):
            curves[study.keep] = kept
        return Comparison(
            format_version=Comparison.version,
            condition=ConditionNames(**self.condition),
            overall=study.overall,
            experts=study.experts,
            keep=[name for name in names if name in study.keep],
            confirmation=study.confirmation,
            command=command,
            stopped=study.stopped,
            seeds=seeds_in(study.sample),
            subsets=len(study.sample),
            runs=sum(len(sample) * seeds_in(sample) for sample in (study.sample, study.fresh)),
            seconds=self.rounds.seconds(),
            axis="episode" if self.job.episodes else "step",
            curves=[self._curve(subset, scores) for subset, scores in curves.items()],
            notes=self.notes,
            settings=self.job.settings() | self.rounds.budget.model_dump(),
        )

    def _curve(self, subset: Subset, scores: Scores) -> Curve:
        mean, error = mean_and_error(scores.curve)
        at = (scores.points if self.job.episodes else scores.steps).mean(0)
        names = [name for name in self.job.expert if name in subset]
        return Curve(experts=names, at=at.tolist(), mean=mean.tolist(), error=error.tolist())
