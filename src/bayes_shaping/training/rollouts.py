"""PPO's loop: a rollout on many copies of the task, and then an update. It runs compiled or as plain Python."""

import math

from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import Variables, kernel, part
from bayes_shaping.core.arrays import Array, copy, fill
from bayes_shaping.core.errors import InputError
from bayes_shaping.learners.policies import BARRED
from bayes_shaping.learners.ppo import BOOTSTRAP, ENDED, LOG_CHANCE, POTENTIAL, ActorCritic
from bayes_shaping.learners.ppo import REWARD as SHAPED
from bayes_shaping.shaping import tilt
from bayes_shaping.shaping.guard import GO_BACK, GO_ON, KEEP
from bayes_shaping.training.copies import REACHED, REWARD, SCORE, STARTED, TERMINATED, Copies
from bayes_shaping.training.guides import ACT, FINISH, PAY, START
from bayes_shaping.training.ledger import Ledger

BEGIN, STEP, TRUNCATE, TERMINATE, POTENTIAL_NOW, CHANGES_NOW = range(6)


class Sitting(Variables):
    """A checkpoint does not keep the episodes in play, so these are set again when one is loaded."""

    restart: bool = True
    fresh_tester: bool = True


@part
class Rollouts:
    copies: Copies
    tester: Copies
    shares_a_copy: bool  # with the tests, where the task cannot be made twice
    streams: Array  # links, one for each copy
    guides: Array  # links, one for each copy if any expert advises on actions
    tilts: Array  # one link, if any advice tilts the advantages
    tilt_steps: Array
    learner: ActorCritic
    ledger: Ledger
    current: Array  # [copy, coordinate]: the states to act from
    totals: Array  # [copy, return, shaped return or steps]: of the episodes in play
    report: Array
    advice_report: Array
    advisers_start: int  # in a row of `tilt_steps`
    test_offsets: Array
    test_action: Array
    now: Sitting


def train(run: Rollouts) -> None:
    ledger, progress = run.ledger, run.ledger.now
    while not (progress.finished or progress.pause):
        for t in range(len(run.learner.actions)):
            # A test on the only copy would cut its episode short, so there only the first is played midway.
            if ledger.test_is_due_midway() and not (run.shares_a_copy and progress.steps):
                test(run)
            if run.now.restart:
                restart(run)
            act(run, t)
            run.copies.step()
            progress.steps += len(run.current)
            for i in range(len(run.current)):
                note_step(run, t, i)
            if progress.cancelled or (ledger.is_over() and not ledger.steps):
                break
        else:
            update(run, ledger.spent())
        if ledger.is_over() and not progress.cancelled:
            ledger.ensure_a_row(run.report, run.advice_report)
            if ledger.lacks_last_test():
                test(run)
            progress.finished = not progress.cancelled
        if progress.cancelled:
            return


@kernel
def update(run: Rollouts, spent: float) -> None:
    learner = run.learner
    for i in range(len(run.current)):
        learner.states.inputs.compress(run.current[i], learner.states.rows[len(learner.actions), i])
    learner.estimate_advantages(spent)
    order = call(run.tilts[0], (spent,)) if len(run.tilts) else GO_ON
    if order == KEEP:
        learner.keep_policy()
    learner.update(spent)
    if order == GO_BACK:
        learner.restore_policy()


@kernel
def restart(run: Rollouts) -> None:
    run.now.restart = False
    run.copies.reset(run.ledger.now.steps)
    for i in range(len(run.current)):
        begin_episode(run, i)


@kernel
def begin_episode(run: Rollouts, i: int) -> None:
    copy(run.copies.observations[STARTED, i], run.current[i])
    fill(run.totals[i], 0.0)
    call(run.streams[i], (BEGIN, 0.0, run.current[i], run.copies.answers[STARTED, i]))
    guide(run, 0, i, START, tilt.fading(run.ledger.spent()))


