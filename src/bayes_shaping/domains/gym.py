"""Any Gymnasium task."""

import contextlib
import copy
import functools
import inspect
import itertools
import zlib
from collections.abc import Callable
from typing import Any, Literal

import gymnasium as gym
from gymnasium.envs.toy_text import TaxiEnv

from bayes_shaping.arrays import Array
from bayes_shaping.domains import finite
from bayes_shaping.domains.adapter import RESET, GymAdapter, GymEnvironment
from bayes_shaping.domains.base import Domain
from bayes_shaping.domains.pooled import PooledEnv
from bayes_shaping.domains.snapshots import copy_of
from bayes_shaping.errors import InputError, brief, caution
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.settings.user_code import import_from_here, load_function
from bayes_shaping.tasks import boundary, normalisers
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.normalisers import Statistics, layers
from bayes_shaping.tasks.seeding import seeded
from bayes_shaping.tasks.task import Context, Task, Transitions

ENDLESS_CAP, LEAST_CAP = 1000, 10_000  # for a task with no TimeLimit that never ends by itself, and one that does
LONGEST_CLOCK = 50_000
TRIAL_STEPS = 200
TEST_SEEDS = 2**31  # added to a run's seed, for its test episodes


class Gym(Domain):
    id: Any  # an id, or file.py:function; from Python, also an environment or a function that makes one
    kwargs: dict[str, Any]
    mask: bool | None = None
    wrappers: list[str | Callable[..., Any]] = []  # noqa: RUF012
    vector: Literal["sync", "async", "envpool"] = "sync"

    def title(self) -> str:
        return self.id if isinstance(self.id, str) else self.name

    def code(self) -> list[Any]:
        module = isinstance(self.id, str) and self.id.rpartition(":")[0]
        if not module:
            return list(self.wrappers)
        return [self.id if module.endswith(".py") else f"{module}:", *self.wrappers]

    def for_agents(self, settings: dict[str, Any], task: Task) -> dict[str, Any]:
        """With the id's version, which tells it from the name of a function."""
        return settings | {"id": task.name} if isinstance(self.id, str) and ":" not in self.id else settings

    def make_gym_env(self, render_mode: str | None = None) -> gym.Env[Any, Any]:
        if self.id is None:
            raise InputError("domain=gym needs a task, as in domain.id=Taxi-v4.")
        try:
            if self.vector == "envpool":
                env: Any = self._pooled(render_mode)
            elif self._names_a_function():
                env = self._from_function(render_mode)
            elif isinstance(self.id, str):
                env = self._registered(render_mode)
            else:
                env = self.id() if callable(self.id) else self.id
            for wrapper in self.wrappers:
                env = load_function(wrapper)(env)
        except InputError:
            raise
        except (gym.error.Error, ImportError) as error:
            raise InputError(f"domain.id={self.id}: {error}") from error
        except Exception as error:
            raise boundary.task_failed("Making the task", error) from error
        if not isinstance(env, gym.Env):
            raise InputError(
                f"The task must be a Gymnasium id, one gymnasium.Env or a function that makes one, not {brief(env)}. "
                "The package shimmy converts a task for the old Gym."
            )
        boundary.check_spaces(env)
        return env

    def _names_a_function(self) -> bool:
        if not (isinstance(self.id, str) and ":" in self.id):
            return False
        source, _, name = self.id.rpartition(":")
        if source.endswith(".py"):
            return True
        module = import_from_here(source)  # which may register the id
        return hasattr(module, name) and not any(spec.name == name for spec in gym.registry.values())

    def is_registered(self) -> bool:
        return isinstance(self.id, str) and not self._names_a_function()

    def _from_function(self, render_mode: str | None) -> Any:
        make = load_function(self.id)
        options = copy.deepcopy(self.kwargs)
        if render_mode and "render_mode" in inspect.signature(make).parameters:
            options["render_mode"] = render_mode
        env = make(**options)
        if render_mode and isinstance(env, gym.Env) and env.render_mode is None:
            env.unwrapped.render_mode = render_mode
        return env

    def _registered(self, render_mode: str | None) -> gym.Env[Any, Any]:
        """A shorter limit is kept by our loops, because a wrapper such as TimeAwareObservation reads the task's own."""
        options: Any = copy.deepcopy(self.kwargs) | ({"render_mode": render_mode} if render_mode else {})
        env = gym.make(self.id, **options)
        if not self.max_steps:
            return env
        for layer in layers(env):
            if isinstance(layer, gym.wrappers.TimeLimit):
                layer._max_episode_steps = max(layer._max_episode_steps, self.max_steps)
                return env
        return gym.wrappers.TimeLimit(env, self.max_steps)

    def _pooled(self, render_mode: str | None) -> gym.Env[Any, Any]:
        if self.wrappers or not isinstance(self.id, str):
            raise InputError("domain.vector=envpool takes one of EnvPool's ids, and no wrappers.")
        env = PooledEnv(self.id, self.kwargs, render_mode)
        if env.own_limit and not env.lifts_limit and (self.max_steps or 0) > env.own_limit:
            caution(
                f"{self.id} ends by itself after {env.own_limit:,} steps. To change the task, "
                f"set +domain.kwargs.max_episode_steps={self.max_steps}."
            )
        limit = self.max_steps or env.own_limit
        return gym.wrappers.TimeLimit(env, limit) if limit else env

    def open(self, protocol: Protocol, visible: bool = False, watched: bool = False, live: bool = False) -> Task:
        return GymTask(self, visible, watched, live)


