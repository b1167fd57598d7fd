"""A job's results, in memory and on disk."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.experts.saved import SavedAgent, load_agent
from bayes_shaping.persistence import storage
from bayes_shaping.persistence.tables import read_table, write_rows, write_table
from bayes_shaping.results.collecting import WHOLE, collect, with_whole_numbers
from bayes_shaping.results.events import EventRow, read_events
from bayes_shaping.results.kinds import refuse_other_kinds
from bayes_shaping.results.summary import Summary
from bayes_shaping.training import checkpoints
from bayes_shaping.training.episode_log import TEST_COLUMNS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

EPISODES, SUMMARY, CURVES, AGENTS = "episodes.csv", "summary.json", "curves.png", "agents"
TESTS, EVENTS = "tests.csv", "events.csv"
STRETCHES = 200  # the points of a curve against steps


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    columns: dict[str, Array]  # those of episodes.csv
    summary: dict[str, Any]
    agents: Mapping[int, SavedAgent]  # by seed
    test_columns: dict[str, Array] = field(default_factory=dict)  # those of tests.csv
    event_rows: list[EventRow] = field(default_factory=list)

    @functools.cached_property
    def episodes(self) -> "pd.DataFrame":
        """One row for each run and episode, as in episodes.csv."""
        import pandas as pd

        return pd.DataFrame(self.columns)

    @functools.cached_property
    def tests(self) -> "pd.DataFrame":
        """One row for each run and test, as in tests.csv. It is empty unless the budget is in steps."""
        import pandas as pd

        return pd.DataFrame(self.test_columns, columns=["seed", *TEST_COLUMNS])

    @functools.cached_property
    def events(self) -> "pd.DataFrame":
        """What happened to the advice, with a row for each expert concerned, as in events.csv."""
        import pandas as pd

        return pd.DataFrame(self.event_rows, columns=EventRow._fields)

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's final weight, averaged over the runs."""
        return {name: self.summary["final"][f"weight_{name}"] for name in self.summary["experts"]}

    @property
    def trust(self) -> dict[str, float]:
        """Each expert's final trust, averaged over the runs, where the posterior reports one."""
        final = self.summary["final"]
        return {name: final[f"trust_{name}"] for name in self.summary["experts"] if f"trust_{name}" in final}

    @property
    def agent(self) -> SavedAgent:
        """The agent of the first seed."""
        return self.agents[min(self.agents)]

    def curves(self, column: str | None = None) -> Array:
        """[run, point] of a column, by default the score. A point is an episode, or a stretch of a budget in steps.

        A point with no test, or after a run has stopped early, keeps the last value. Runs that are still to be
        finished are left out. If all are, the curves end where the shortest does.
        """
        return _filled(self.measured(column))

    def measured(self, column: str | None = None, seed: int | None = None) -> Array:
        """`curves`, with NaN where nothing was measured; or the same for one seed, finished or not."""
        column = column or self.summary["score"]
        firsts = np.flatnonzero(self.columns["episode"] == 1)
        ends = np.append(firsts[1:], len(self.columns["seed"]))
        seeds = self.columns["seed"][firsts]
        finished = ~np.isin(seeds, self.summary.get("unfinished", []))
        chosen = seeds == seed if seed is not None else finished if finished.any() else ~finished
        firsts = firsts[chosen]
        ends = ends[chosen]
        whole = bool(finished[chosen].all())
        if not self.summary.get("steps"):
            points = self.summary["episodes"] if whole else (ends - firsts).min()
            return self.columns[column][np.minimum(firsts[:, None] + np.arange(points), ends[:, None] - 1)]
        curves = [self._by_stretch(column, slice(*rows), whole) for rows in zip(firsts, ends, strict=True)]
        points = STRETCHES if whole else max(self._stretch_of(self._steps[ends - 1]).min(), 1)
        return np.reshape(curves, (-1, STRETCHES))[:, :points]

    def returns_of(self, advised: bool) -> Array:
        """`measured` training returns of one policy of a race. Once the advice has faded, the control plays alone."""
        returns = np.where(self.columns["advised"] == advised, self.columns["train_return"], np.nan)
        return replace(self, columns=self.columns | {"train_return": returns}).measured("train_return")

    def point_at(self, seed: int, step: int) -> float:
        """Where a step of a run's training lies on the `axis`."""
        if self.axis[0] == "step":
            return step
        return float(np.searchsorted(self._steps[self.columns["seed"] == seed], step, "right"))

    def _by_stretch(self, column: str, rows: slice, is_finished: bool) -> Array:
        """One run's means, over the tests that were played in each stretch or the episodes that ended in it."""
        tests = self.test_columns
        if column in tests and len(tests[column]):
            its_own = tests["seed"] == self.columns["seed"][rows.start]
            return _means(tests[column][its_own], self._stretch_of(tests["step"][its_own]))
        stretches = self._stretch_of(self._steps[rows])
        if is_finished and column.startswith("test_"):
            stretches[-1] = STRETCHES - 1  # the last test is of the final agent
        return _means(self.columns[column][rows], stretches)

    def _stretch_of(self, steps: Array) -> Array:
        return np.clip((steps - 1) * STRETCHES // self.summary["steps"], 0, STRETCHES - 1)

    @functools.cached_property
    def _steps(self) -> Array:
        """Those of its run's training, when each episode ended."""
        if "step" in self.columns:
            return self.columns["step"]
        # Before format 3, only the lengths of the episodes were kept.
        runs = np.split(self.columns["train_steps"], np.flatnonzero(self.columns["episode"] == 1)[1:])
        return np.concatenate([lengths.cumsum() for lengths in runs])

    @property
    def axis(self) -> tuple[str, float]:
        """What the points of a curve count, and how many of those each point adds."""
        return ("step", self.summary["steps"] / STRETCHES) if self.summary.get("steps") else ("episode", 1)

    def steps_at_points(self) -> Array:
        """[run, point]: the steps of training so far."""
        name, unit = self.axis
        if name == "step":
            return np.full(self.curves().shape, unit).cumsum(1)
        return replace(self, columns=self.columns | {"step": self._steps}).curves("step")

    def plot(self, path: str | Path | None = None) -> "Figure":
        """The learning curve and the weights. With no `path`, a pyplot figure, which `plt.show()` shows."""
        from bayes_shaping.results import plots

        figure = plots.job_figure(self, on_screen=path is None)
        if path is not None:
            plots.save(figure, Path(path))
        return figure

    def save(self, directory: str | Path) -> None:
        """Write the files of a job into a folder that holds none."""
        directory = Path(directory)
        with locked(directory):
            refuse_other_kinds(directory, "job")
            if any((directory / name).exists() for name in (SUMMARY, EPISODES, checkpoints.FOLDER)):
                raise InputError(
                    f"{directory} already holds results, which are never overwritten. Choose another folder."
                )
            self.write(directory)
            self.plot(directory / CURVES)

    def write(self, directory: Path) -> None:
        """summary.json comes last, so results count only once they are all there."""
        (directory / AGENTS).mkdir(parents=True, exist_ok=True)
        (directory / SUMMARY).unlink(missing_ok=True)
        write_table(directory / EPISODES, self.columns)
        if self.summary.get("tests"):
            write_table(directory / TESTS, self.test_columns)
        if self.event_rows:
            write_rows(directory / EVENTS, EventRow._fields, self.event_rows)
        for seed, agent in self.agents.items():
            agent.save(directory / AGENTS / f"seed_{seed}.npz")
        storage.write_json(directory / SUMMARY, self.summary)

    def __repr__(self) -> str:
        return f"<Result of {self.summary['runs']} runs: {self.summary['condition']}, weights {self.weights}>"


def _means(values: Array, stretches: Array) -> Array:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(stretches[known], values[known], STRETCHES) / np.bincount(stretches[known], None, STRETCHES)


def _filled(curves: Array) -> Array:
    """Each gap takes the value before it, or at the start the one after."""
    known = ~np.isnan(curves)
    if known.all():
        return curves
    places = np.where(known, np.arange(curves.shape[1]), known.argmax(1)[:, None])
    return np.take_along_axis(curves, np.maximum.accumulate(places, axis=1), axis=1)


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """One writer at a time owns a folder. If it writes nothing, it leaves no folder."""
    unused = [directory, *(folder for folder in directory.parents if not folder.exists())]
    if directory.is_file():
        raise InputError(f"{directory} is a file, and results need a folder.")
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(directory / ".lock", blocking=False):
            try:
                yield
            finally:
                if list(directory.iterdir()) == [directory / ".lock"]:
                    with contextlib.suppress(OSError):
                        (directory / ".lock").unlink()
    except filelock.Timeout:
        raise InputError(f"Another command is writing to {directory}.") from None
    finally:
        with contextlib.suppress(OSError):
            for folder in unused:
                folder.rmdir()


def job_folders(root: Path) -> list[Path]:
    """The folders under `root` that hold any episodes, of finished jobs or not."""
    going_on = [
        path.parents[1]
        for kind in ("unfinished", "finished_*")
        for path in root.rglob(f"{checkpoints.FOLDER}/{kind}.npz")
    ]
    return sorted({*going_on, *(path.parent for path in root.rglob(SUMMARY))})


def fingerprint_of(directory: Path) -> str:
    header = checkpoints.Checkpoints(directory).header()
    return (header["summary"] if header else read_summary(directory))["fingerprint"]


def read_summary(directory: Path) -> dict[str, Any]:
    if not (directory / SUMMARY).is_file():
        raise InputError(f"There are no results in {directory}: it has no {SUMMARY}.")
    return Summary.read(directory / SUMMARY).content()


def load(directory: str | Path) -> Result:
    """Open the results of one job, even one that is still training."""
    directory = Path(directory)
    kept = checkpoints.Checkpoints(directory)
    with contextlib.suppress(FileNotFoundError):  # the job ended meanwhile
        if (header := kept.header()) and not _is_complete(directory):
            run_results, seconds = kept.run_results()
            if run_results:
                return Result(*collect(header, run_results, seconds))
    summary = read_summary(directory)
    columns = _read_episodes(directory / EPISODES, summary)
    agents = _AgentsOnDisk(directory / AGENTS, np.unique(columns["seed"]).tolist())
    tests = _read_tests(directory / TESTS, summary["tests"])
    return Result(
        columns, summary, agents, tests, read_events(directory / EVENTS, summary["events"], summary["experts"])
    )


def _read_tests(path: Path, rows: int) -> dict[str, Array]:
    if not rows:
        return {}
    limits.check_file(path)
    names = ["seed", *TEST_COLUMNS]
    table = read_table(path, names, whole=WHOLE)
    numbers = table.numbers
    if len(numbers) != rows:
        raise storage.damaged(path, f"it should have {rows:,} whole rows, one for each test")
    for name, column in zip(names, numbers.T, strict=True):
        if (unfit := _unfit(name, column)).any():
            raise storage.damaged(path, f"row {table.rows[unfit.argmax()]} has no proper {name}")
    order = np.lexsort((numbers[:, 1], numbers[:, 0]))
    return with_whole_numbers(dict(zip(names, numbers[order].T, strict=True)))


def _unfit(name: str, column: Array) -> Array:
    return ~np.isfinite(column) | (name in WHOLE and column != np.round(column))


def _is_complete(directory: Path) -> bool:
    return (directory / SUMMARY).is_file() and read_summary(directory)["complete"]


def _read_episodes(path: Path, summary: dict[str, Any]) -> dict[str, Array]:
    limits.check_file(path)
    names = ["seed", "episode", *summary["final"]]
    final = summary["final"]
    table = read_table(path, names, whole=WHOLE)
    order = np.lexsort((table.numbers[:, 1], table.numbers[:, 0]))  # a spreadsheet may have sorted it
    in_order = (np.diff(order) > 0).all()
    columns = dict(
        zip(names, np.ascontiguousarray(table.numbers.T if in_order else table.numbers[order].T), strict=True)
    )
    for name, column in columns.items():
        unfit = _unfit(name, column)
        if name.startswith("test_") and summary["format_version"] > 1:  # an episode need not be tested
            unfit &= ~np.isnan(column)
        if unfit.any() and final.get(name, 0) is not None:
            raise storage.damaged(path, f"row {table.rows[order[unfit.argmax()]]} has no proper {name}")
    _, firsts, lengths = np.unique(columns["seed"], return_index=True, return_counts=True)
    numbered = np.array_equal(columns["episode"], np.arange(len(order)) - np.repeat(firsts, lengths) + 1)
    if not (numbered and (len(order), len(firsts)) == (summary["rows"], summary["runs"])) or _is_cut(
        path, columns, summary
    ):
        raise storage.damaged(path, f"it should have {summary['rows']:,} whole rows, one for each seed and episode")
    if lengths.max() > summary["episodes"] or 8 * len(firsts) * summary["episodes"] > limits.ARRAY_BYTES:
        raise storage.damaged(path.with_name(SUMMARY), f"episodes does not fit {EPISODES}")
    return with_whole_numbers(columns)


def _is_cut(path: Path, columns: dict[str, Array], summary: dict[str, Any]) -> bool:
    """Some editors write no last newline. The last number is then checked against the summary."""
    with path.open("rb") as file:
        file.seek(-1, 2)
        if file.read() in b"\r\n":
            return False
    name = list(columns)[-1]
    lasts = np.append(np.diff(columns["seed"]) != 0, True)
    return bool(columns[name][lasts].mean() != summary["final"][name])


@dataclass
class _AgentsOnDisk(Mapping[int, SavedAgent]):
    folder: Path
    seeds: list[int]

    def __getitem__(self, seed: int) -> SavedAgent:
        if seed not in self.seeds:
            raise KeyError(seed)
        return load_agent(self.folder / f"seed_{seed}.npz")

    def __iter__(self) -> Iterator[int]:
        return iter(self.seeds)

    def __len__(self) -> int:
        return len(self.seeds)