@kernel
def guide(run: Rollouts, t: int, i: int, event: int, number: float) -> None:
    if len(run.guides):
        ratings = run.tilt_steps[t, i, run.advisers_start :]
        call(run.guides[i], (event, number, run.learner.actor.outputs[i], run.learner.actions[t, i], ratings))


@kernel
def act(run: Rollouts, t: int) -> None:
    learner, policy = run.learner, run.learner.policy
    for i in range(len(run.current)):
        learner.states.observe(t, i, run.current[i])
    learner.states.evaluate(learner.actor, learner.states.rows[t])
    for i in range(len(run.current)):
        offsets, action, facts = learner.offsets[t, i], learner.actions[t, i], learner.facts[t, i]
        fill(offsets, 0.0)
        bar(run.copies.legal[i], offsets)
        facts[LOG_CHANCE] = policy.sample(learner.actor.outputs[i], offsets, learner.rng, False, action)
        facts[POTENTIAL] = call(run.streams[i], (POTENTIAL_NOW, 0.0, run.current[i], run.copies.answers[0, i]))
        if math.isnan(facts[LOG_CHANCE] + action[0]):
            raise InputError("The policy diverged. Lower learner.lr.")
        policy.for_task(action, run.copies.actions[i])
        guide(run, t, i, ACT, 0.0)


@kernel
def bar(legal: Array, offsets: Array) -> None:
    for k in range(len(legal)):
        if not legal[k]:
            offsets[k] = BARRED


@kernel
def note_step(run: Rollouts, t: int, i: int) -> None:
    copies, facts, totals, ledger = run.copies, run.learner.facts[t, i], run.totals[i], run.ledger
    reward, terminated, ended = copies.outcomes[i, REWARD], copies.outcomes[i, TERMINATED] != 0, copies.has_ended(i)
    event, reached = TERMINATE if terminated else TRUNCATE if ended else STEP, copies.observations[REACHED, i]
    facts[SHAPED] = call(run.streams[i], (event, reward, reached, copies.answers[REACHED, i]))
    facts[ENDED], facts[BOOTSTRAP] = ended, run.learner.value_of(reached) if ended and not terminated else 0.0
    if len(run.tilts):
        row = run.tilt_steps[t, i]
        row[tilt.REWARD], row[tilt.ENDED], row[tilt.TERMINATED] = reward, ended, terminated
        call(run.streams[i], (CHANGES_NOW, 0.0, reached, row[tilt.CHANGES :]))
    totals[0] += copies.outcomes[i, SCORE]
    totals[1] += facts[SHAPED]
    totals[2] += 1
    ledger.note_length(int(totals[2]))
    guide(run, t, i, FINISH if ended else PAY, reward)
    if not ended:
        copy(reached, run.current[i])
        return
    if ledger.steps or not ledger.is_over():
        ledger.add(totals[0], totals[1], int(totals[2]), run.report, run.advice_report)
        if ledger.test_is_due():
            test(run)
    begin_episode(run, i)


@kernel
def test(run: Rollouts) -> None:
    """One greedy episode. Its scratch is the rollout's last row, which is free until the rollout stops."""
    learner, tester, total, steps, ended = run.learner, run.tester, 0.0, 0, False
    state, offsets, action = learner.states.rows[len(learner.actions), :1], run.test_offsets, run.test_action
    if run.shares_a_copy or run.now.fresh_tester:
        tester.reset(run.ledger.now.steps)
    slot, run.now.fresh_tester, run.now.restart = STARTED, False, run.now.restart or run.shares_a_copy
    while not (ended or run.ledger.now.cancelled):
        learner.states.inputs.compress(tester.observations[slot, 0], state[0])
        learner.states.evaluate(learner.actor, state)
        fill(offsets, 0.0)
        bar(tester.legal[0], offsets)
        learner.policy.sample(learner.actor.outputs[0], offsets, learner.rng, True, action)
        learner.policy.for_task(action, tester.actions[0])
        tester.step()
        total, steps, ended, slot = total + tester.outcomes[0, SCORE], steps + 1, tester.has_ended(0), REACHED
    run.ledger.add_test(total, steps)
