"""Notices when something else, such as an evaluation, resets the copies that a model trains on."""

from typing import Any

from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv


class CountedReset:
    """Stands in for one object's `reset`. It stays after `learn`, since the next call may go on with its episodes.

    Unlike a closure, it can be copied and pickled with its owner.
    """

    def __init__(self, reset: Any) -> None:
        self.__wrapped__ = reset
        self.calls = 0

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self.calls += 1
        return self.__wrapped__(*arguments, **options)


def count_resets(base: VecEnv) -> list[CountedReset]:
    """For each copy. One in this process may also be reached through another VecEnv, so it counts for itself."""
    owners: list[Any] = (
        [env.unwrapped for env in base.envs] if isinstance(base, DummyVecEnv) else [base] * base.num_envs
    )
    for owner in owners:
        if not isinstance(owner.reset, CountedReset):
            owner.reset = CountedReset(owner.reset)
    return [owner.reset for owner in owners]
