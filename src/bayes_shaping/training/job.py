"""A job: one set of settings, trained from several seeds."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import gymnasium as gym
from pydantic import Field, SerializeAsAny

from bayes_shaping import limits
from bayes_shaping.compiler.cache import compiling
from bayes_shaping.domains.base import Domain
from bayes_shaping.errors import InputError
from bayes_shaping.experts.actions import ActionExpert
from bayes_shaping.experts.base import Expert
from bayes_shaping.experts.kinds import read_experts
from bayes_shaping.experts.python import wanted_extras
from bayes_shaping.learners.base import Learner
from bayes_shaping.posteriors.base import Posterior
from bayes_shaping.settings.base import Count, Settings
from bayes_shaping.settings.config import PACKAGE
from bayes_shaping.settings.digests import digest
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.settings.purity import is_pure
from bayes_shaping.settings.user_code import is_users_class, load_function
from bayes_shaping.shaping.advisers import Steering
from bayes_shaping.tasks.task import Task


class Job(Settings):
    domain: SerializeAsAny[Domain]
    learner: SerializeAsAny[Learner]
    expert: dict[str, SerializeAsAny[Expert]]
    posterior: SerializeAsAny[Posterior]
    protocol: Protocol
    steering: Steering = Field(default_factory=Steering)
    seed: Annotated[int, Field(ge=0, le=2**62)] = 0
    runs: Annotated[int, Field(ge=1, le=limits.RUNS)] = 1
    episodes: Count | None = None  # the budget is in one of these two
    steps: Annotated[int, Field(ge=1, le=10**12)] | None = None
    test_every: Count | None = None
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None
    compiled: bool = True

    def open(self, visible: bool = False) -> Task:
        with compiling(self.compiled):
            return self.domain.open(self.protocol, visible, self.has_impure_experts(), self.wants_extras())

    def has_impure_experts(self) -> bool:
        return not all(is_pure(load_function(each)) for expert in self.expert.values() for each in expert.code())

    def wants_extras(self, on_actions: bool = False) -> bool:
        """Whether any expert takes `info` or `env`; or any that advises on actions."""
        experts = [expert for expert in self.expert.values() if isinstance(expert, ActionExpert) or not on_actions]
        return any(wanted_extras(load_function(each)) for expert in experts for each in expert.code())

    def code(self) -> list[Any]:
        return [each for group in self.groups() for each in group.code()]

    def has_users_code(self) -> bool:
        makers = [*map(type, self.groups()), *self._registration()[:1]]
        if any(not isinstance(each, type) or is_users_class(each) for each in makers):
            return True
        holds_objects = self.settings() != self.settings(lambda _: "")
        return holds_objects or any(group.code() or group.files() for group in self.groups())

    def groups(self) -> list[Settings]:
        return [self.domain, self.learner, self.posterior, *self.expert.values()]

    def _registration(self) -> list[Any]:
        """What the task's id stands for, which a program can change."""
        name = getattr(self.domain, "id", None)
        if not (isinstance(name, str) and (spec := gym.registry.get(name))):
            return []
        maker: Any = spec.entry_point
        with contextlib.suppress(Exception):  # opening the task will say what is wrong
            maker = gym.envs.registration.load_env_creator(maker) if isinstance(maker, str) else maker
        return [maker, spec.kwargs, spec.max_episode_steps, spec.additional_wrappers]

    def settings(self, describe: Callable[[Any], str] | None = None) -> dict[str, Any]:
        """Everything that the results depend on, as JSON. Python objects appear by name."""
        fallback = describe or _name_of
        return self.model_dump(mode="json", exclude={"threads", "compiled"}, fallback=fallback, warnings=False)

    def fingerprint(self, digest_of: Callable[[Settings], str] = digest) -> str:
        """A hash of the settings, of the user's objects, code and files that they name, and of this package."""
        hashed = hashlib.sha256(json.dumps(self.settings()).encode() + package_digest())
        for group in self.groups():
            hashed.update(digest_of(group).encode())
            for path in group.files():
                with path.open("rb") as file:
                    hashed.update(hashlib.file_digest(file, "sha256").digest())
        hashed.update(digest(self._registration()).encode())
        return hashed.hexdigest()[:12]

    def describe(self) -> dict[str, str]:
        """Short names for the condition."""
        names = list(self.expert)
        return {
            "domain": self.domain.title(),
            "learner": self.learner.name,
            "expert": "+".join(names) or "no advice" if len(names) <= 5 else f"{len(names)} experts",
            "posterior": self.posterior.name,
            "protocol": self.protocol.name,
        }


def read_job(values: Mapping[str, Any]) -> Job:
    """From the keys of a config."""
    groups: dict[str, Any] = {"domain": Domain, "learner": Learner, "posterior": Posterior, "protocol": Protocol}
    read = {key: kind.read(values[key], key) for key, kind in groups.items()}
    read |= {
        "steering": Steering.read(values.get("steering", {}), "steering"),
        "expert": read_experts(values["expert"]),
    }
    episodes = values.get("episodes")
    steps = values.get("steps")
    if steps is not None and episodes not in (None, read["learner"].episodes):
        raise InputError("Give the budget as episodes or as steps, not both.")
    if steps is None and episodes is None:
        steps = read["learner"].usual_steps()
    return Job.read({**values, **read, "steps": steps, "episodes": episodes if steps is None else None})


def _name_of(value: Any) -> str:
    return getattr(value, "__qualname__", type(value).__qualname__)


@functools.cache
def package_digest() -> bytes:
    files = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.glob("data/**/*.json")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()
