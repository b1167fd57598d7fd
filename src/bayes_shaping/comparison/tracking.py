"""Sends a comparison to Weights & Biases, as one run."""

from pathlib import Path
from typing import Any

from bayes_shaping.comparison import files
from bayes_shaping.comparison.findings import Findings
from bayes_shaping.comparison.wording import curve_label
from bayes_shaping.results.tracking import Logger


def log_comparison(logger: Logger, directory: Path, found: Findings, is_new: bool) -> str | None:
    """Returns a line for the user. An answer that `is_new` gets a run even if the folder has logged one."""

    def fill(run: Any) -> None:
        import wandb

        run.define_metric("*", step_metric=found.axis)
        for point, at in enumerate(found.curves[0].at):
            row: dict[str, float] = {found.axis: at}
            for curve in found.curves:
                key = f"test_return/{curve_label(found, curve)}"
                row |= {key: curve.mean[point], f"se/{key}": curve.error[point]}
            run.log(row)
        table = wandb.Table(columns=list(files.EFFECT_COLUMNS), data=files.effect_rows(found))
        run.log({"effects": table, "picture": wandb.Image(str(directory / files.PICTURE))})
        effects = {"overall": found.overall, **{f"expert/{name}": effect for name, effect in found.experts.items()}}
        for name, effect in effects.items():
            run.summary.update({f"{name}/{key}": getattr(effect, key) for key in ("verdict", "effect", "low", "high")})
        run.summary.update({key: getattr(found, key) for key in ("keep", "stopped", "seeds", "runs")})

    if is_new:
        for name in ("logged", "id"):
            (directory / "wandb" / name).unlink(missing_ok=True)
    with logger.track(directory, "compare") as tracker:
        return tracker.send(found.condition.model_dump(), found.settings, fill)
