"""`bayes-shaping dashboard`: builds a W&B workspace with the panels of Figures 1–3."""

import argparse
import os
from pathlib import Path

from bayes_shaping.errors import InputError
from bayes_shaping.experiments.dashboard import build
from bayes_shaping.persistence import storage
from bayes_shaping.results.tracking import first_line, wants_online


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("bayes-shaping dashboard", description="Build a W&B workspace for Figures 1-3.")
    parser.add_argument("--entity", default=os.environ.get("WANDB_ENTITY"), help="by default, your own")
    parser.add_argument("--project", default=os.environ.get("WANDB_PROJECT", "bayes-shaping"))
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the workspace to a file, and contact nothing")
    options = parser.parse_args(arguments)
    if options.json:
        spec = build(options.entity or "you", options.project)._to_model().spec
        text = spec.model_dump_json(by_alias=True, exclude_none=True, indent=1)
        print(f"Wrote {storage.write_text(options.json, text)}")
        return
    if not wants_online():
        raise InputError("The workspace lives on W&B: run `wandb login` and `wandb online`, or use --json FILE.")
    import wandb

    try:
        print(build(options.entity or str(wandb.Api().default_entity), options.project).save().url)
    except InputError:
        raise
    except Exception as error:  # the errors of wandb and wandb_workspaces share no base class
        raise InputError(f"W&B refused the workspace: {first_line(error)}") from error
