"""Gymnasium wrappers that put the experts and a posterior under any learner."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any, SupportsFloat

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from bayes_shaping.domains.base import Domain
from bayes_shaping.errors import InputError, caution
from bayes_shaping.experts.actions import ActionAdvice
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.function import Function
from bayes_shaping.experts.kinds import Experts, build_experts, read_experts
from bayes_shaping.experts.potentials import Potentials
from bayes_shaping.experts.python import ANSWERS, PythonExpert
from bayes_shaping.persistence.state import capture, restore
from bayes_shaping.posteriors.base import WINDOW, Posterior
from bayes_shaping.settings.base import Choice
from bayes_shaping.settings.config import choose, section
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.shaping.saved_posterior import load_posterior, save_posterior
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.vector import VectorShaper
from bayes_shaping.tasks.boundary import check_spaces, read_reset, read_reward, read_step
from bayes_shaping.tasks.task import Task

RELABELLING = (
    "A wrapper cannot shape rewards that are worked out again for other goals, as in hindsight replay (HER). "
    "Under Stable-Baselines3, use bayes_shaping.sb3.Advice, which can."
)


def make_shaper(task: Task, experts: Experts, posterior: Choice | None, policy_gradients: bool = False) -> Shaper:
    """For a task that another learner plays."""
    changes = {"name": posterior} if isinstance(posterior, str) else dict(posterior or {})
    config = choose(domain="gym", posterior=changes.pop("name", None))
    settings = read_experts(experts)
    domain = Domain.read(section(config, "domain") | {"gamma": task.gamma})
    protocol = Protocol.read(section(config, "protocol"))
    built = build_experts(settings, Problem(domain, task, protocol))
    if on_actions := [name for name, each in built.items() if isinstance(each, ActionAdvice)]:
        raise InputError(
            f"Expert {on_actions[0]!r} advises on actions. That is safe only if it steers the learner's choice of "
            "action, which a callback or a wrapper cannot do. Use bayes_shaping.train, or give a potential."
        )
    chosen = Posterior.read(section(config, "posterior") | changes, "posterior")
    if policy_gradients:
        chosen = chosen.for_policy_gradients()
    shaper = Shaper(Potentials(task, settings, built, watched=True), chosen, protocol, np.random.default_rng(0))
    shaper.keep_terms()
    return shaper


def _refuse_to_relabel(*arguments: Any, **options: Any) -> None:
    """`compute_reward` is told nothing of the state that a step left, whose potential the shaping needs."""
    raise InputError(RELABELLING)


def _warn_of_relabelling() -> None:
    """For a learner that would go round the refusal, by `unwrapped`."""
    caution(f"The task has goals. {RELABELLING} A learner that does not relabel is not affected.")


class _Shaping:
    def _set_up(self, task: Task, experts: Experts, posterior: Choice | None, envs: list[Any]) -> None:
        self._arguments = task, experts, posterior, envs
        self.shaper = make_shaper(task, experts, posterior)
        self.vector_shaper = VectorShaper(self.shaper, envs)
        self.copies = self.vector_shaper.copies

    def __getstate__(self) -> bytes:
        rest = {key: value for key, value in vars(self).items() if key not in ("shaper", "vector_shaper", "copies")}
        running = capture(tuple(self.shaper.streams)), [(each.total, each.ended) for each in self.copies]
        return cloudpickle.dumps((rest, *running))  # as in Gymnasium's own workers, because experts are often lambdas

    def __setstate__(self, pickled: bytes) -> None:
        rest, state, episodes = cloudpickle.loads(pickled)
        vars(self).update(rest)
        self._set_up(*self._arguments)
        restore(tuple(self.shaper.streams), state)
        for each, episode in zip(self.copies, episodes, strict=True):
            each.total, each.ended = episode

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's weight, by name."""
        return dict(zip(self.shaper.names, self.shaper.posterior_state.report[0].tolist(), strict=True))

    @property
    def report(self) -> dict[str, dict[str, float]]:
        """All that the posterior reports, such as `report["trust"]["upright"]`."""
        return self.shaper.report()

    @property
    def coefficients(self) -> np.ndarray:
        """Today's shaped reward for any past step is `unshaped_reward + coefficients @ shaping_terms`."""
        return self.shaper.posterior_state.coefficients.copy()

    def save_posterior(self, path: str | Path) -> None:
        save_posterior(self.shaper, Path(path))

    def load_posterior(self, path: str | Path) -> None:
        """Restore a saved posterior. It takes effect at the next reset."""
        load_posterior(self.shaper, Path(path))


