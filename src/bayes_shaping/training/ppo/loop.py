"""PPO's loop: a rollout on many copies of the task, and then an update. It runs compiled or as plain Python."""

import math

from bayes_shaping.arrays import Array, copy, fill
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import kernel, part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.learners.policies import BARRED
from bayes_shaping.learners.ppo import ActorCritic
from bayes_shaping.training.episode_log import EpisodeLog
from bayes_shaping.training.ppo.action_advice import ACT, FINISH, PAY, START
from bayes_shaping.training.ppo.racing import RaceNotes
from bayes_shaping.training.vector import REACHED, REWARD, SCORE, STARTED, TERMINATED, VectorEnvironment

BEGIN, STEP, TRUNCATE, TERMINATE, POTENTIAL_NOW = range(5)


@part
class PpoRun:
    vector: VectorEnvironment
    tester: VectorEnvironment
    shares_a_copy: bool  # with the tests, where the task cannot be made twice
    streams: Array  # links, one for each copy
    guides: Array  # links, one for each copy if any expert advises on actions
    race: PythonCall  # between a rollout and its update
    notes: RaceNotes
    learner: ActorCritic
    episode_log: EpisodeLog
    current: Array  # [copy, coordinate]: the states to act from
    # Each is for the episode in play on each copy.
    returns: Array
    shaped_returns: Array
    lengths: Array
    report: Array
    advice_report: Array
    test_offsets: Array
    test_action: Array
    # A checkpoint does not keep the episodes in play, so these are set again when one is loaded.
    restart: bool = variable(True)
    fresh_tester: bool = variable(True)


def train(run: PpoRun) -> None:
    episode_log, progress = run.episode_log, run.episode_log.now
    while not (progress.finished or progress.pause):
        for t in range(len(run.learner.actions)):
            # A test on the only copy would cut its episode short, so there only the first is played midway.
            if episode_log.test_is_due_midway() and not (run.shares_a_copy and progress.steps):
                test(run)
            if run.restart:
                restart(run)
            act(run, t)
            run.vector.step()
            progress.steps += len(run.current)
            for i in range(len(run.current)):
                note_step(run, t, i)
            if progress.cancelled or (episode_log.is_over() and not episode_log.step_budget):
                break
        else:
            update(run, episode_log.spent())
        if episode_log.is_over() and not progress.cancelled:
            episode_log.ensure_a_row(run.report, run.advice_report)
            if episode_log.lacks_last_test():
                test(run)
            progress.finished = not progress.cancelled
        if progress.cancelled:
            return


@kernel
def update(run: PpoRun, spent: float) -> None:
    learner = run.learner
    for i in range(len(run.current)):
        learner.states.inputs.compress(run.current[i], learner.states.rows[len(learner.actions), i])
    learner.estimate(spent)
    if is_racing(run):
        run.race.call(0)
    learner.update(spent)


@kernel
def is_racing(run: PpoRun) -> bool:
    return run.learner.policies > 1


@kernel
def restart(run: PpoRun) -> None:
    run.restart = False
    run.vector.reset(run.episode_log.steps)
    for i in range(len(run.current)):
        begin_episode(run, i)


@kernel
def begin_episode(run: PpoRun, i: int) -> None:
    copy(run.vector.observations[STARTED, i], run.current[i])
    run.notes.allocation.choose(i, run.lengths[i])
    run.returns[i] = run.shaped_returns[i] = 0.0
    run.lengths[i] = 0
    call(run.streams[i], (BEGIN, 0.0, run.current[i], run.vector.answers[STARTED, i]))
    guide(run, 0, i, START, 0.0)


@kernel
def guide(run: PpoRun, t: int, i: int, event: int, reward: float) -> None:
    if len(run.guides) and is_racing(run):
        outputs = run.learner.actors[run.notes.allocation.players[i]].network.outputs[i]
        call(run.guides[i], (event, reward, outputs, run.learner.actions[t, i]))


@kernel
def act(run: PpoRun, t: int) -> None:
    learner = run.learner
    for i in range(len(run.current)):
        learner.states.observe(t, i, run.current[i])
        fill(learner.offsets[t, i], 0.0)
        bar(run.vector.legal[i], learner.offsets[t, i])
        learner.potentials[t, i] = call(run.streams[i], (POTENTIAL_NOW, 0.0, run.current[i], run.current[i]))
    for p in range(learner.policies):
        play(run, t, p)
    if is_racing(run):
        for p in range(learner.policies):
            watch(run, t, p)


