"""A job's results, in memory and on disk."""

import csv
import functools
import importlib.metadata
import itertools
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from bayes_shaping import limits, storage
from bayes_shaping.agents import SavedAgent, describe, load_agent
from bayes_shaping.compiler.parts import Array
from bayes_shaping.errors import InputError
from bayes_shaping.job import FinishedRun, Trainer
from bayes_shaping.training import SCORES

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
EPISODES, SUMMARY, CURVES, AGENTS = "episodes.csv", "summary.json", "curves.png", "agents"
_WHOLE = ("seed", "episode", "train_steps", "test_steps")
_NEEDED = ("complete", "condition", "settings", "score", "episodes", "rows", "experts", "final", "fingerprint")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    columns: dict[str, Array]  # those of episodes.csv
    summary: dict[str, Any]
    agents: Mapping[int, SavedAgent]  # by seed

    @functools.cached_property
    def episodes(self) -> "pd.DataFrame":
        """One row for each run and episode, as in episodes.csv."""
        import pandas as pd

        return pd.DataFrame(self.columns)

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's final weight, averaged over the runs."""
        return {name: self.summary["final"][f"weight_{name}"] for name in self.summary["experts"]}

    @property
    def agent(self) -> SavedAgent:
        """The agent of the first seed."""
        return self.agents[min(self.agents)]

    def curves(self, column: str | None = None) -> Array:
        """[run, episode] of a column, by default the score. A run that stopped early keeps its last value."""
        return self.columns[column or self.summary["score"]][self._rows]

    @functools.cached_property
    def _rows(self) -> Array:
        firsts = np.flatnonzero(self.columns["episode"] == 1)
        lasts = np.append(firsts[1:], len(self.columns["episode"])) - 1
        return np.minimum(firsts[:, None] + np.arange(self.summary["episodes"]), lasts[:, None])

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
        refuse_to_overwrite(directory)
        self.write(directory)
        self.plot(directory / CURVES)

    def write(self, directory: Path) -> None:
        """summary.json comes last, so results count only once they are all there."""
        (directory / AGENTS).mkdir(parents=True, exist_ok=True)
        (directory / SUMMARY).unlink(missing_ok=True)
        self.write_episodes(directory / EPISODES)
        for seed, agent in self.agents.items():
            agent.save(directory / AGENTS / f"seed_{seed}.npz")
        storage.write_json(directory / SUMMARY, self.summary)

    def write_episodes(self, path: Path) -> None:
        with storage.replacing(path) as file:
            pl.DataFrame(self.columns).write_csv(file)  # over ten times as fast as pandas

    def __repr__(self) -> str:
        return f"<Result of {self.summary['runs']} runs: {self.summary['condition']}, weights {self.weights}>"


def refuse_to_overwrite(directory: Path) -> None:
    if (directory / SUMMARY).exists() or (directory / EPISODES).exists():
        raise InputError(f"{directory} already holds results, which are never overwritten. Choose another folder.")


def collect(trainer: Trainer, command: str, fingerprint: str = "") -> Result:
    """The runs that a trainer has finished."""
    job, runs = trainer.job, [run for _, run in sorted(trainer.finished.items())]
    lengths = [len(run.scores) for run in runs]
    columns = {
        "seed": np.repeat([run.seed for run in runs], lengths),
        "episode": np.concatenate([np.arange(1, length + 1) for length in lengths]),
        **dict(zip(SCORES, np.concatenate([run.scores.T for run in runs], axis=1), strict=True)),
        **_beliefs(trainer, runs),
    }
    columns |= {name: columns[name].astype(np.int64) for name in _WHOLE}
    lasts = np.cumsum(lengths) - 1
    summary = {
        "format_version": FORMAT_VERSION,
        "complete": len(runs) == job.runs,
        "command": command,
        "versions": _versions(),
        "condition": {**job.describe(), "domain": trainer.task.name},
        "runs": len(runs),
        "episodes": job.episodes,
        "rows": sum(lengths),
        "env_steps": int(columns["train_steps"].sum() + columns["test_steps"].sum()),
        "gradient_steps": sum(run.gradient_steps for run in runs),
        "train_seconds": trainer.seconds,
        "score": job.domain.score,
        "experts": list(job.expert),
        "final": {name: _finite(columns[name][lasts].mean()) for name in list(columns)[2:]},
        "fingerprint": fingerprint,
        "settings": job.settings(),
    }
    if runs[0].regions:
        summary["regions"] = [run.regions for run in runs]
    make_agent = describe(trainer.task, summary["settings"]["domain"])  # type: ignore[index]
    return Result(columns, summary, {run.seed: make_agent(run.seed, run.agent) for run in runs})


def _beliefs(trainer: Trainer, runs: list[FinishedRun]) -> dict[str, Array]:
    """The columns for each expert. Potentials and advice on actions share the weight by their highest trust."""
    kinds, potentials, advisers = (trainer.job.posterior.reports, trainer.potentials.names, trainer.coaching.names)
    states = dict(zip(kinds, np.concatenate([run.reports.transpose(1, 2, 0) for run in runs], axis=2), strict=True))
    weights, trust = np.concatenate([run.advice_reports.transpose(1, 2, 0) for run in runs], axis=2)
    if potentials and advisers:
        share = trust.max(0) / (trust.max(0) + (states["trust"].max(0) if "trust" in states else 1.0))
        states["weight"], weights = states["weight"] * (1 - share), weights * share
    found = {(kind, name): row for kind in kinds for name, row in zip(potentials, states[kind], strict=True)}
    for kind, rows in {"weight": weights, "trust": trust}.items():
        found |= {(kind, name): row for name, row in zip(advisers, rows, strict=True)}
    wanted = itertools.product(dict.fromkeys([*kinds, "trust"]), trainer.job.expert)
    return {f"{kind}_{name}": found[kind, name] for kind, name in wanted if (kind, name) in found}


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


@functools.cache
def _versions() -> dict[str, str]:
    names = ("bayes-shaping", "numpy", "numba", "gymnasium", "torch", "hydra-core")
    return {"python": platform.python_version(), **{name: importlib.metadata.version(name) for name in names}}


def read_summary(directory: Path) -> dict[str, Any]:
    if not (directory / SUMMARY).is_file():
        raise InputError(f"There are no results in {directory}: it has no {SUMMARY}.")
    summary = storage.read_json(directory / SUMMARY, FORMAT_VERSION)
    if missing := [key for key in _NEEDED if key not in summary]:
        raise InputError(f"{directory / SUMMARY} is damaged: it has no {missing[0]}.")
    return summary


def load(directory: str | Path) -> Result:
    """Open the results of one job."""
    directory = Path(directory)
    summary, path = read_summary(directory), directory / EPISODES
    limits.check_file(path)
    content = path.read_bytes()
    schema = {name: pl.Int64 if name in _WHOLE else pl.Float64 for name in ("seed", "episode", *summary["final"])}
    if next(csv.reader([content.partition(b"\n")[0].decode(errors="replace")[: 2**20]]), []) != list(schema):
        raise InputError(f"{path} is damaged: its header is not that of {SUMMARY}.")
    try:
        table = pl.read_csv(content, has_header=False, skip_lines=1, schema=schema)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is damaged: {str(error).splitlines()[0]}") from error
    if len(table) != summary["rows"] or any(table.null_count().row(0)) or not content.endswith(b"\n"):
        raise InputError(f"{path} is damaged: it should have {summary['rows']:,} whole rows.")
    columns = {column.name: column.to_numpy() for column in table}
    return Result(columns, summary, _AgentsOnDisk(directory / AGENTS, np.unique(columns["seed"]).tolist()))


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