class ShapedReward(_Shaping, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds γΦ(s′) − Φ(s) to each reward, where Φ pools the experts by a posterior that learns from returns.

    Args:
        experts: Names mapped to functions of the observation, torch modules or saved agents.
        gamma: The learner's discount. With any other, shaping can change the optimal policy.
        posterior: A name, or a name with changes, as in `{"name": "bmc", "prior": 2}`.

    `info` gains `unshaped_reward`, `shaping_terms` and, when an episode ends, `unshaped_return`.
    """

    def __init__(self, env: gym.Env[Any, Any], experts: Experts, gamma: float, posterior: Choice | None = None):
        gym.utils.RecordConstructorArgs.__init__(
            self, experts=experts, gamma=gamma, posterior=posterior, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        check_spaces(env)
        self._set_up(
            Task("the wrapped task", env.observation_space, env.action_space, gamma, WINDOW), experts, posterior, [env]
        )
        if env.has_wrapper_attr("compute_reward"):
            self.compute_reward = _refuse_to_relabel
            _warn_of_relabelling()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = read_reset(self.env.reset(seed=seed, options=options))
        self.copies[0].begin(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = read_step(self.env.step(action))
        each = self.copies[0]
        shaped = each.step(observation, reward, terminated, truncated, info)
        info = {**info, "unshaped_reward": reward, "shaping_terms": each.terms.copy()}
        if terminated or truncated:
            info["unshaped_return"] = each.total
        return observation, shaped, terminated, truncated, info


class VectorShapedReward(_Shaping, gym.vector.VectorWrapper):
    """`ShapedReward` for a vector task in any autoreset mode. All the copies feed one posterior."""

    def __init__(self, env: gym.vector.VectorEnv, experts: Experts, gamma: float, posterior: Choice | None = None):
        super().__init__(env)
        task = Task("the wrapped task", env.single_observation_space, env.single_action_space, gamma, WINDOW)
        # Vector tasks of one class can share a metadata dictionary, so the attribute is the surer source.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        # Where a step ends with a reset, the environment no longer holds the state that the step reached.
        live = None if self.mode == AutoresetMode.SAME_STEP else getattr(env.unwrapped, "envs", None)
        self._set_up(task, experts, posterior, live or [None] * env.num_envs)
        if "desired_goal" in getattr(env.single_observation_space, "spaces", ()):
            self.compute_reward = _refuse_to_relabel
            _warn_of_relabelling()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))  # the task removes this key
        observations, infos = self.env.reset(seed=seed, options=options)
        self.vector_shaper.begin(observations, *self._split(observations, infos), np.flatnonzero(chosen))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        rows, each_info = self._split(observations, infos)
        rewards = np.array([read_reward(reward) for reward in rewards])
        ended = np.logical_or(terminated, truncated)
        reset = np.flatnonzero(ended).tolist() if self.mode == AutoresetMode.SAME_STEP else []
        finals = {i: (infos["final_obs"][i], each_info[i].get("final_info", {})) for i in reset}
        outcomes = zip(rewards.tolist(), map(bool, terminated), map(bool, truncated), strict=True)
        shaped = np.array(self.vector_shaper.step(observations, rows, each_info, outcomes, finals))
        every = np.ones(self.num_envs, bool)
        infos = {
            **infos,
            "unshaped_reward": rewards,
            "_unshaped_reward": every,
            "shaping_terms": self.vector_shaper.terms.copy(),
            "_shaping_terms": every,
        }
        if ended.any():
            infos |= {"unshaped_return": ended * self.vector_shaper.totals, "_unshaped_return": ended.copy()}
        return observations, shaped, terminated, truncated, infos

    def _split(self, observations: Any, infos: dict[str, Any]) -> tuple[list[Any], list[dict[str, Any]]]:
        """Each copy's observation and info, as a single task would give them."""
        rows = list(iterate(self.observation_space, observations))
        if isinstance(self.single_observation_space, gym.spaces.Discrete):
            rows = list(map(int, rows))
        is_wanted = any(expert.wants for expert in self.shaper.potentials.python)
        return rows, [_info_of(infos, i) if is_wanted else {} for i in range(self.num_envs)]


def _info_of(infos: dict[str, Any], i: int) -> dict[str, Any]:
    """One copy's. A key with a leading underscore says which copies have the key without it."""
    held = {key: value for key, value in infos.items() if key[:1] != "_" and infos.get(f"_{key}", {i: True})[i]}
    return {key: _info_of(value, i) if isinstance(value, dict) else value[i] for key, value in held.items()}


class AskInside(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Asks the experts that take `env` where the environment lives, and passes their answers out in `info`.

    Put it around each copy that runs in a subprocess, or that is reset within a step.
    """

    def __init__(self, env: gym.Env[Any, Any], experts: Experts) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, experts=experts, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        task = Task("the wrapped task", env.observation_space, env.action_space, 1.0, WINDOW)
        problem = Problem(None, task, Protocol.named("protocol", "safe"))
        functions = {name: expert for name, expert in read_experts(experts).items() if isinstance(expert, Function)}
        asked = [PythonExpert(0, name, expert.build(problem), 1.0, 0.0) for name, expert in functions.items()]
        self.experts = [expert for expert in asked if "env" in expert.wants]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = read_reset(self.env.reset(seed=seed, options=options))
        return observation, self._with_answers(observation, info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = read_step(self.env.step(action))
        return observation, reward, terminated, truncated, info if terminated else self._with_answers(observation, info)

    def _with_answers(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        context = SimpleNamespace(observation=observation, info=info, env=self.env)
        return {**info, ANSWERS: {expert.name: expert.ask(context) for expert in self.experts}}
