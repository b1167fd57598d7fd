"""Puts PPO's runs together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import links
from bayes_shaping.compiler.pipelines import SHORT_LOOP
from bayes_shaping.errors import InputError
from bayes_shaping.experts.actions import CANDIDATES
from bayes_shaping.learners.ppo import CRITIC_GAIN, ActorCritic
from bayes_shaping.posteriors.base import Posterior
from bayes_shaping.posteriors.calibrated import LEAST_WITH_ADVANTAGES, Raced, Tilting
from bayes_shaping.shaping.expert_critic import make_expert_critic
from bayes_shaping.shaping.race import Event, Race, RaceSettings
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.episode_log import EpisodeLog
from bayes_shaping.training.job import Job
from bayes_shaping.training.ppo.action_advice import AdviceAdvantages, ListedAdvantages, SampledAdvantages
from bayes_shaping.training.ppo.loop import PpoRun
from bayes_shaping.training.ppo.racing import RaceNotes, Racing, make_race_notes
from bayes_shaping.training.runner import Runner, generators
from bayes_shaping.training.vector import Backend, make_backends


class PpoRunner(Runner):
    def __init__(self, job: Job, task: Task) -> None:
        super().__init__(job, task)
        posterior = job.posterior.for_policy_gradients()
        self.is_tilting = isinstance(posterior, Tilting)
        self.posterior = Raced(**dict(posterior)) if self.is_tilting else posterior
        self.raced_potentials = self.potentials.names if self.is_tilting else []
        self.raced = self.raced_potentials + self.advisers.names
        # Advice on actions is raced under any posterior, and then with the default's settings.
        self.calibrated: Any = posterior if self.is_tilting else Posterior.named("posterior", "calibrated")

    def make(self, seed: int) -> PpoRun:
        job, task = self.job, self.task
        acting, advising = generators(seed)
        settings: Any = job.learner
        if not job.protocol.zero_terminal and self.potentials.python:
            raise InputError("learner=ppo does not ask Python's experts about terminal states. Use protocol=safe.")
        backend, vector, tester = make_backends(
            task, self.potentials, seed, settings.copies, seed + 1 < job.seed + job.runs
        )
        agent = settings.agent(task, backend.count, acting)
        if self.raced:
            agent = agent._replace(actors=(agent.actors[0], settings.actor(task, agent.states, advising)))
        notes = make_race_notes(len(agent.rewards), backend.count, len(self.raced))
        shaper = Shaper(self.potentials, self.posterior, job.protocol, advising)
        shaper.channels = 1  # a rollout is used once, with the weights that shaped it
        streams = []
        for i in range(backend.count):
            noted = notes.last_changes[i, : len(self.raced_potentials)], notes.last_levels[i]
            stream = shaper.add_stream(backend.context(i), False, noted if self.raced_potentials else None)
            streams.append(backend.buffered(i, stream))
        action_advice = self._action_advice(backend, agent, notes, advising)
        report = shaper.posterior_state.report
        advice_report = np.zeros((2, len(self.advisers.names)))
        episode_log = self.new_episode_log(report, advice_report, test_every=0, has_race=bool(self.raced))
        update_race = PythonCall(lambda _: None)
        if self.raced:
            reports = [report[:2], advice_report] if self.raced_potentials else [advice_report]
            racing = self._racing(agent, notes, episode_log, reports, advising)
            update_race = PythonCall(lambda _: racing.update(), racing)
        return PpoRun(
            vector=vector,
            tester=tester,
            shares_a_copy=backend.shares_with(tester.python.owner),
            streams=links(streams, begin=(), step=(0.0, False, False), potential=()),
            action_advice=links(
                action_advice, begin=(), rate=(agent.critic.outputs[0], agent.actions[0, 0]), pay=(0.0, False)
            ),
            update_race=update_race,
            notes=notes,
            agent=agent,
            episode_log=episode_log,
            current=backend.current,
            returns=np.zeros(backend.count),
            shaped_returns=np.zeros(backend.count),
            lengths=np.zeros(backend.count, np.int64),
            test_offsets=np.zeros_like(agent.offsets[0, 0]),
            test_action=np.zeros_like(agent.actions[0, 0]),
        )

    def _racing(
        self,
        agent: ActorCritic,
        notes: RaceNotes,
        episode_log: EpisodeLog,
        reports: list[Array],
        rng: np.random.Generator,
    ) -> Racing:
        ppo: Any = self.job.learner
        settings = self.calibrated
        network = ppo.network_for(self.task, agent.states, len(self.raced), CRITIC_GAIN, rng)
        rollout = agent.states, notes.changes, agent.ended, notes.terminated
        critic = make_expert_critic(network, agent.batch, *rollout, settings.horizon, rng)
        least = settings.least or LEAST_WITH_ADVANTAGES
        race = Race(self.raced, RaceSettings(settings.tilt or 0.0, least, self.posterior.weighs_actions), rng)
        return Racing(race, agent, critic, notes, episode_log, reports)

    def _action_advice(
        self, backend: Backend, agent: ActorCritic, notes: RaceNotes, rng: np.random.Generator
    ) -> list[AdviceAdvantages]:
        job = self.job
        task = self.task
        each = range(backend.count)
        if not self.advisers.names:
            return []
        if task.heads.choices and not task.heads.are_listed:
            raise InputError(
                "Under learner=ppo, advice on actions needs Discrete or Box actions, or at most 64 in all."
            )
        if job.wants_extras(on_actions=True) and not hasattr(backend, "adapters"):
            raise InputError("Advice on actions can take info or env only with domain.vector=sync.")
        candidates = np.zeros((backend.count, 0 if task.heads.choices else CANDIDATES, task.action_coordinates.size))
        streams = [(backend.context(i), np.zeros(backend.legal.shape[1], bool), candidates[i]) for i in each]
        steerers = self.advisers.steerers(streams, rng, job.steering, weighs=False)  # the race weighs them
        policies = tuple(actor.policy for actor in agent.actors)
        action_advice = list[AdviceAdvantages]()
        for i, steerer in enumerate(steerers):
            rated = len(steerer.decision.scores)
            shared: dict[str, Any] = {
                "steerer": steerer,
                "observation": backend.current[i],
                "policies": policies,
                "player": notes.allocation.players[i : i + 1],
                "probabilities": np.full(rated, 1 / rated),
                "ratings": notes.last_changes[i, len(self.raced_potentials) :],
                "levels": notes.last_levels[i, len(self.raced_potentials) :],
                "horizon": self.calibrated.horizon,
            }
            if task.heads.choices:
                action_advice.append(ListedAdvantages(**shared, legal=backend.legal[i]))
            else:
                action_advice.append(SampledAdvantages(**shared, candidates=candidates[i], rng=rng))
        return action_advice

    def compile(self, run: PpoRun) -> Callable[[PpoRun], None]:
        return compile_for(PpoRun.train, run, short_loops=self.task.coordinates.size <= SHORT_LOOP)

    def resume(self, run: PpoRun) -> None:
        run.must_reset = run.must_reset_tester = True

    def export(self, run: PpoRun) -> tuple[dict[str, Any], Stream]:
        return run.agent.export(), run.streams.parts[0].stream  # type: ignore[attr-defined]

    def events(self, run: PpoRun) -> list[Event]:
        racing = run.update_race.owner
        return racing.race.events if racing else []

    def close(self, run: PpoRun) -> None:
        run.vector.python.owner.close()
        run.tester.python.owner.close()

    def may_be_sent(self) -> bool:
        return super().may_be_sent() and getattr(self.job.domain, "vector", "") != "async"
