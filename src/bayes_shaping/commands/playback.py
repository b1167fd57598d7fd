"""What `watch` and `record` share: a saved agent, the task that it learned, and a window on it."""

import argparse
import re
import shlex
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from bayes_shaping.commands.overrides import compose_words
from bayes_shaping.domains.base import Domain
from bayes_shaping.errors import InputError
from bayes_shaping.experts.saved import SavedAgent, load_agent
from bayes_shaping.settings.config import choices, defaults, section
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.tasks.task import Task

# Tasks and wrappers of these packages are opened without asking.
_KNOWN = re.compile(r"(minigrid|gymnasium_robotics|ale_py):[\w/-]+|(minigrid|gymnasium)\.wrappers:[A-Z]\w+")


def parser_for(command: str, description: str, episodes: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"bayes-shaping {command}", description=description)
    parser.add_argument(
        "words",
        nargs="*",
        metavar="AGENT | KEY=VALUE",
        help="an .npz file or a folder of results, and any domain settings that should replace its own",
    )
    parser.add_argument("--episodes", type=within(1, 10**6), default=episodes)
    parser.add_argument("--seed", type=within(0, 2**62), default=0)
    return parser


def within(low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := type(low)(text)) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low:,} to {high:,}")
        return value

    return number


def open_task(words: list[str], visible: bool) -> tuple[SavedAgent | None, Domain, Task]:
    overrides = [word for word in words if word.lstrip("+").startswith(("domain=", "domain."))]
    if len(paths := [word for word in words if word not in overrides]) > 1:
        raise InputError(f"Give one agent, and settings of the domain only: not {paths[1]}.")
    agent = load_agent(paths[0]) if paths else None
    if agent is None or any(override.startswith("domain=") for override in overrides):
        domain = Domain.read(section(compose_words(overrides), "domain"), "domain")
    else:
        domain = _domain_of(agent, overrides)
    task = domain.open(Protocol.named("protocol", "safe"), visible)
    return agent, domain, task


def _require_names(saved: dict[str, Any], changed: dict[str, Any]) -> None:
    """Of a Python object, an agent keeps only the bare name."""
    name = str(saved.get("id"))
    wrappers = saved.get("wrappers")
    if "id" not in changed and ":" not in name and saved.get("vector") != "envpool" and name not in gym.registry:
        raise InputError(
            f"The agent's task, {name}, was made in Python. Name a function that makes it, as in "
            "domain.id=tasks.py:make, or a module that registers it, as in domain.id=tasks:MyTask-v0."
        )
    if "wrappers" not in changed and isinstance(wrappers, list) and any(":" not in str(each) for each in wrappers):
        raise InputError(
            f"The agent's wrappers, {', '.join(map(str, wrappers))}, were given in Python. Name them all in order, "
            "as in 'domain.wrappers=[tasks.py:MyWrapper,gymnasium.wrappers:NormalizeObservation]'."
        )


def _domain_of(agent: SavedAgent, overrides: list[str]) -> Domain:
    saved = dict(agent.about["domain"])
    if saved.get("name") not in choices("domain"):
        raise InputError("The agent's domain is not one of those in conf/. Name its task with domain=.")
    given = section(compose_words([f"domain={saved['name']}", *overrides]), "domain") if overrides else {}
    changed = {key: given[key] for key in (word.lstrip("+").replace("=", ".").split(".")[1] for word in overrides)}
    if saved["name"] == "gym":
        _require_names(saved, changed)
    importing = {"id": [saved["id"]] if ":" in str(saved.get("id")) else [], "wrappers": saved.get("wrappers") or []}
    for key, names in importing.items():
        if key not in changed and not (isinstance(names, list) and all(_KNOWN.fullmatch(str(name)) for name in names)):
            words = [
                f"domain.{k}={saved[k]}".replace("'", "").replace(" ", "") for k in ("id", "wrappers") if saved.get(k)
            ]
            raise InputError(f"The agent's task would import code. If you trust it, add {shlex.join(words)}")
    # The class comes from conf/, never from the file.
    return Domain.read({**saved, **changed, "_target_": defaults("domain", saved["name"])["_target_"]}, "domain")
