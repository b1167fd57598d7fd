"""The loop of the learners of Q: Algorithm 2 of Gimelfarb, Sanner and Lee (2018). It runs compiled or not."""

import math

from bayes_shaping.arrays import argmax_among
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.learners.base import Agent
from bayes_shaping.learners.exploration import Explorer
from bayes_shaping.shaping.steering import Steerer
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.training.episode_log import DIVERGED
from bayes_shaping.training.run import Run

NOT_CHOSEN = -1
FLAT = 1e-9  # while Q is flatter than this, any preference decides


@part
class QRun(Run):
    environment: Environment
    test_environment: Environment
    stream: Stream
    steerer: Steerer
    agent: Agent
    explorer: Explorer
    scheduled_episodes: int  # a budget in steps is spent as if it were this many episodes
    steering_episodes: float

    def learn(self) -> None:
        """One episode of Algorithm 2."""
        log = self.episode_log
        episode = int(log.spent() * self.scheduled_episodes) if log.step_budget else log.episodes
        self.explorer.begin(episode)
        self.steerer.begin(max(0.0, 1.0 - episode / self.steering_episodes))
        self.agent.epsilon = self.explorer.epsilon
        self.agent.begin(episode)
        self.agent.discount.advance(episode / self.scheduled_episodes)

        total, shaped, steps, terminated = self.play(self.environment, True)  # lines 3 to 5
        self.agent.finish(self.stream.rewards.mix)
        self.steerer.finish()
        self.stream.learn(terminated, True)  # lines 6 to 8

        if log.cancelled:
            return
        if not math.isfinite(self.agent.values[0]):
            raise InputError(DIVERGED)
        log.steps += steps
        log.end_episode(total, shaped, steps, 0)

    def play_test(self) -> tuple[float, int]:
        total, _, steps, _ = self.play(self.test_environment, False)
        if self.episode_log.cancelled:  # the training episode will be played again, with its test
            self.episode_log.drop_last_row()
        return total, steps

    def play(self, environment: Environment, training: bool) -> tuple[float, float, int, bool]:
        """One episode. Returns its return, its shaped return, its length, and whether it terminated."""
        log, stream, steerer, agent = self.episode_log, self.stream, self.steerer, self.agent
        steered = steerer.is_on(training)
        total = shaped = log.score = 0.0
        steps = 0
        terminated = ended = False
        log.testing = not training
        environment.reset()
        self.enter(environment, training, False)
        if training:
            stream.begin(environment.observation)
        next_action = NOT_CHOSEN
        while not ended:
            action = self.choose(training) if next_action == NOT_CHOSEN else next_action
            if training and steered:
                steerer.act(environment.observation, action)
            reward, terminated, truncated = environment.step(action)
            total += environment.score(reward)
            steps += 1
            log.score = total
            ended = terminated or truncated or steps == log.max_steps or log.cancelled
            self.enter(environment, training, terminated)
            next_action = NOT_CHOSEN
            if training:
                shaped += stream.step(environment.observation, reward, terminated)
                if (agent.on_policy or steerer.has_advisers()) and not terminated:
                    next_action = self.choose(training)
                if steered:
                    extra = steerer.pay(reward, next_action, terminated)
                    shaped += extra
                    stream.rewards.values[0] += extra
                agent.update(action, stream.rewards, terminated, next_action)
                if stream.trajectory.is_full() and not ended:
                    stream.learn(False, False)
        return total, shaped, steps, terminated

    def enter(self, environment: Environment, training: bool, terminated: bool) -> None:
        agent, decision = self.agent, self.steerer.decision
        agent.observe(environment.observation)
        environment.bar(agent.barred)
        if self.steerer.is_on(training) and not terminated:
            self.steerer.see(environment.observation, training)
            if decision.has_initial or decision.has_lasting:
                agent.start_from(decision.initial, decision.lasting)

    def choose(self, training: bool) -> int:
        agent, explorer = self.agent, self.explorer
        steered = self.steerer.is_on(training)
        explores = training and not steered and explorer.explores(0.0)
        if not explores:
            agent.evaluate(self.stream.rewards)
        if steered:
            guidance = self.steerer.steer(agent.values, FLAT)
            explores = training and explorer.explores(guidance)
        if explores:
            return explorer.any_action(agent.barred)
        if training:
            return explorer.best_action(agent.values, agent.barred)
        return argmax_among(agent.values, agent.barred)

    def gradient_steps(self) -> int:
        return self.agent.gradient_steps()