class GymTask(Task):
    """Each run trains on a new environment and tests on another, where more than one can be made.

    Where only one can, the first run uses it for both, and later runs use copies of it as it was.
    """

    def __init__(self, domain: Gym, visible: bool, watched: bool, live: bool) -> None:
        self.domain = domain
        self.render_mode = "rgb_array" if visible else None
        with seeded(0):
            self.env = env = domain.make_gym_env(self.render_mode)
        if visible and "rgb_array" not in env.metadata.get("render_modes", []):
            raise InputError(f"{domain.title()} cannot be shown: it has no render mode rgb_array.")
        name = domain.id if domain.vector == "envpool" else env.spec.id if env.spec else type(env.unwrapped).__name__
        super().__init__(name, env.observation_space, env.action_space, domain.gamma, LONGEST_CLOCK)
        self.steps_per_second = env.metadata.get("render_fps", 30)
        self.masked = not isinstance(env.unwrapped, TaxiEnv) if domain.mask is None else domain.mask
        # An expert that is not pure may be reading the user's own environment, which must then really be played.
        self.watched = watched and not domain.is_registered()
        self.live = live
        self.is_tabled = finite.follows_its_table(env) and not visible
        self.is_tabled = self.is_tabled and self.transitions is not None
        self.calls_python = not self.is_tabled
        self.masked = self.masked and self.calls_python
        if isinstance(env.unwrapped, PooledEnv):
            self.masked = self.masked and env.unwrapped.has_mask
        moments, numbers = normalisers.running_moments(env), normalisers.own_numbers(env)  # before any play
        self.is_single, self.repeats = self._try_twice()
        self.statistics = Statistics(self._statistics_among(numbers) | moments, env)
        self.max_steps = self._time_limit()
        # What cannot be copied may hold a connection or a file, which another process cannot be sent.
        self.may_be_sent = not self.is_single or (not self.watched and copy_of(env) is not None)
        if self.is_tabled and self.transitions:
            self.states = finite.visited_states(self.transitions)
        self._runs = 0
        self._pristine = None

    def _masks_taxi(self) -> bool:
        return self.masked and isinstance(self.env.unwrapped, TaxiEnv)

    def _try_twice(self) -> tuple[bool, bool]:
        """Whether only one environment can be made, and whether the same seed gives the same episodes."""
        other = None
        with contextlib.suppress(InputError), seeded(0):
            other = self.domain.make_gym_env(self.render_mode) if self.env.render_mode != "human" else None
        is_single = other is None or other.unwrapped is self.env.unwrapped
        if self.is_tabled:
            repeats = is_single or finite.same_tables(self.env, other)
        elif is_single:
            spare = copy_of(self.env.unwrapped) if self.env.render_mode != "human" else None
            same_spaces = self.env.unwrapped.action_space is self.env.action_space
            repeats = spare is None or not same_spaces or self._trial(spare, bare=True) == self._trial(spare, bare=True)
        else:
            repeats = self._trial(self.env) == self._trial(other)
        if other and not is_single:
            other.close()
        if not repeats:
            caution(
                f"{self.name} gave different episodes from the same seed, so its runs cannot be repeated. It has "
                "a random layout, a generator or a memory that reset(seed=) does not set."
            )
            self.is_tabled = False
            self.calls_python = True
        return is_single, repeats

    def _trial(self, env: Any, bare: bool = False) -> list[Any] | None:
        task = Task(self.name, env.observation_space, env.action_space, 1.0, TRIAL_STEPS) if bare else self
        task.masked = self.masked
        with contextlib.suppress(*[InputError] * bare):
            return trial(task, env)
        return None

    def _spare(self) -> Any:
        """An environment to try things on."""
        return (self.is_single and copy_of(self.env)) or self.env

    def _statistics_among(self, numbers: dict[str, Array]) -> dict[str, Array]:
        """What the user's own wrappers carry from one episode to the next."""
        if not numbers:
            return {}
        adapter = GymAdapter(self._spare(), self, 0, False)
        seen = []
        for steps in (1, TRIAL_STEPS // 10, 1):
            adapter.seed = 0
            with seeded(0):
                list(
                    itertools.islice(self.roll(self.at_random(), episodes=1, environment=adapter.environment()), steps)
                )
            seen.append(normalisers.own_numbers(adapter.env))
        return normalisers.remembered(numbers, *seen)

    def masks_whole_actions(self) -> bool:
        if not (self.masked and self.lists_actions):
            return False
        adapter = _apart(self, self._spare(), 0, False)
        with seeded(0):
            adapter.advance(RESET)
        mask = adapter.mask_method() if adapter.mask_method else adapter.info.get("action_mask")
        return len(boundary.flat_mask(mask)) == len(self.actions)

    def translator(self, then: Statistics) -> Callable[[Any], Any] | None:
        return normalisers.translator(self.env, self.statistics, then)

    def outline(self) -> Task:
        """All that a copy in another process needs to know."""
        task = Task(self.name, self.observation_space, self.action_space, self.gamma, self.max_steps)
        task.masked = self.masked
        task.heads = self.heads
        task.statistics = self.statistics
        return task

    def _time_limit(self) -> int:
        wanted = self.domain.max_steps
        limits = [layer._max_episode_steps for layer in layers(self.env) if isinstance(layer, gym.wrappers.TimeLimit)]
        if wanted and limits and wanted > min(limits):
            raise InputError(
                f"max_steps={wanted} is beyond the task's own TimeLimit of {min(limits)}. "
                f"Make the task with gymnasium.make(…, max_episode_steps={wanted})."
            )
        if wanted or limits:
            return wanted or min(limits)
        self.is_capped = True
        if finite.follows_its_table(self.env):
            return ENDLESS_CAP
        # One action, again and again, is what an untrained agent does in its tests.
        with seeded(0):
            environment = _apart(self, self._spare(), 0, False).environment()
            first = (
                (lambda environment: int(self.legal_actions(environment)[0]))
                if self.lists_actions
                else self.at_random()
            )
            moments = self.roll(first, episodes=1, environment=environment)
            steps = max(moment.step for moment in moments)
        return ENDLESS_CAP if steps == LONGEST_CLOCK else max(LEAST_CAP, 2 * steps)

    @functools.cached_property
    def transitions(self) -> Transitions | None:
        if finite.follows_its_table(self.env):
            return None if self._masks_taxi() or self.watched or self.live else finite.read_table(self.env)
        if (
            self.watched
            or self.live
            or not finite.declares_a_table(self.env)
            or not (table := finite.read_table(self.env))
        ):
            return None
        return table if finite.agrees_with_play(table, self) else None

    def make_environment(self, seed: int) -> Environment:
        if self.is_tabled and self.transitions:
            return finite.make_finite(self.transitions, seed)
        if self.is_single or not self.repeats:
            return _apart(self, self.env, seed, owned=False).environment()
        return _apart(self, self.domain.make_gym_env(self.render_mode), seed, owned=True).environment()

    def make_environments(self, seed: int, more_follow: bool) -> tuple[Environment, Environment]:
        if self.is_tabled:
            environment = self.make_environment(seed)
            return environment, environment if self.is_single else self.make_environment(TEST_SEEDS + seed)
        (env,), test_env = self.make_gym_envs(seed, 1, more_follow)
        adapters = [GymAdapter(env, self, seed, not self.is_single)]
        adapters += [GymAdapter(test_env, self, TEST_SEEDS + seed, True)] if test_env else []
        for adapter in adapters:
            adapter.watch_for_changes()
        environments = [adapter.environment() for adapter in adapters]
        if adapters[0].link and not test_env:
            environments.append(adapters[0].environment_for_tests())
        return environments[0], environments[-1]

    def make_gym_envs(self, seed: int, count: int, more_follow: bool) -> tuple[list[Any], Any]:
        """A run's environments for training, which may be fewer than `count`; and one for tests, or None."""
        envs, test_env = self._make_gym_envs(seed, count, more_follow)
        self.statistics.begin(envs)
        return envs, test_env

    def _make_gym_envs(self, seed: int, count: int, more_follow: bool) -> tuple[list[Any], Any]:
        if self.is_single:
            env = self._single_for_run(more_follow)
            if count > 1 and self._copies_faithfully(env):
                return [env, *(copy_of(env) for _ in range(count - 1))], copy_of(env)
            if count > 1:
                caution(f"{self.name} cannot be copied, so one copy trains. For more, pass a function that makes one.")
            return [env], None
        # Those for training are made last, in case the user's factory keeps the latest for an expert to read.
        with seeded(seed):
            test_env = self.domain.make_gym_env() if self.repeats or count > 1 else None
        with seeded(seed):
            envs = [self.domain.make_gym_env(self.render_mode) for _ in range(count)]
        return envs, test_env

    def _copies_faithfully(self, env: Any) -> bool:
        spare = None if self.watched else copy_of(env)
        return spare is not None and self._trial(spare) == self._trial(env)

    def _single_for_run(self, more_follow: bool) -> Any:
        self._runs += 1
        if self._runs == 1:
            self._pristine = copy_of(self.env) if more_follow and not self.watched else None
            return self.env
        if self._runs == 2 and not (self._pristine and self._copies_faithfully(self.env)):
            self._pristine = None
            caution(f"The runs share one {self.name}, and whatever it remembers. Pass a function that makes one.")
        return copy_of(self._pristine) if self._pristine else self.env

    def context(self, environment: Any) -> Context:
        return environment.advance.owner if isinstance(environment, GymEnvironment) else super().context(environment)

    def picture(self, environment: Any, progress: float) -> Array:
        return environment.advance.owner.picture()

    def close(self) -> None:
        if self.env.unwrapped is not getattr(self.domain.id, "unwrapped", None):
            self.env.close()


def trial(task: Task, env: Any) -> list[Any]:
    """What a short stretch of random play shows."""
    with seeded(0):
        moments = task.roll(task.at_random(), environment=_apart(task, env, 0, False).environment())
        return [
            (zlib.crc32(m.environment.observation.tobytes()), m.score) for m in itertools.islice(moments, TRIAL_STEPS)
        ]


def _apart(task: Task, env: Any, seed: int, owned: bool) -> GymAdapter:
    adapter = GymAdapter(env, task, seed, owned)
    adapter.link = task.statistics.link_apart(env)
    return adapter
