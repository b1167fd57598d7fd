"""Training from Python, without Hydra."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bayes_shaping.checking.check import Report, check_advice
from bayes_shaping.compiler.cache import compiling
from bayes_shaping.errors import InputError, caution
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.kinds import Experts, build_experts, read_experts
from bayes_shaping.experts.saved import SavedAgent, load_agent
from bayes_shaping.results.folder import UNCHECKED, claim
from bayes_shaping.results.result import Result
from bayes_shaping.settings.base import Choice
from bayes_shaping.settings.config import choices, choose, section
from bayes_shaping.settings.user_code import load_function
from bayes_shaping.training.job import Job, read_job

COMMAND = "bayes_shaping.train"


def make_job(
    task: Any,
    experts: Experts = None,
    learner: Choice | None = None,
    posterior: Choice | None = None,
    protocol: Choice = "safe",
    gamma: float | None = None,
    max_steps: int | None = None,
    config_dir: str | Path | None = None,
    **job: Any,
) -> Job:
    """The job that train.py would compose from the same files."""
    if not isinstance(task, Mapping):
        built_in = isinstance(task, str) and task in choices("domain", config_dir)
        task = {"name": task} if built_in else {"name": "gym", "id": task}
    domain = {
        **task,
        **{key: value for key, value in {"gamma": gamma, "max_steps": max_steps}.items() if value is not None},
    }
    given = {"domain": domain, "learner": learner, "posterior": posterior, "protocol": protocol}
    changes = {
        group: {"name": choice} if isinstance(choice, str) else dict(choice or {}) for group, choice in given.items()
    }
    config = choose(config_dir, **{group: keys.pop("name", None) for group, keys in changes.items()})
    values = {group: section(config, group) | keys for group, keys in changes.items()}
    values["expert"] = section(config, "expert") if experts is None else read_experts(experts, config_dir)
    job = {key: value for key, value in job.items() if value is not None}
    return read_job({"episodes": values["learner"]["episodes"], **values, **job})


def train(
    task: Any,
    experts: Experts = None,
    learner: Choice | None = None,
    *,
    posterior: Choice | None = None,
    protocol: Choice = "safe",
    gamma: float | None = None,
    max_steps: int | None = None,
    steering: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    test_every: int | None = None,
    runs: int = 1,
    seed: int = 0,
    threads: int | None = None,
    compiled: bool = True,
    output: str | Path | None = None,
    config_dir: str | Path | None = None,
) -> Result:
    """Train `runs` agents, from the seeds `seed`, `seed + 1`, and so on.

    Args:
        task: A Gymnasium id, an environment, a function that makes one, or a built-in domain's name.
        experts: Names mapped to functions, torch modules, saved agents or settings such as
            `{"function": f, "scale": 2}`; or a list of built-in experts' names.
        learner: A name, or a name with changes, as in `{"name": "dqn", "lr": 3e-4}`. So too
            `posterior`, `protocol` and a built-in `task`.
        output: A folder for the results. Without one, nothing is written. The same call on the folder of
            an interrupted job goes on from its checkpoint.
        config_dir: A folder of your own YAML files, as for `--config-dir`.
    """
    budget = {"episodes": episodes, "steps": steps, "test_every": test_every}
    options = {"runs": runs, "seed": seed, "threads": threads, "compiled": compiled, "steering": steering}
    job = make_job(task, experts, learner, posterior, protocol, gamma, max_steps, config_dir, **budget, **options)
    with claim(None if output is None else Path(output), job) as folder:
        if folder.is_finished and not folder.is_resumed:
            raise InputError(f"{output} already holds results, which are never overwritten. Choose another folder.")
        if folder.is_finished and job.has_users_code():
            caution(f"The job in {output} was already finished. {UNCHECKED}")
        result = folder.run(COMMAND)
    for note in result.summary["notes"]:
        caution(note)
    return result


def check(
    task: Any,
    experts: Experts = None,
    *,
    bonus: str | Callable[..., Any] | None = None,
    gamma: float | None = None,
    max_steps: int | None = None,
    agent: str | Path | SavedAgent | None = None,
    steps: int = 5000,
) -> Report:
    """Check advice before training. `task` and `experts` are as for `train`.

    Args:
        bonus: An extra reward, `f(observation, action, next_observation)`. A finite task is solved with and
            without it.
        agent: Returns come from this agent, with a fifth of its actions random. By default all are random.
    """
    return check_job(make_job(task, experts, gamma=gamma, max_steps=max_steps), bonus, agent, steps)


def check_job(
    job: Job, bonus: str | Callable[..., Any] | None, agent: str | Path | SavedAgent | None, steps: int
) -> Report:
    with compiling(job.compiled), contextlib.closing(job.open()) as task:
        built = build_experts(job.expert, Problem(job.domain, task, job.protocol))
        player = load_agent(agent) if isinstance(agent, str | Path) else agent
        policy = player.policy(task, random=0.2, seed=0) if player else task.at_random()
        return check_advice(task, job.expert, built, policy, steps, load_function(bonus) if bonus else None)
