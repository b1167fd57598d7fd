"""What a sweep needs from an experiment, and the comparison that any sweep gets."""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_shaping.arrays import Array
from bayes_shaping.experiments.panels import grid, save_both
from bayes_shaping.results import console, plots
from bayes_shaping.results.result import Result, load
from bayes_shaping.settings.base import Settings


@dataclass(frozen=True)
class Condition:
    labels: dict[str, str]
    overrides: list[str]


@dataclass(frozen=True)
class Finding:
    labels: dict[str, str]
    directory: Path

    @functools.cached_property
    def result(self) -> Result:
        return load(self.directory)

    def curves(self, column: str | None = None) -> Array:
        """The same as `result.curves`, without keeping the whole result in memory."""
        return load(self.directory).curves(column)

    def label(self, key: str) -> str:
        return self.labels.get(key) or self.result.summary["condition"][key]


class Experiment(Settings):
    name: str

    def conditions(self, directory: Path) -> list[Condition]:
        """Each is run with every combination of the swept keys. Any input files go in `directory`."""
        return [Condition({}, [])]

    def report(self, findings: list[Finding], directory: Path) -> list[Path]:
        """Draw the jobs that have results, and return the files written."""
        by_domain: dict[str, list[Finding]] = {}
        for finding in findings:  # curves against episodes, or against other budgets of steps, get panels of their own
            steps = finding.result.summary["steps"]
            by_domain.setdefault(finding.label("domain") + (f", {steps:,} steps" if steps else ""), []).append(finding)
        figure, axes = grid(len(by_domain), 2, self.name.capitalize(), width=7)
        rows = []
        for each, (domain, found) in zip(axes, by_domain.items(), strict=True):
            score = found[0].result.summary["score"]
            curves = {name: f.result.curves(score) for name, f in zip(distinct_names(found), found, strict=True)}
            plots.draw_curves(each, curves, plots.SCORE_LABELS[score], domain, axis=found[0].result.axis)
            rows += [
                [f"{domain}: {name}", score, console.estimate(c.mean(1)), str(len(c))] for name, c in curves.items()
            ]
        plots.footnote(figure, "Lines are means over runs; bands are ±1 standard error.")
        console.print_table(["condition", "score", "mean over episodes", "runs"], rows)
        return save_both(figure, directory / self.name)


def override(key: str, value: Any) -> str:
    """A Hydra override that sets `key` to any mix of dictionaries, lists and scalars."""
    return f"++{key}=" + re.sub(r'"(\w+)": ', r"\1:", json.dumps(value))


def with_experts(experts: Mapping[str, Any]) -> list[str]:
    """Overrides that choose exactly these experts."""
    return ["expert=[]", *(override(f"expert.{name}", settings) for name, settings in experts.items())]


def group(findings: Iterable[Finding], key: str) -> dict[str, list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.label(key), []).append(finding)
    return groups


def distinct_names(findings: list[Finding]) -> list[str]:
    """Name each job by its labels, its groups and then its settings, as far as needed to tell it apart."""
    details = [{**f.result.summary["condition"], **f.labels} for f in findings]
    settings = [dict(_flatten(f.result.summary["settings"])) for f in findings]
    keys = [key for key in details[0] if len({detail.get(key) for detail in details}) > 1]
    keys = [key for key in keys if key in findings[0].labels] or keys
    names = [", ".join(detail[key] for key in keys) for detail in details]
    for key in dict.fromkeys(key for values in settings for key in values):
        longer = [
            f"{name}, {key}={values[key]}" if key in values else name
            for name, values in zip(names, settings, strict=True)
        ]
        names = longer if len(set(longer)) > len(set(names)) else names
    if len(set(names)) < len(names):
        names = [
            f"{name}, {finding.directory.name}, #{i + 1}"
            for i, (name, finding) in enumerate(zip(names, findings, strict=True))
        ]
    return [name.removeprefix(", ") or details[0]["learner"] for name in names]


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(re.sub(r"([|<`\\])", r"\\\1", cell) for cell in line) + " |\n" for line in lines)
