"""Algorithm 2: the only episode loop. It runs compiled or as plain Python."""

from typing import Any

from bayes_shaping.compiler.parts import Array, copy, kernel, part
from bayes_shaping.domains.base import World
from bayes_shaping.experts.panel import Panel
from bayes_shaping.learners.base import Exploring, Student
from bayes_shaping.shaping import Shaper

SCORES = ("train_return", "shaped_return", "train_steps", "test_return", "test_steps")


@part
class Run:
    world: World
    experts: Panel
    shaper: Shaper
    learner: Student
    policy: Exploring
    max_steps: int
    stop_after: int
    scores: Array  # [episode, SCORES]
    reports: Array  # [episode, kind of report, expert]
    advice_reports: Array  # the same, for the experts that advise on actions
    progress: Any  # `episodes` finished and this one's `score`; another thread sets `cancelled`


def train(run: Run) -> None:
    """Algorithm 2, with a greedy test episode after each episode of training."""
    perfect_tests = 0
    for episode in range(len(run.scores)):
        scores = run.scores[episode]
        run.policy.begin(episode)
        run.learner.begin(episode)
        scores[0], scores[1], scores[2], terminated = play(run, True)  # lines 3 to 5
        run.learner.finish(run.shaper.signal.mix)
        run.policy.finish(run.advice_reports[episode])
        run.shaper.learn(terminated, True)  # lines 6 to 8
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
    world, experts, shaper, learner, policy = run.world, run.experts, run.shaper, run.learner, run.policy
    total, shaped, steps, terminated, ended = 0.0, 0.0, 0, False, False
    world.reset()
    run.progress.score = 0.0
    learner.observe(world.observation)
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