@kernel
def play(run: PpoRun, t: int, p: int) -> None:
    """One policy acts on its copies."""
    learner, actor = run.learner, run.learner.actors[p]
    learner.states.evaluate(actor.network, learner.states.rows[t])
    for i in range(len(run.current)):
        if run.notes.allocation.players[i] == p:
            outputs, action = actor.network.outputs[i], learner.actions[t, i]
            log_chance = actor.policy.sample(outputs, learner.offsets[t, i], learner.rng, False, action)
            if math.isnan(log_chance + action[0]):
                raise InputError("The policy diverged. Lower learner.lr.")
            learner.log_chances[t, i] = actor.log_chances[t, i] = log_chance
            actor.policy.for_task(action, run.vector.actions[i])
            guide(run, t, i, ACT, 0.0)


@kernel
def watch(run: PpoRun, t: int, p: int) -> None:
    """How likely one policy was to do what the other did."""
    learner, actor = run.learner, run.learner.actors[p]
    for i in range(len(run.current)):
        if run.notes.allocation.players[i] != p:
            outputs = actor.network.outputs[i]
            actor.log_chances[t, i] = actor.policy.log_chance(outputs, learner.offsets[t, i], learner.actions[t, i])


@kernel
def bar(legal: Array, offsets: Array) -> None:
    for k in range(len(legal)):
        if not legal[k]:
            offsets[k] = BARRED


@kernel
def note_step(run: PpoRun, t: int, i: int) -> None:
    vector, learner, episode_log = run.vector, run.learner, run.episode_log
    reward, reached = vector.outcomes[i, REWARD], vector.observations[REACHED, i]
    terminated, ended = vector.outcomes[i, TERMINATED] != 0, vector.has_ended(i)
    event = TERMINATE if terminated else TRUNCATE if ended else STEP
    learner.rewards[t, i] = call(run.streams[i], (event, reward, reached, vector.answers[REACHED, i]))
    learner.ended[t, i] = ended
    learner.last_values[t, i] = learner.value_of(reached) if ended and not terminated else 0.0
    run.returns[i] += vector.outcomes[i, SCORE]
    run.shaped_returns[i] += learner.rewards[t, i]
    run.lengths[i] += 1
    episode_log.note_length(run.lengths[i])
    if is_racing(run):
        run.notes.note(t, i, reward, terminated, run.returns[i])
    guide(run, t, i, FINISH if ended else PAY, reward)
    if not ended:
        copy(reached, run.current[i])
        return
    if episode_log.step_budget or not episode_log.is_over():
        episode_log.add(run.returns[i], run.shaped_returns[i], run.lengths[i], run.report, run.advice_report)
        if is_racing(run):
            episode_log.note_player(run.notes.allocation.players[i])
        if episode_log.test_is_due():
            test(run)
    begin_episode(run, i)


@kernel
def test(run: PpoRun) -> None:
    """One greedy episode. Its scratch is the rollout's last row, which is free until the rollout stops."""
    learner, tester, total, steps, ended = run.learner, run.tester, 0.0, 0, False
    actor = learner.actors[learner.leader]
    state, offsets, action = learner.states.rows[len(learner.actions), :1], run.test_offsets, run.test_action
    if run.shares_a_copy or run.fresh_tester:
        tester.reset(run.episode_log.steps)
    slot, run.fresh_tester, run.restart = STARTED, False, run.restart or run.shares_a_copy
    while not (ended or run.episode_log.cancelled):
        learner.states.inputs.compress(tester.observations[slot, 0], state[0])
        learner.states.evaluate(actor.network, state)
        fill(offsets, 0.0)
        bar(tester.legal[0], offsets)
        actor.policy.sample(actor.network.outputs[0], offsets, learner.rng, True, action)
        actor.policy.for_task(action, tester.actions[0])
        tester.step()
        total, steps, ended, slot = total + tester.outcomes[0, SCORE], steps + 1, tester.has_ended(0), REACHED
    run.episode_log.add_test(total, steps)
