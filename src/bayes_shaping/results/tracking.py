"""Sends a job's results to Weights & Biases: its curves while it trains, and the rest when it ends."""

import contextlib
import functools
import os
import secrets
import shlex
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from bayes_shaping.persistence import storage
from bayes_shaping.results.history import MOST_POINTS, Row, history, live_rows, seed_metrics, spaced
from bayes_shaping.results.result import STRETCHES, Result
from bayes_shaping.settings.base import Settings

# W&B asks for about 1,000 calls a minute.
CALLS_A_MINUTE = 1_000
# Results are all that is sent: no code, console output, git state or details of the machine.
_PRIVATE: dict[str, Any] = {
    **dict.fromkeys(["x_disable_stats", "x_disable_meta", "x_disable_machine_info"], True),
    **dict.fromkeys(["disable_git", "disable_code", "silent"], True),
    **{"save_code": False, "x_save_requirements": False, "console": "off", "host": ""},
}
_BOUNDED: dict[str, Any] = {"init_timeout": 30, "finish_timeout": 20, "finish_timeout_raises": True}
_recent_calls: deque[float] = deque(maxlen=CALLS_A_MINUTE)  # of all this process's jobs


class Tracker:
    """Follows one job. This one, for `logger=none`, does nothing."""

    def update(self, get_result: Callable[[], Result]) -> None:
        """Show the episodes so far. It may be called from any thread, and never raises."""

    def finish(self, result: Result) -> str | None:
        """Log the rest. Returns a line for the user."""
        return None

    def send(self, condition: dict[str, str], settings: dict[str, Any], fill: Callable[[Any], None]) -> str | None:
        """Log what is not one job's result: `fill` is given the run. Returns a line for the user."""
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Close an unfinished job's run as failed."""


class Logger(Settings):
    name: str

    def track(self, directory: Path, group: str | None) -> Tracker:
        return Tracker()


class Wandb(Logger):
    project: str
    entity: str | None
    mode: Literal["auto", "online", "offline"]

    def track(self, directory: Path, group: str | None) -> Tracker:
        return WandbTracker(self, directory, group)

    def modes(self) -> list[Any]:
        """The modes to try, in order."""
        _turn_off_error_reports()
        mode = os.environ.get("WANDB_MODE", "auto") if self.mode == "auto" else self.mode
        if mode == "disabled":
            return []
        if mode in ("offline", "dryrun"):
            return ["offline"]
        return ["online", "offline"] if wants_online(respect_settings=self.mode == "auto") else ["offline"]


