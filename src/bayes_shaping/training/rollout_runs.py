"""Puts PPO's runs together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.links import fetch, links
from bayes_shaping.compiler.pipelines import SHORT_LOOP
from bayes_shaping.core.arrays import Array, copy
from bayes_shaping.core.errors import InputError
from bayes_shaping.experts.actions import CANDIDATES
from bayes_shaping.learners.ppo import ADVANTAGE, VALUE, Ppo
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.shaping.tilt import CHANGES, apply_tilt, make_tilt
from bayes_shaping.training import rollouts
from bayes_shaping.training.copies import Driver, make_drivers
from bayes_shaping.training.guides import ContinuousGuide, Guide, Owed, handle_guide
from bayes_shaping.training.rollouts import BEGIN, CHANGES_NOW, POTENTIAL_NOW, STEP, TERMINATE, Rollouts, Sitting
from bayes_shaping.training.runs import RunMaker, generators


def _handle_stream(pointer: Any, event: int, reward: float, observation: Array, answers: Array) -> float:
    stream = fetch(pointer)
    if event == POTENTIAL_NOW:
        return stream.now.potential
    if event == CHANGES_NOW:
        copy(stream.changes, answers)
        return 0.0
    copy(answers, stream.experts.given)
    if event == BEGIN:
        stream.begin(observation)
        return 0.0
    return stream.advance(observation, reward, event == TERMINATE, event != STEP)


class RolloutRuns(RunMaker, learner=Ppo):
    def make(self, seed: int) -> Rollouts:
        job, task, (acting, advising) = self.job, self.task, generators(seed)
        settings: Any = job.learner
        if not job.protocol.zero_terminal and self.potentials.python:
            raise InputError("learner=ppo does not ask Python's experts about terminal states. Use protocol=safe.")
        driver, copies, tester = make_drivers(
            task, self.potentials, seed, settings.copies, seed + 1 < job.seed + job.runs
        )
        learner = settings.student(task, driver.count, acting)
        shaper = Shaper(self.potentials, job.posterior.for_policy_gradients(), job.protocol, advising)
        shaper.channels = 1  # a rollout is used once, with the weights that shaped it
        streams = [shaper.add_stream(driver.view(i), calls_back=False) for i in range(driver.count)]
        guides, advisers = self._guides(driver, learner.policy, advising), len(self.advisers.names)
        facts = learner.facts[:-1]
        tilt = make_tilt(shaper, settings, learner.states, facts[:, :, ADVANTAGE], facts[:, :, VALUE], advisers)
        report, advice_report, tilted = shaper.belief.report, np.zeros((2, 0)), len(streams[0].changes) // 2
        if tilt and advisers:
            report, advice_report = (
                tilt.belief.report[:, :tilted] if tilted else report,
                tilt.belief.report[:2, tilted:],
            )
        row = np.zeros(0)
        return Rollouts(
            copies=copies,
            tester=tester,
            shares_a_copy=driver.shares_with(tester.python.owner),
            streams=links(_handle_stream, streams, 0, 0.0, row, row),
            guides=links(handle_guide, guides, 0, 0.0, learner.actor.outputs[0], row, row),
            tilts=links(apply_tilt, [tilt] if tilt else [], 0.0),
            tilt_steps=tilt.steps if tilt else np.zeros((0, 0, 0)),
            learner=learner,
            ledger=self.new_ledger(0),
            current=driver.current,
            totals=np.zeros((driver.count, 3)),
            report=report,
            advice_report=advice_report,
            advisers_start=CHANGES + 2 * tilted,
            test_offsets=np.zeros_like(learner.offsets[0, 0]),
            test_action=np.zeros_like(learner.actions[0, 0]),
            now=Sitting(),
        )

    def _guides(self, driver: Driver, policy: Any, rng: np.random.Generator) -> list[Any]:
        job, task, each = self.job, self.task, range(driver.count)
        if not self.advisers.names:
            return []
        if task.heads.choices and not task.heads.are_listed:
            raise InputError(
                "Under learner=ppo, advice on actions needs Discrete or Box actions, or at most 64 in all."
            )
        if job.wants_context(on_actions=True) and not hasattr(driver, "hosts"):
            raise InputError("Advice on actions can take info or env only with domain.vector=sync.")
        candidates = np.zeros((driver.count, 0 if task.heads.choices else CANDIDATES, task.action_coordinates.size))
        streams = [(driver.view(i), np.zeros(driver.legal.shape[1], bool), candidates[i]) for i in each]
        steerers = self.advisers.steerers(streams, rng, job.steering, weighs=False)  # the tilt weighs them
        if task.heads.choices:
            return [Guide(steerers[i], driver.current[i], driver.legal[i], policy.chances, Owed()) for i in each]
        chances = np.full(CANDIDATES, 1 / CANDIDATES)
        return [
            ContinuousGuide(steerers[i], driver.current[i], policy, rng, candidates[i], chances, Owed()) for i in each
        ]

    def compile(self, run: Rollouts) -> Callable[[Rollouts], None]:
        return compile_for(rollouts.train, run, short_loops=self.task.coordinates.size <= SHORT_LOOP)

    def resume(self, run: Rollouts) -> None:
        run.now.restart = run.now.fresh_tester = True

    def export(self, run: Rollouts) -> tuple[dict[str, Any], Stream]:
        return run.learner.export(), run.streams.parts[0]  # type: ignore[attr-defined]

    def close(self, run: Rollouts) -> None:
        run.copies.python.owner.close()
        run.tester.python.owner.close()

    def may_be_sent(self) -> bool:
        return super().may_be_sent() and getattr(self.job.domain, "vector", "") != "async"
