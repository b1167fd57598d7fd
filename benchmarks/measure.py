"""Timing helpers."""

import time

from bayes_shaping.api import make_job
from bayes_shaping.experiments.base import markdown_table
from bayes_shaping.training.trainer import Trainer


def seconds(function, repeats=3):
    """The shortest of several timings, for us and for the peers alike."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def trainer_for(*arguments, **settings):
    job = make_job(*arguments, **{"threads": 1, **settings})
    return Trainer(job, job.open())


def trained(*arguments, repeats=3, **settings):
    """The fastest of several trainings. Its `seconds` leave out compilation."""
    trainers = [trainer_for(*arguments, **settings) for _ in range(repeats)]
    for trainer in trainers:
        trainer.train()
    return min(trainers, key=lambda trainer: trainer.seconds)


def steps_of(trainer):
    """Training and test steps."""
    return sum(run.env_steps for run in trainer.run_results.values())


def gradient_steps_of(trainer):
    return sum(run.gradient_steps for run in trainer.run_results.values())


def print_table(header, rows):
    print(markdown_table(header, rows), flush=True)
