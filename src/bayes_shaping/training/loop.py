"""Algorithm 2: the loop of the learners that act ε-greedily. It runs compiled or as plain Python."""

import math

from bayes_shaping.arrays import argmax_among
from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.domains.base import World
from bayes_shaping.errors import InputError
from bayes_shaping.learners.base import Student
from bayes_shaping.learners.exploration import Explorer
from bayes_shaping.shaping.steering import Steerer
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.training.episode_log import DIVERGED, Ledger

NOT_CHOSEN = -1
FLAT = 1e-9  # while Q is flatter than this, any preference decides


@part
class Run:
    world: World
    test_world: World
    stream: Stream
    steerer: Steerer
    learner: Student
    explorer: Explorer
    ledger: Ledger
    scheduled_episodes: int  # a budget in steps is spent as if it were this many episodes
    steering_episodes: float


def train(run: Run) -> None:
    """Algorithm 2, with greedy test episodes."""
    ledger, progress = run.ledger, run.ledger.now
    while not (progress.finished or progress.pause):
        episode = int(ledger.spent() * run.scheduled_episodes) if ledger.steps else progress.episodes
        run.explorer.begin(episode)
        run.steerer.begin(max(0.0, 1.0 - episode / run.steering_episodes))
        run.learner.begin(episode)
        run.learner.discount.advance(episode / run.scheduled_episodes)
        total, shaped, steps, terminated = play(run, run.world, True)  # lines 3 to 5
        run.learner.finish(run.stream.signal.mix)
        run.steerer.finish()
        run.stream.learn(terminated, True)  # lines 6 to 8
        if progress.cancelled:
            return
        if not math.isfinite(run.learner.values[0]):
            raise InputError(DIVERGED)
        progress.steps += steps
        ledger.add(total, shaped, steps, run.stream.belief.report, run.steerer.report)
        if ledger.test_is_due() or ledger.is_over():
            total, _, steps, _ = play(run, run.test_world, False)
            if progress.cancelled:  # the episode will be played again, with its test
                ledger.drop_last_row()
                return
            ledger.add_test(total, steps)
        progress.finished = ledger.is_over()


@kernel
def play(run: Run, world: World, training: bool) -> tuple[float, float, int, bool]:
    """One episode. Returns its return, its shaped return, its length, and whether it terminated."""
    stream, steerer, learner = run.stream, run.steerer, run.learner
    steered = steerer.is_on(training)
    total, shaped, steps, terminated, ended = 0.0, 0.0, 0, False, False
    run.ledger.now.score, run.ledger.now.testing = 0.0, not training
    world.reset()
    enter(run, world, training, False)
    if training:
        stream.begin(world.observation)
    next_action = NOT_CHOSEN
    while not ended:
        action = choose(run, training) if next_action == NOT_CHOSEN else next_action
        if training and steered:
            steerer.act(world.observation, action)
        reward, terminated, truncated = world.step(action)
        total, steps = total + world.score(reward), steps + 1
        run.ledger.now.score = total
        ended = terminated or truncated or steps == run.ledger.max_steps or run.ledger.now.cancelled
        enter(run, world, training, terminated)
        next_action = NOT_CHOSEN
        if training:
            shaped += stream.step(world.observation, reward, terminated)
            if (learner.on_policy or steerer.has_advisers()) and not terminated:
                next_action = choose(run, training)
            if steered:
                extra = steerer.pay(reward, next_action, terminated)
                shaped, stream.signal.rewards[0] = shaped + extra, stream.signal.rewards[0] + extra
            learner.update(action, stream.signal, terminated, next_action)
            if stream.trajectory.is_full() and not ended:
                stream.learn(False, False)
    return total, shaped, steps, terminated


@kernel
def enter(run: Run, world: World, training: bool, terminated: bool) -> None:
    learner, turn = run.learner, run.steerer.turn
    learner.observe(world.observation)
    world.bar(learner.barred)
    if run.steerer.is_on(training) and not terminated:
        run.steerer.see(world.observation, training)
        if turn.now.has_initial or turn.now.has_lasting:
            learner.start_from(turn.initial, turn.lasting)


@kernel
def choose(run: Run, training: bool) -> int:
    learner, explorer, steered = run.learner, run.explorer, run.steerer.is_on(training)
    explores = training and not steered and explorer.explores(0.0)
    if not explores:
        learner.evaluate(run.stream.signal)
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
