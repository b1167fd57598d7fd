"""Algorithm 2: the loop of the learners that act ε-greedily. It runs compiled or as plain Python."""

import math

from bayes_shaping.compiler.parts import Variables, kernel, part
from bayes_shaping.core.arrays import Array, argmax_among, copy_rows
from bayes_shaping.core.errors import InputError
from bayes_shaping.domains.base import World
from bayes_shaping.learners.base import Student
from bayes_shaping.learners.exploration import Explorer
from bayes_shaping.shaping.steering import Steerer
from bayes_shaping.shaping.stream import Stream

SCORES = ("train_return", "shaped_return", "train_steps", "test_return", "test_steps")
DIVERGED = "The run diverged: its values are no longer finite. Lower learner.lr, or scale the rewards or experts down."
FLAT = 1e-9  # while Q is flatter than this, any preference decides


class Progress(Variables):
    episodes: int = 0
    perfect_tests: int = 0  # in a row
    score: float = 0.0  # of this episode, so far
    testing: bool = False
    finished: bool = False
    # Another thread sets these: to stop after this episode, and to stop now.
    pause: bool = False
    cancelled: bool = False


@part
class Run:
    world: World
    test_world: World
    stream: Stream
    steerer: Steerer
    learner: Student
    explorer: Explorer
    steering_episodes: float
    max_steps: int
    stop_after: int
    scores: Array  # [episode, SCORES]
    reports: Array  # [episode, kind of report, expert]
    advice_reports: Array  # the same, for the experts that advise on actions
    progress: Progress


def train(run: Run) -> None:
    """Algorithm 2, with a greedy test episode after each episode of training."""
    progress = run.progress
    while not (progress.finished or progress.pause):
        episode, scores = progress.episodes, run.scores[progress.episodes]
        run.explorer.begin(episode)
        run.steerer.begin(max(0.0, 1.0 - episode / run.steering_episodes))
        run.learner.begin(episode)
        scores[0], scores[1], scores[2], terminated = play(run, run.world, True)  # lines 3 to 5
        run.learner.finish(run.stream.signal.mix)
        run.steerer.finish()
        run.stream.learn(terminated, True)  # lines 6 to 8
        scores[3], _, scores[4], _ = play(run, run.test_world, False)
        if progress.cancelled:
            return
        close_episode(run)


@kernel
def play(run: Run, world: World, training: bool) -> tuple[float, float, int, bool]:
    """One episode. Returns its return, its shaped return, its length, and whether it terminated."""
    stream, steerer, learner = run.stream, run.steerer, run.learner
    total, shaped, steps, terminated, ended = 0.0, 0.0, 0, False, False
    run.progress.score, run.progress.testing = 0.0, not training
    world.reset()
    enter(run, world, training, False)
    if training:
        stream.begin(world.observation)
    action = choose(run, training)
    while not ended:
        if training and steerer.is_on():
            steerer.act(world.observation, action)
        reward, terminated, truncated = world.step(action)
        total, steps = total + reward, steps + 1
        run.progress.score = total
        ended = terminated or truncated or steps == run.max_steps or run.progress.cancelled
        enter(run, world, training, terminated)
        next_action = -1
        if training:
            shaped += stream.step(world.observation, reward, terminated)
            if (learner.on_policy or steerer.is_on()) and not terminated:
                next_action = choose(run, training)
            if steerer.is_on():
                extra = steerer.pay(reward, next_action, terminated)
                shaped, stream.signal.rewards[0] = shaped + extra, stream.signal.rewards[0] + extra
            learner.update(action, stream.signal, terminated, next_action)
            if stream.trajectory.is_full() and not ended:
                stream.learn(False, False)
        action = choose(run, training) if next_action < 0 and not ended else next_action
    return total, shaped, steps, terminated


@kernel
def enter(run: Run, world: World, training: bool, terminated: bool) -> None:
    learner, turn = run.learner, run.steerer.turn
    learner.observe(world.observation)
    world.bar(learner.barred)
    if run.steerer.is_on() and not terminated:
        run.steerer.see(world.observation, training)
        if turn.now.has_initial or turn.now.has_lasting:
            learner.start_from(turn.initial, turn.lasting)


@kernel
def choose(run: Run, training: bool) -> int:
    learner, explorer, steered = run.learner, run.explorer, run.steerer.is_on()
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


@kernel
def close_episode(run: Run) -> None:
    progress, episode = run.progress, run.progress.episodes
    if not math.isfinite(run.scores[episode, 1] + run.scores[episode, 3] + run.learner.values[0]):
        raise InputError(DIVERGED)
    copy_rows(run.stream.belief.report, run.reports[episode])
    copy_rows(run.steerer.report, run.advice_reports[episode])
    progress.perfect_tests = progress.perfect_tests + 1 if run.scores[episode, 4] == run.max_steps else 0
    progress.episodes += 1
    progress.finished = progress.episodes == len(run.scores) or 0 < run.stop_after <= progress.perfect_tests
