"""`bayes-shaping plot`: draws results from disk."""

import argparse
from pathlib import Path

from bayes_shaping.commands.jobs import shown
from bayes_shaping.comparison.files import FINDINGS, PICTURE
from bayes_shaping.comparison.running import Comparison
from bayes_shaping.errors import InputError
from bayes_shaping.experiments.base import Experiment, Finding
from bayes_shaping.experiments.manifest import manifests, report
from bayes_shaping.results.result import CURVES, job_folders, load


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "bayes-shaping plot",
        description="Redraw one job, sweep or comparison, or draw all the jobs in several folders.",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, help="the folder for the pictures; by default the first DIR")
    options = parser.parse_args(arguments)
    jobs = {folder: job_folders(folder) for folder in options.folders}
    if empty := [folder for folder, found in jobs.items() if not found]:
        raise InputError(f"There are no results in {empty[0]}.")
    first = options.folders[0]
    everything = list(dict.fromkeys(job for found in jobs.values() for job in found))
    out = options.out or first
    out.mkdir(parents=True, exist_ok=True)
    written = _redraw(first, out) if len(jobs) == 1 else []
    if not written and len(everything) == 1:
        load(everything[0]).plot(out / CURVES)
        written = [out / CURVES]
    elif not written:
        written = Experiment(name="comparison").report([Finding({}, job) for job in everything], out)
    for path in written:
        print(f"Wrote {shown(path)}")


def _redraw(folder: Path, out: Path) -> list[Path]:
    """The figure of a comparison or a sweep, if the folder holds one."""
    if (folder / FINDINGS).exists():
        found = Comparison.read(folder / FINDINGS)
        found.plot(out / PICTURE)
        print(f"{found}\n")
        return [out / PICTURE]
    return [path for manifest in manifests(folder) for path in report(manifest, out)]
