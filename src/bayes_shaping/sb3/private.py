"""Every private name of Stable-Baselines3 that this package uses, where no public one serves.

pyproject.toml pins the versions that are known to have them, and tests/test_private_names.py fails if one moves.
"""

from typing import Any

# Methods that are replaced on one object, for a while.
STORE_TRANSITION = "_store_transition"  # of an off-policy model
UPDATE_PROGRESS = "_update_current_progress_remaining"
RELABEL = "_get_virtual_samples"  # of HER's buffer

# What a checkpoint keeps beside the parameters. The last is DQN's.
PROGRESS, UPDATES = "_current_progress_remaining", "_n_updates"
COUNTERS = PROGRESS, UPDATES, "_episode_num", "_n_calls"


def last_observations(model: Any) -> Any:
    return model._last_obs


def last_stored_observations(model: Any) -> Any:
    """As the replay buffer holds them."""
    return model._last_original_obs if model.get_vec_normalize_env() else model._last_obs


def episode_starts(model: Any) -> Any:
    """A flag for each copy. The model makes a new array whenever it resets the copies."""
    return model._last_episode_starts


def variable_names(model: Any) -> list[str]:
    """Of its tensors that lie in no module, such as SAC's entropy coefficient."""
    return model._get_torch_save_params()[1]
