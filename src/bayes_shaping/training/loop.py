"""Algorithm 2: the loop of the learners that act ε-greedily. It runs compiled or as plain Python."""

import math

from bayes_shaping.arrays import argmax_among
from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.errors import InputError
from bayes_shaping.learners.base import Agent
from bayes_shaping.learners.exploration import Explorer
from bayes_shaping.shaping.steering import Steerer
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.training.episode_log import DIVERGED, EpisodeLog

NOT_CHOSEN = -1
FLAT = 1e-9  # while Q is flatter than this, any preference decides


@part
class QRun:
    environment: Environment
    test_environment: Environment
    stream: Stream
    steerer: Steerer
    learner: Agent
    explorer: Explorer
    episode_log: EpisodeLog
    scheduled_episodes: int  # a budget in steps is spent as if it were this many episodes
    steering_episodes: float


def train(run: QRun) -> None:
    """Algorithm 2, with greedy test episodes."""
    episode_log, progress = run.episode_log, run.episode_log.now
    while not (progress.finished or progress.pause):
        episode = int(episode_log.spent() * run.scheduled_episodes) if episode_log.step_budget else progress.episodes
        run.explorer.begin(episode)
        run.steerer.begin(max(0.0, 1.0 - episode / run.steering_episodes))
        run.learner.begin(episode)
        run.learner.discount.advance(episode / run.scheduled_episodes)
        total, shaped, steps, terminated = play(run, run.environment, True)  # lines 3 to 5
        run.learner.finish(run.stream.rewards.mix)
        run.steerer.finish()
        run.stream.learn(terminated, True)  # lines 6 to 8
        if progress.cancelled:
            return
        if not math.isfinite(run.learner.values[0]):
            raise InputError(DIVERGED)
        progress.steps += steps
        episode_log.add(total, shaped, steps, run.stream.posterior_state.report, run.steerer.report)
        if episode_log.test_is_due() or episode_log.is_over():
            total, _, steps, _ = play(run, run.test_environment, False)
            if progress.cancelled:  # the episode will be played again, with its test
                episode_log.drop_last_row()
                return
            episode_log.add_test(total, steps)
        progress.finished = episode_log.is_over()


@kernel
def play(run: QRun, environment: Environment, training: bool) -> tuple[float, float, int, bool]:
    """One episode. Returns its return, its shaped return, its length, and whether it terminated."""
    stream, steerer, learner = run.stream, run.steerer, run.learner
    steered = steerer.is_on(training)
    total, shaped, steps, terminated, ended = 0.0, 0.0, 0, False, False
    run.episode_log.score, run.episode_log.testing = 0.0, not training
    environment.reset()
    enter(run, environment, training, False)
    if training:
        stream.begin(environment.observation)
    next_action = NOT_CHOSEN
    while not ended:
        action = choose(run, training) if next_action == NOT_CHOSEN else next_action
        if training and steered:
            steerer.act(environment.observation, action)
        reward, terminated, truncated = environment.step(action)
        total, steps = total + environment.score(reward), steps + 1
        run.episode_log.score = total
        ended = terminated or truncated or steps == run.episode_log.max_steps or run.episode_log.cancelled
        enter(run, environment, training, terminated)
        next_action = NOT_CHOSEN
        if training:
            shaped += stream.step(environment.observation, reward, terminated)
            if (learner.on_policy or steerer.has_advisers()) and not terminated:
                next_action = choose(run, training)
            if steered:
                extra = steerer.pay(reward, next_action, terminated)
                shaped, stream.rewards.values[0] = shaped + extra, stream.rewards.values[0] + extra
            learner.update(action, stream.rewards, terminated, next_action)
            if stream.trajectory.is_full() and not ended:
                stream.learn(False, False)
    return total, shaped, steps, terminated


@kernel
def enter(run: QRun, environment: Environment, training: bool, terminated: bool) -> None:
    learner, decision = run.learner, run.steerer.decision
    learner.observe(environment.observation)
    environment.bar(learner.barred)
    if run.steerer.is_on(training) and not terminated:
        run.steerer.see(environment.observation, training)
        if decision.has_initial or decision.has_lasting:
            learner.start_from(decision.initial, decision.lasting)


@kernel
def choose(run: QRun, training: bool) -> int:
    learner, explorer, steered = run.learner, run.explorer, run.steerer.is_on(training)
    explores = training and not steered and explorer.explores(0.0)
    if not explores:
        learner.evaluate(run.stream.rewards)
    if steered:
        guidance = run.steerer.steer(learner.values, FLAT)
        explores = training and explorer.explores(guidance)
    if explores:
        return explorer.any_action(learner.barred)
    return (
        explorer.best_action(learner.values, learner.barred)
        if training
        else argmax_among(learner.values, learner.barred)
    )
