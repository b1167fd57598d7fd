"""Algorithm 2: the only episode loop. It runs compiled or as plain Python."""

import math
from typing import Any

from bayes_shaping.compiler.parts import Array, copy, kernel, part
from bayes_shaping.domains.base import World
from bayes_shaping.errors import InputError
from bayes_shaping.experts.panel import Panel
from bayes_shaping.learners.base import Exploring, Student
from bayes_shaping.shaping import Shaper

SCORES = ("train_return", "shaped_return", "train_steps", "test_return", "test_steps")
DIVERGED = "The run diverged: its values are no longer finite. Lower learner.lr, or scale the rewards or experts down."


@part
class Run:
    world: World
    test_world: World
    experts: Panel
    shaper: Shaper
    learner: Student
    policy: Exploring
    max_steps: int
    stop_after: int
    scores: Array  # [episode, SCORES]
    reports: Array  # [episode, kind of report, expert]
    advice_reports: Array  # the same, for the experts that advise on actions
    progress: Any  # another thread sets `pause`, to stop after this episode, or `cancelled`, to stop now


def train(run: Run) -> None:
    """Algorithm 2, with a greedy test episode after each episode of training."""
    progress = run.progress
    while not (progress.finished or progress.pause):
        episode, scores = progress.episodes, run.scores[progress.episodes]
        run.policy.begin(episode)
        run.learner.begin(episode)
        scores[0], scores[1], scores[2], terminated = play(run, run.world, True)  # lines 3 to 5
        run.learner.finish(run.shaper.signal.mix)
        run.policy.finish(run.advice_reports[episode])
        run.shaper.learn(terminated, True)  # lines 6 to 8
        scores[3], _, scores[4], _ = play(run, run.test_world, False)
        if progress.cancelled:
            return
        close_episode(run)


@kernel
def close_episode(run: Run) -> None:
    progress, scores = run.progress, run.scores[run.progress.episodes]
    if not math.isfinite(scores[1] + scores[3] + run.learner.values[0]):
        raise InputError(DIVERGED)
    for kind in range(len(run.shaper.belief.report)):
        copy(run.shaper.belief.report[kind], run.reports[progress.episodes, kind])
    progress.perfect_tests = progress.perfect_tests + 1 if scores[4] == run.max_steps else 0
    progress.episodes += 1
    progress.finished = progress.episodes == len(run.scores) or 0 < run.stop_after <= progress.perfect_tests


@kernel
def play(run: Run, world: World, training: bool) -> tuple[float, float, int, bool]:
    """One episode. Returns its return, its shaped return, its length, and whether it terminated."""
    experts, shaper, learner, policy = run.experts, run.shaper, run.learner, run.policy
    total, shaped, steps, terminated, ended = 0.0, 0.0, 0, False, False
    world.reset()
    run.progress.score, run.progress.testing = 0.0, not training
    learner.observe(world.observation)
    world.bar(learner.barred)
    policy.see(world.observation, learner, training)
    if training:
        experts.ask(world.observation)
        shaper.begin(world.observation, experts.answers)
    action = policy.choose(learner, shaper.signal, training)
    while not ended:
        if training:
            policy.act(world.observation, action)
        reward, terminated, truncated = world.step(action)
        total, steps = total + reward, steps + 1
        run.progress.score = total
        ended = terminated or truncated or steps == run.max_steps or run.progress.cancelled
        learner.observe(world.observation)
        world.bar(learner.barred)
        if not terminated:
            policy.see(world.observation, learner, training)
        next_action = -1
        if training:
            if shaper.needs_answers(terminated):
                experts.ask(world.observation)
            shaped += shaper.step(world.observation, experts.answers, reward, terminated)
            if (learner.on_policy or policy.chooses_first()) and not terminated:
                next_action = policy.choose(learner, shaper.signal, training)
            shaped += policy.learn(shaper.signal, reward, action, next_action, terminated)
            learner.update(action, shaper.signal, terminated, next_action)
            if shaper.trajectory.is_full() and not ended:
                shaper.learn(False, False)
        action = policy.choose(learner, shaper.signal, training) if next_action < 0 and not ended else next_action
    return total, shaped, steps, terminated
