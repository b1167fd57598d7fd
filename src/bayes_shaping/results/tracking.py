"""Sends a job's finished results to Weights & Biases."""

import contextlib
import os
import shlex
import time
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bayes_shaping.results.result import Result
from bayes_shaping.results.statistics import mean_and_error
from bayes_shaping.settings import Settings

# W&B asks for under 100,000 points a metric and about 1,000 calls a minute.
MOST_POINTS = {"offline": 10_000, "online": 1_000}
CALLS_A_MINUTE = 1_000
MOST_METRICS = 1_000
# Results are all that is sent: no code, console output, git state or details of the machine.
_PRIVATE: dict[str, Any] = {
    **dict.fromkeys(["x_disable_stats", "x_disable_meta", "x_disable_machine_info"], True),
    **dict.fromkeys(["disable_git", "disable_code", "silent"], True),
    **{"save_code": False, "x_save_requirements": False, "console": "off", "init_timeout": 30},
}
_recent_calls: list[float] = []
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read when wandb is imported


class Logger(Settings):
    name: str

    def log(self, result: Result, directory: Path, group: str | None, processes: int = 1) -> str | None:
        """Returns a line for the user. `processes` is how many jobs may be logging at once."""
        return None


class Wandb(Logger):
    project: str
    entity: str | None
    mode: Literal["auto", "online", "offline"]

    def log(self, result: Result, directory: Path, group: str | None, processes: int = 1) -> str | None:
        if (marker := directory / "wandb" / "logged").exists():
            return None
        problem = ""
        for mode in self.modes():
            try:
                line = self.send(result, directory, group, mode, CALLS_A_MINUTE // processes)
                marker.touch()
                return problem + line
            except Exception as error:  # whatever goes wrong, the results are already on disk
                problem = f"W&B failed {mode} ({str(error).strip().splitlines()[0] if str(error) else error!r:.150}). "
        return problem + "The results are safe on disk." if problem else None

    def modes(self) -> list[Any]:
        """The modes to try, in order."""
        mode = os.environ.get("WANDB_MODE", "auto") if self.mode == "auto" else self.mode
        if mode == "disabled":
            return []
        if mode in ("offline", "dryrun"):
            return ["offline"]
        return ["online", "offline"] if wants_online(respect_settings=self.mode == "auto") else ["offline"]

    def send(self, result: Result, directory: Path, group: str | None, mode: Any, calls_a_minute: int) -> str:
        import wandb

        condition = result.summary["condition"]
        run = wandb.init(
            project=self.project,
            entity=self.entity,
            name=" ".join(condition.values())[:128],
            group=group,
            job_type=f"{condition['domain']} {condition['learner']}"[:64],
            config=_without_dots({"condition": condition, **result.summary["settings"]}),
            dir=directory,
            mode=mode,
            reinit="create_new",
            settings=wandb.Settings(**_PRIVATE),
        )
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(run.finish)  # as a context, the run would print a traceback on Ctrl-C
            run.define_metric("*", step_metric="episode")
            for row in history(result, MOST_POINTS[mode]):
                if mode == "online":
                    _wait_for_turn(max(calls_a_minute, 1))
                run.log(row)
            run.summary.update({key: result.summary[key] for key in ("env_steps", "gradient_steps", "train_seconds")})
            if mode == "online":
                return f"W&B: {run.url}"
            return f"W&B is offline. To upload: wandb sync {shlex.quote(os.path.relpath(run.settings.sync_dir))}"


def wants_online(respect_settings: bool = True) -> bool:
    """Whether the user is logged in, and has not run `wandb offline`. Needs no network and never prompts."""
    try:
        from wandb.sdk import wandb_setup
        from wandb.sdk.lib.wbauth import authenticate_session

        settings = wandb_setup.singleton().settings
        if respect_settings and settings.mode != "online":
            return False
        return authenticate_session(host=settings.base_url, source="bayes-shaping", prompt=False) is not None
    except Exception:  # a malformed key or settings file
        return False


def panel_of(domain: str, learner: str) -> str:
    return f"{domain}-{learner}/"


def history(result: Result, most_points: int) -> list[dict[str, float]]:
    """A row for each episode, or for evenly spaced ones: means over runs, and their errors under `se/`."""
    episodes = np.unique(np.linspace(1, result.columns["episode"].max(), most_points).round().astype(int))
    metrics = {"episode": episodes}
    for name in list(result.columns)[2 : 2 + MOST_METRICS]:
        metrics[name], error = mean_and_error(result.curves(name)[:, episodes - 1])
        if result.summary["runs"] > 1:
            metrics[f"se/{name}"] = error
    # A workspace's panels cannot filter runs, so the paper's cells repeat their metrics under their own names.
    condition, experts = result.summary["condition"], result.summary["experts"]
    if condition["protocol"] == "paper":
        panel = panel_of(condition["domain"], condition["learner"])
        repeated = ["test_steps", *(f"weight_{name}" for name in experts if 1 < len(experts) <= 5)]
        metrics |= {panel + name: metrics[name] for name in repeated}
    return [dict(zip(metrics, row, strict=True)) for row in zip(*(v.tolist() for v in metrics.values()), strict=True)]


def _wait_for_turn(calls_a_minute: int) -> None:
    del _recent_calls[:-calls_a_minute]
    if len(_recent_calls) == calls_a_minute:
        time.sleep(max(0.0, _recent_calls[0] + 60 - time.monotonic()))
    _recent_calls.append(time.monotonic())


def _without_dots(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {key.replace(".", "%2E"): _without_dots(value) for key, value in config.items()}
