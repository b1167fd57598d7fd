"""PPO's loop: a rollout on many copies of the task, and then an update. It runs compiled or as plain Python."""

import math

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import kernel, part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.learners.policies import BARRED
from bayes_shaping.learners.ppo import ActorCritic
from bayes_shaping.training.ppo.racing import RaceNotes
from bayes_shaping.training.run import Run
from bayes_shaping.training.vector import REWARD, SCORE, TERMINATED, VectorEnvironment


@part
class PpoRun(Run):
    """Throughout, `t` is a step of the rollout, `i` a copy of the task, and `p` one of the racing policies."""

    vector: VectorEnvironment
    tester: VectorEnvironment
    shares_a_copy: bool  # with the tests, where the task cannot be made twice
    streams: Array  # links to a `BufferedStream` for each copy
    action_advice: Array  # links to an `AdviceAdvantages` for each copy, if any expert advises on actions
    update_race: PythonCall  # `Racing.update`, between a rollout and its update
    notes: RaceNotes
    agent: ActorCritic
    current: Array  # [copy, coordinate]: the states to act from
    # Each is for the episode in play on each copy.
    returns: Array
    shaped_returns: Array
    lengths: Array
    test_offsets: Array
    test_action: Array
    # A checkpoint does not keep the episodes in play, so these are set again when one is loaded.
    must_reset: bool = variable(True)
    must_reset_tester: bool = variable(True)

    def learn(self) -> None:
        """One rollout, and its update."""
        log = self.episode_log
        for t in range(len(self.agent.actions)):
            # Where tests share the only copy, they wait for an episode to end, and so do not cut it short.
            if not (self.shares_a_copy and log.steps):
                log.begin_step()
                self.test_if_owed()
            if self.must_reset:
                self.reset()
            self.act(t)
            self.vector.step()
            log.steps += len(self.current)
            for i in range(len(self.current)):
                self.note_step(t, i)
            if log.cancelled or log.has_all_episodes():
                return
        self.update(log.spent())

    def update(self, spent: float) -> None:
        agent = self.agent
        for i in range(len(self.current)):
            agent.states.inputs.compress(self.current[i], agent.states.rows[len(agent.actions), i])
        agent.estimate(spent)
        if self.is_racing():
            self.update_race.call(0)  # a `PythonCall` always takes one number
        agent.update(spent)

    def is_racing(self) -> bool:
        return self.agent.policy_count > 1

    def has_action_advice(self) -> bool:
        return len(self.action_advice) > 0 and self.is_racing()

    def reset(self) -> None:
        self.must_reset = False
        self.vector.reset(self.episode_log.steps)
        for i in range(len(self.current)):
            self.begin_episode(i)

    def begin_episode(self, i: int) -> None:
        copy(self.vector.started[i], self.current[i])
        self.notes.allocation.choose(i, self.lengths[i])
        self.returns[i] = self.shaped_returns[i] = 0.0
        self.lengths[i] = 0
        call(self.streams[i], "begin")
        if self.has_action_advice():
            call(self.action_advice[i], "begin")

    def act(self, t: int) -> None:
        agent = self.agent
        for i in range(len(self.current)):
            agent.states.observe(t, i, self.current[i])
            _bar(self.vector.legal[i], agent.offsets[t, i])
            agent.potentials[t, i] = call(self.streams[i], "potential")
        for p in range(agent.policy_count):
            self.sample(t, p)
        if self.is_racing():
            for p in range(agent.policy_count):
                self.note_others_actions(t, p)

    def sample(self, t: int, p: int) -> None:
        """One policy acts on its copies."""
        agent = self.agent
        actor = self.agent.actors[p]
        agent.states.evaluate(actor.network, agent.states.rows[t])
        for i in range(len(self.current)):
            if self.notes.allocation.players[i] == p:
                outputs = actor.network.outputs[i]
                action = agent.actions[t, i]
                log_prob = actor.policy.sample(outputs, agent.offsets[t, i], agent.rng, False, action)
                if math.isnan(log_prob + action[0]):
                    raise InputError("The policy diverged. Lower learner.lr.")
                agent.log_probs[t, i] = actor.log_probs[t, i] = log_prob
                actor.policy.for_task(action, self.vector.actions[i])
                if self.has_action_advice():
                    call(self.action_advice[i], "rate", outputs, action)

    def note_others_actions(self, t: int, p: int) -> None:
        """How likely one policy was to do what the other did."""
        agent = self.agent
        actor = self.agent.actors[p]
        for i in range(len(self.current)):
            if self.notes.allocation.players[i] != p:
                outputs = actor.network.outputs[i]
                actor.log_probs[t, i] = actor.policy.log_prob(outputs, agent.offsets[t, i], agent.actions[t, i])

    def note_step(self, t: int, i: int) -> None:
        vector, agent = self.vector, self.agent
        reward = vector.outcomes[i, REWARD]
        terminated = vector.outcomes[i, TERMINATED] != 0
        ended = vector.has_ended(i)
        agent.rewards[t, i] = call(self.streams[i], "step", reward, terminated, ended)
        agent.ended[t, i] = ended
        agent.last_values[t, i] = agent.value_of(vector.reached[i]) if ended and not terminated else 0.0

        self.returns[i] += vector.outcomes[i, SCORE]
        self.shaped_returns[i] += agent.rewards[t, i]
        self.lengths[i] += 1
        self.episode_log.note_length(self.lengths[i])
        if self.is_racing():
            self.notes.note(t, i, reward, terminated, self.returns[i])
        if self.has_action_advice():
            call(self.action_advice[i], "pay", reward, ended)

        if ended:
            player = self.notes.allocation.players[i]
            self.episode_log.end_episode(self.returns[i], self.shaped_returns[i], self.lengths[i], player)
            self.test_if_owed()
            self.begin_episode(i)
        else:
            copy(vector.reached[i], self.current[i])

    def play_test(self) -> tuple[float, int]:
        agent, tester = self.agent, self.tester
        actor = agent.actors[agent.leader]
        state = agent.states.rows[len(agent.actions), :1]  # the rollout's last row is free until the rollout stops
        if self.shares_a_copy or self.must_reset_tester:
            tester.reset(self.episode_log.steps)
        self.must_reset_tester = False
        self.must_reset = self.must_reset or self.shares_a_copy
        total = 0.0
        steps = 0
        ended = False
        while not (ended or self.episode_log.cancelled):
            agent.states.inputs.compress(tester.reached[0] if steps else tester.started[0], state[0])
            agent.states.evaluate(actor.network, state)
            _bar(tester.legal[0], self.test_offsets)
            actor.policy.sample(actor.network.outputs[0], self.test_offsets, agent.rng, True, self.test_action)
            actor.policy.for_task(self.test_action, tester.actions[0])
            tester.step()
            total += tester.outcomes[0, SCORE]
            steps += 1
            ended = tester.has_ended(0)
        return total, steps

    def gradient_steps(self) -> int:
        return self.agent.gradient_steps()


@kernel
def _bar(legal: Array, offsets: Array) -> None:
    for k in range(len(legal)):
        offsets[k] = 0.0 if legal[k] else BARRED
