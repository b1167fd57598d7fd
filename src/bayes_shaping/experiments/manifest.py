"""The file that says which jobs make up a sweep, so that its figure can be drawn again."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bayes_shaping.experiments.base import Experiment, Finding
from bayes_shaping.persistence import storage
from bayes_shaping.results.result import fingerprint_of, job_folders
from bayes_shaping.settings.config import choices, defaults


class _Entry(BaseModel):
    fingerprint: str
    labels: dict[str, str]


class Manifest(storage.Stored):
    experiment: dict[str, Any]
    jobs: list[_Entry]


def write_manifest(directory: Path, experiment: dict[str, Any], jobs: list[dict[str, Any]]) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"sweep-{experiment['name']}.json"
    storage.write_json(path, {"format_version": Manifest.version, "experiment": experiment, "jobs": jobs})
    return path


def manifests(directory: Path) -> list[Path]:
    return sorted(directory.glob("sweep-*.json"))


def report(manifest: Path, out: Path | None = None) -> list[Path]:
    """Draw the sweep's jobs that have results."""
    content = Manifest.read(manifest)
    settings = {key: value for key, value in content.experiment.items() if key != "_target_"}
    # The class comes from conf/, never from the file: reading results must not run code that they name.
    known = settings.get("name") in choices("experiment")
    values = {**defaults("experiment", settings["name"]), **settings} if known else {"name": "comparison"}
    folders = {fingerprint_of(folder): folder for folder in job_folders(manifest.parent)}
    findings = [Finding(job.labels, folders[job.fingerprint]) for job in content.jobs if job.fingerprint in folders]
    return Experiment.read(values, "experiment").report(findings, out or manifest.parent) if findings else []
