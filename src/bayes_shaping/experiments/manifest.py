"""The file that says which jobs make up a sweep, so that its figure can be drawn again."""

from pathlib import Path
from typing import Any

from bayes_shaping import storage
from bayes_shaping.errors import InputError
from bayes_shaping.experiments.base import Experiment, Finding
from bayes_shaping.results.result import SUMMARY, read_summary
from bayes_shaping.settings import choices, defaults

FORMAT_VERSION = 1


def write_manifest(directory: Path, experiment: dict[str, Any], jobs: list[dict[str, Any]]) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"sweep-{experiment['name']}.json"
    storage.write_json(path, {"format_version": FORMAT_VERSION, "experiment": experiment, "jobs": jobs})
    return path


def manifests(directory: Path) -> list[Path]:
    return sorted(directory.glob("sweep-*.json"))


def report(manifest: Path, out: Path | None = None) -> list[Path]:
    """Draw the sweep's jobs that have results."""
    content = storage.read_json(manifest, FORMAT_VERSION)
    try:
        wanted = [(job["fingerprint"], dict(job["labels"])) for job in content["jobs"]]
        settings = {key: value for key, value in content["experiment"].items() if key != "_target_"}
        name = settings["name"]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{manifest} is damaged: {error!r}") from error
    # The class comes from conf/, never from the file: reading results must not run code that they name.
    known = name in choices("experiment")
    values = {**defaults("experiment", name)["experiment"], **settings} if known else {"name": "comparison"}
    folders = {read_summary(path.parent)["fingerprint"]: path.parent for path in manifest.parent.rglob(SUMMARY)}
    findings = [Finding(labels, folders[key]) for key, labels in wanted if key in folders]
    return Experiment.read(values, "experiment").report(findings, out or manifest.parent) if findings else []
