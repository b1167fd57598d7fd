"""Training from Python, without Hydra."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bayes_shaping.agents import SavedAgent, load_agent
from bayes_shaping.checking import Report, check_advice
from bayes_shaping.domains.base import Domain
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.kinds import Experts, build_experts, read_experts
from bayes_shaping.job import Job, Trainer
from bayes_shaping.learners.base import Learner
from bayes_shaping.posteriors.base import Posterior
from bayes_shaping.protocol import Protocol
from bayes_shaping.results.result import Result, collect, refuse_to_overwrite
from bayes_shaping.settings import Choice, choices, chosen_by, defaults
from bayes_shaping.user_code import load_function


def make_job(
    task: Any,
    experts: Experts = None,
    learner: Choice | None = None,
    posterior: Choice | None = None,
    protocol: Choice = "safe",
    gamma: float | None = None,
    max_steps: int | None = None,
    episodes: int | None = None,
    **job: Any,
) -> Job:
    """The job that train.py would compose from the same files in conf/."""
    if not isinstance(task, Mapping):
        task = {"name": task} if task in choices("domain") else {"name": "gym", "id": task}
    given = {key: value for key, value in {"gamma": gamma, "max_steps": max_steps}.items() if value is not None}
    domain = Domain.named("domain", {**task, **given})
    usual = {"name": chosen_by(domain.name, "learner") or "q"}
    changes = {"name": learner} if isinstance(learner, str) else {**usual, **(learner or {})}
    pair = f"{domain.name}_{changes['name']}"
    student = Learner.named("learner", {**(defaults("tuned", pair) if pair in choices("tuned") else {}), **changes})
    return Job.read(
        {
            "domain": domain,
            "learner": student,
            "expert": read_experts(chosen_by(domain.name, "expert") if experts is None else experts),
            "posterior": Posterior.named("posterior", posterior or chosen_by(domain.name, "posterior") or "bmc"),
            "protocol": Protocol.named("protocol", protocol),
            "episodes": student.episodes if episodes is None else episodes,
            **job,
        }
    )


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
    runs: int = 1,
    seed: int = 0,
    threads: int | None = None,
    compiled: bool = True,
    output: str | Path | None = None,
) -> Result:
    """Train `runs` agents, from the seeds `seed`, `seed + 1`, and so on.

    Args:
        task: A Gymnasium id, an environment, a function that makes one, or a built-in domain's name.
        experts: Names mapped to functions, torch modules, saved agents or settings such as
            `{"function": f, "scale": 2}`; or a list of built-in experts' names.
        learner: A name, or a name with changes, as in `{"name": "dqn", "lr": 3e-4}`. So too
            `posterior`, `protocol` and a built-in `task`.
        output: A folder for the results. Without one, nothing is written.
    """
    options = {"runs": runs, "seed": seed, "threads": threads, "compiled": compiled, "steering": steering or {}}
    job = make_job(task, experts, learner, posterior, protocol, gamma, max_steps, episodes, **options)
    if output is not None:
        refuse_to_overwrite(Path(output))
        Path(output).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()  # fail now, not after training
    with contextlib.closing(job.domain.open(job.protocol)) as opened:
        trainer = Trainer(job, opened)
        try:
            trainer.train()
        finally:
            result = collect(trainer, "bayes_shaping.train") if trainer.finished else None
            if result and output is not None:
                result.save(output)
    assert result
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
    with contextlib.closing(job.domain.open(job.protocol)) as task:
        built = build_experts(job.expert, Problem(job.domain, task, job.protocol))
        player = load_agent(agent) if isinstance(agent, str | Path) else agent
        policy = player.policy(task, random=0.2, seed=0) if player else task.at_random()
        return check_advice(task, job.expert, built, policy, steps, load_function(bonus) if bonus else None)
