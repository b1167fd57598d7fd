"""What an unfinished job keeps in its folder, so that it can be drawn and can go on.

job.json        its settings and fingerprint
finished_N.npz  the results of finished runs: their episodes, tests and agents
unfinished.npz  the same so far, of the runs in training
state_N.npz     the running state of seed N, which `Runner.state_of` chooses
"""

import contextlib
import itertools
import math
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.errors import caution
from bayes_shaping.persistence import storage
from bayes_shaping.persistence.state import capture, restore

FOLDER, HEADER, UNFINISHED = "checkpoint", "job.json", "unfinished.npz"
TIME_SHARE = 1 / 250  # of the training, for each kind of file
SHORTEST_WAIT, LONGEST_WAIT = 1.0, 50.0  # seconds


@dataclass(frozen=True)
class RunResult:
    """What a run has to show so far."""

    seed: int
    finished: bool
    env_steps: int
    gradient_steps: int
    regions: dict[str, Any] | None
    arrays: dict[str, Array]  # rows, tests, spans and events; and the agent's, under `agent/`

    @property
    def rows(self) -> Array:
        return self.arrays["rows"]

    @property
    def agent(self) -> dict[str, Array]:
        return {name.removeprefix("agent/"): array for name, array in self.arrays.items() if "agent/" in name}


class Throttle:
    """Spaces out a chore, so that it takes a small share of the time."""

    def __init__(self) -> None:
        self.next = time.monotonic() + SHORTEST_WAIT

    def is_due(self) -> bool:
        return time.monotonic() >= self.next

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        start = time.monotonic()
        self.next = math.inf
        try:
            yield
        except OSError as error:
            caution(f"A checkpoint could not be written: {error.strerror}. Training goes on.")
        now = time.monotonic()
        self.next = now + min(max((now - start) / TIME_SHARE, SHORTEST_WAIT), LONGEST_WAIT)


class _Checked(storage.Stored):
    checksum: int  # compiled code will trust these arrays, so even an edited file is refused
    content: dict[str, Any]


class Checkpoints:
    def __init__(self, results: Path) -> None:
        self.folder = results / FOLDER
        self._kept: set[int] = set()  # the seeds of the finished runs that are on disk
        self._states = {int(path.stem.removeprefix("state_")) for path in self.folder.glob("state_[0-9]*.npz")}

    def holds_work(self) -> bool:
        return bool(self._files())

    def _files(self) -> list[Path]:
        """Ours alone: users keep their own models in folders of this name too."""
        patterns = UNFINISHED, "finished_*.npz", "state_[0-9]*.npz"
        return [path for pattern in patterns for path in self.folder.glob(pattern)]

    def header(self) -> dict[str, Any] | None:
        path = self.folder / HEADER
        if not path.is_file():
            return None
        found = _Checked.read(path)
        if found.checksum != _checksum(found.content, {}):
            raise storage.damaged(path, "it was changed after it was written")
        return found.content

    def begin(self, header: dict[str, Any]) -> None:
        self.folder.mkdir(exist_ok=True)
        for leftover in self.folder.glob(".*.partial"):
            leftover.unlink()
        storage.write_json(self.folder / HEADER, _signed(header, {}))

    def run_results(self) -> tuple[dict[int, RunResult], float]:
        """The runs so far, and the seconds that they took."""
        run_results = dict[int, RunResult]()
        seconds = 0.0
        # In this order, a run that finishes meanwhile is in one file or the other.
        for path in itertools.chain(self.folder.glob(UNFINISHED), self.folder.glob("finished_*.npz")):
            content, arrays = _read(path)
            run_results |= {run_result.seed: run_result for run_result in _unpacked(content["runs"], arrays)}
            seconds = max(seconds, content["seconds"])
        self._kept = {seed for seed, run_result in run_results.items() if run_result.finished}
        return run_results, seconds

    def keep_run_results(self, run_results: Mapping[int, RunResult], seconds: float) -> None:
        new = [run_result for seed, run_result in run_results.items() if run_result.finished and seed not in self._kept]
        unfinished = [run_result for run_result in run_results.values() if not run_result.finished]
        for batch in filter(None, [new, unfinished]):
            runs, arrays = _packed(batch)
            name = f"finished_{batch[0].seed}.npz" if batch is new else UNFINISHED
            _write(self.folder / name, {"runs": runs, "seconds": seconds}, arrays)
        self._kept |= {run_result.seed for run_result in new}
        for path in self.folder.glob("state_[0-9]*.npz"):
            if int(path.stem.removeprefix("state_")) in self._kept:
                path.unlink()

    def keep_state(self, seed: int, state: Any) -> None:
        _write(self.folder / f"state_{seed}.npz", {}, capture(state))

    def restore_state(self, seed: int, state: Any) -> bool:
        """Returns whether there was any."""
        if seed in self._states:
            path = self.folder / f"state_{seed}.npz"
            _, arrays = _read(path)
            try:
                restore(state, arrays)
            except (KeyError, ValueError, RuntimeError) as error:
                raise storage.damaged(
                    path, f"it does not fit this task, or this value of `compiled`: {error}"
                ) from error
        return seed in self._states

    def remove(self) -> None:
        (self.folder / HEADER).unlink(missing_ok=True)
        for path in [*self._files(), *self.folder.glob(".*.partial")]:
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.folder.rmdir()


def _checksum(content: dict[str, Any], arrays: Mapping[str, Array]) -> int:
    checksum = zlib.crc32(repr(content).encode())
    for array in arrays.values():
        checksum = zlib.crc32(np.ascontiguousarray(array).ravel().view(np.uint8).data, checksum)
    return checksum


def _signed(content: dict[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    content = storage.as_json(content)
    return {"format_version": _Checked.version, "checksum": _checksum(content, arrays), "content": content}


def _write(path: Path, content: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    storage.write_arrays(path, _signed(content, arrays), arrays)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    found, arrays = _Checked.read_with_arrays(path, limit=8 * limits.FILE_BYTES)
    if found.checksum != _checksum(found.content, arrays):
        raise storage.damaged(path, "it was changed after it was written")
    return found.content, arrays


def _packed(run_results: list[RunResult]) -> tuple[list[Any], dict[str, Array]]:
    """One array for each name, because a zip entry for each run would cost a fifth of a table's training."""
    runs = [
        [r.seed, r.finished, r.env_steps, r.gradient_steps, r.regions, [a.shape for a in r.arrays.values()]]
        for r in run_results
    ]
    return runs, {
        name: np.concatenate([r.arrays[name] for r in run_results], axis=None) for name in run_results[0].arrays
    }


def _unpacked(runs: list[Any], packed: dict[str, Array]) -> Iterator[RunResult]:
    rest = dict(packed)
    for seed, finished, env_steps, gradient_steps, regions, shapes in runs:
        arrays = {}
        for name, shape in zip(packed, shapes, strict=True):
            arrays[name] = rest[name][: math.prod(shape)].reshape(shape)
            rest[name] = rest[name][math.prod(shape) :]
        yield RunResult(seed, finished, env_steps, gradient_steps, regions, arrays)
