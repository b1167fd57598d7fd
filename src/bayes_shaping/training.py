"""Algorithm 2: the only episode loop. It runs compiled or as plain Python."""

from typing import Any

from bayes_shaping.compiler.parts import Array, argmax, copy, kernel, part
from bayes_shaping.domains.base import World
from bayes_shaping.experts.panel import Panel
from bayes_shaping.learners.base import Explorer, Student
from bayes_shaping.shaping import Shaper

SCORES = ("train_return", "shaped_return", "train_steps", "test_return", "test_steps")


@part
class Run:
    world: World
    experts: Panel
    shaper: Shaper
    learner: Student
    explorer: Explorer
    max_steps: int
    stop_after: int
    scores: Array  # [episode, SCORES]
    reports: Array  # [episode, kind of report, expert]
    progress: Any  # `episodes` finished; another thread sets `cancelled`


def train(run: Run) -> None:
    """Algorithm 2, with a greedy test episode after each episode of training."""
    perfect_tests = 0
    for episode in range(len(run.scores)):
        scores = run.scores[episode]
        run.explorer.begin(episode)
        run.learner.begin(episode)
        scores[0], scores[1], scores[2], terminated = play(run, True)  # lines 3 to 5
        run.learner.finish(run.shaper.signal.mix)
        run.shaper.learn(terminated)  # lines 6 to 8
        scores[3], _, scores[4], _ = play(run, False)
        if run.progress.cancelled:
            return
        for kind in range(len(run.shaper.belief.report)):
            copy(run.shaper.belief.report[kind], run.reports[episode, kind])
        run.progress.episodes += 1
        perfect_tests = perfect_tests + 1 if scores[4] == run.max_steps else 0
        if 0 < run.stop_after <= perfect_tests:
            return


@kernel
def play(run: Run, training: bool) -> tuple[float, float, int, bool]:
    """One episode. Returns its return, its shaped return, its length, and whether it terminated."""
    world, experts, shaper, learner = run.world, run.experts, run.shaper, run.learner
    total, shaped, steps, terminated, ended = 0.0, 0.0, 0, False, False
    world.reset()
    learner.observe(world.observation)
    if training:
        experts.ask(world.observation)
        shaper.begin(world.observation, experts.answers)
    action = choose(run, training)
    while not ended:
        reward, terminated, truncated = world.step(action)
        total, steps = total + reward, steps + 1
        ended = terminated or truncated or steps == run.max_steps or run.progress.cancelled
        learner.observe(world.observation)
        next_action = -1
        if training:
            if shaper.needs_answers(terminated):
                experts.ask(world.observation)
            shaped += shaper.step(world.observation, experts.answers, reward, terminated)
            if learner.on_policy and not terminated:
                next_action = choose(run, training)
            learner.update(action, shaper.signal, terminated, next_action)
            if shaper.trajectory.is_full() and not ended:
                shaper.learn(False)
        action = choose(run, training) if next_action < 0 and not ended else next_action
    return total, shaped, steps, terminated


@kernel
def choose(run: Run, training: bool) -> int:
    if training and run.explorer.explores():
        return run.explorer.any_action()
    run.learner.evaluate(run.shaper.signal)
    return run.explorer.best_action(run.learner.values) if training else argmax(run.learner.values)