class WandbTracker(Tracker):
    def __init__(self, logger: Wandb, directory: Path, group: str | None) -> None:
        self.logger = logger
        self.directory = directory
        self.group = group
        self.marker = directory / "wandb" / "logged"
        self.run: Any = None
        self.is_borrowed = False  # whether the user's code opened the run, and so will close it
        self.reached: dict[str, int] = {}  # the last episode that the run holds, on each step metric
        self.calls: list[float] = []  # when this job made them
        self.live = True
        self.lock = threading.Lock()

    @functools.cached_property
    def modes(self) -> list[Any]:
        return [] if self.marker.exists() and not _agents_run_id() else self.logger.modes()

    def update(self, get_result: Callable[[], Result]) -> None:
        with contextlib.suppress(Exception), self.lock:  # `finish` sends what is missing, and tells of a failure
            if not self.live or "online" not in self.modes:
                return
            result = get_result()
            try:
                self._send_new(result)
            except Exception:
                self.live = False  # each new try could take as long as init_timeout
            if not self.live:  # also if the job ended meanwhile
                self._abandon()

    def finish(self, result: Result) -> str | None:
        return self._in_any_mode(lambda mode: self._send_rest(result, mode))

    def send(self, condition: dict[str, str], settings: dict[str, Any], fill: Callable[[Any], None]) -> str | None:
        def send_all(mode: str) -> str:
            self._open(condition, settings, mode)
            fill(self.run)
            return self._close(mode)

        return self._in_any_mode(send_all)

    def _in_any_mode(self, send: Callable[[str], str]) -> str | None:
        problem = ""
        with self.lock:
            self.live = False
            for mode in self.modes:
                try:
                    line = send(mode)
                    self.marker.touch()
                    self.modes = []
                    return problem + line
                except Exception as error:  # whatever goes wrong, the results are already on disk
                    problem = f"W&B failed {mode} ({first_line(error)}). "
                    self._abandon()
        return problem + "The results are safe on disk." if problem else None

    def __exit__(self, *error: object) -> None:
        self.live = False
        if self.lock.acquire(timeout=1):  # otherwise `update` is waiting for W&B, and closes the run itself
            try:
                self._abandon()
            finally:
                self.lock.release()

    def _send_new(self, result: Result) -> None:
        if self.run is None:
            self._start(result, "online")
        for axis, row in live_rows(result, self.reached):
            if _seconds_until_turn() > 0:
                return  # a later update goes on from here
            self._log(row)
            self.reached[axis] = int(row[axis])

    def _send_rest(self, result: Result, mode: str) -> str:
        if self.run is None:
            self._start(result, mode)
        axis, unit = result.axis
        after = round(self.reached.get(axis, 0) / unit)
        last = int(result.columns["episode"].max()) if axis == "episode" else STRETCHES
        if mode == "online":
            # Fewer points, if need be, so that a job never waits on account of its own calls.
            points = MOST_POINTS[mode] - sum(call > time.monotonic() - 60 for call in self.calls)
            for row in history(result, spaced(after + 1, last, max(points, 1)), after):
                time.sleep(_seconds_until_turn())
                self._log(row)
        else:
            for row in history(result, spaced(1, last, MOST_POINTS[mode])):
                self.run.log(row)
        self.run.summary.update({key: result.summary[key] for key in ("env_steps", "gradient_steps", "train_seconds")})
        return self._close(mode)

    def _close(self, mode: str) -> str:
        run = self.run
        self.run = None
        if self.is_borrowed:
            return f"W&B: logged to the sweep's run {run.id}"
        if mode == "online":
            line = f"W&B: {run.url}"
        else:
            line = f"W&B is offline. To upload: wandb sync {shlex.quote(os.path.relpath(run.settings.sync_dir))}"
        run.finish()
        return line

    def _open(self, condition: dict[str, str], settings: dict[str, Any], mode: Any) -> None:
        import wandb

        # The folder keeps the run's id, so a resumed job continues its run. Only a sweep's agent overrules it.
        folder = self.marker.parent
        agents_id = _agents_run_id()
        folder.mkdir(parents=True, exist_ok=True)
        config = _without_dots({"condition": condition, **settings})
        if agents_id and wandb.run and wandb.run.id == agents_id:
            self.run = wandb.run
            self.is_borrowed = True
            self.run.config.setdefaults(config)
            return
        if agents_id or not (folder / "id").exists():
            storage.write_text(folder / "id", agents_id or secrets.token_hex(6))
        run_id = (folder / "id").read_text()
        for unfinished in folder.glob(f"offline-run-*-{run_id}"):
            shutil.rmtree(unfinished, ignore_errors=True)  # `wandb sync` would upload it beside the whole one
        given = os.environ if agents_id else dict[str, str]()
        try:
            self.run = wandb.init(
                id=run_id,
                resume="allow",
                project=given.get("WANDB_PROJECT", self.logger.project),
                entity=given.get("WANDB_ENTITY", self.logger.entity),
                name=" ".join(condition.values())[:128],
                group=self.group,
                job_type=f"{condition['domain']} {condition['learner']}"[:64],
                config=config,
                dir=self.directory.absolute(),  # W&B's own process stays where it was started
                mode=mode,
                reinit="create_new",
                settings=wandb.Settings(**_PRIVATE, **_BOUNDED),
            )
        except Exception:
            _release(run_id)
            raise

    def _start(self, result: Result, mode: Any) -> None:
        self._open(result.summary["condition"], result.summary["settings"], mode)
        self.run.define_metric("*", step_metric=result.axis[0])
        if mode == "online":
            seed_keys = seed_metrics(result).values()
            for axis, key in seed_keys:
                self.run.define_metric(key, step_metric=axis)
            # Only the service knows how much of an interrupted upload arrived. A summary holds the last values.
            axes = [result.axis[0], *(axis for axis, _ in seed_keys)]
            self.reached = {axis: int(self.run.summary.get(axis, 0)) for axis in axes}

    def _log(self, row: Row) -> None:
        self.run.log(row)
        self.calls.append(time.monotonic())
        _recent_calls.append(time.monotonic())

    def _abandon(self) -> None:
        run = self.run
        self.run = None
        if run is not None and not self.is_borrowed:
            with contextlib.suppress(Exception):
                run.finish(exit_code=1)


def _agents_run_id() -> str | None:
    """That of the run which a W&B sweep's agent has made for this job."""
    return os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None


def wants_online(respect_settings: bool = True) -> bool:
    """Whether the user is logged in, and has not run `wandb offline`. Needs no network and never prompts."""
    _turn_off_error_reports()
    try:
        from wandb.sdk import wandb_setup
        from wandb.sdk.lib.wbauth import authenticate_session

        settings = wandb_setup.singleton().settings
        if respect_settings and settings.mode != "online":
            return False
        return authenticate_session(host=settings.base_url, source="bayes-shaping", prompt=False) is not None
    except Exception:  # a malformed key or settings file
        return False


def _turn_off_error_reports() -> None:
    """Call before wandb is imported, which reads this."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")


def _release(run_id: str) -> None:
    """After a failed `init`, W&B's helper process holds on to the id, and would refuse it to the next try."""
    from wandb.sdk import wandb_setup

    with contextlib.suppress(Exception):
        wandb_setup.singleton().assert_service().inform_finish(run_id)


def first_line(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0][:150]


def _seconds_until_turn() -> float:
    if len(_recent_calls) < CALLS_A_MINUTE:
        return 0.0
    return max(0.0, _recent_calls[0] + 60 - time.monotonic())


def _without_dots(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {key.replace(".", "%2E"): _without_dots(value) for key, value in config.items()}
