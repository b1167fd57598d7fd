"""`bayes-shaping dashboard`: a W&B workspace with the panels of Figures 1–3."""

import argparse
import os
from pathlib import Path
from typing import Any

from bayes_shaping.errors import InputError
from bayes_shaping.experiments.fidelity import LEARNERS
from bayes_shaping.experiments.paper import DOMAINS, HEADINGS
from bayes_shaping.persistence import storage
from bayes_shaping.results.history import panel_of
from bayes_shaping.results.tracking import first_line, wants_online
from bayes_shaping.settings.config import usual_experts


def build(entity: str, project: str) -> Any:
    try:
        from wandb_workspaces import workspaces
        from wandb_workspaces.reports.v2 import LinePlot
    except ImportError as error:
        raise InputError(
            "This needs the extra `dashboard`: pip install '.[dashboard]' in the project's folder."
        ) from error

    def panel(domain: str, learner: str, metrics: list[str], label: str, legend: str) -> Any:
        title = f"{HEADINGS[domain][0]}, {LEARNERS[learner]}"
        names = [panel_of(domain, learner) + m for m in metrics]
        return LinePlot(
            title=title, x="episode", y=list(names), title_y=label, legend_template=legend, max_runs_to_show=50
        )

    sections = {
        f"Figure {number}": [
            panel(domain, learner, ["test_steps"], HEADINGS[domain][1], "${run:displayName}") for learner in LEARNERS
        ]
        for number, domain in DOMAINS.items()
    }
    sections["Figure 3"] = [
        panel(
            domain, learner, [f"weight_{name}" for name in usual_experts(domain)], "Posterior weight", "${metricName}"
        )
        for domain in DOMAINS.values()
        for learner in LEARNERS
    ]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="Figures 1-3",
        sections=[
            workspaces.Section(name=name, panels=list(panels), is_open=True) for name, panels in sections.items()
        ],
        # W&B stores a nested config as {"protocol": {"value": {...}}}, and a filter's key is sent as it is written.
        runset_settings=workspaces.RunsetSettings(filters="Config('protocol.value.name') == 'paper'"),
    )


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
