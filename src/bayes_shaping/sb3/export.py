"""A model's policy as the arrays of a saved agent. experts/sb3_policies.py reads them."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecFrameStack

from bayes_shaping.arrays import Array
from bayes_shaping.experts.sb3_policies import PARAMETER, RECIPE, as_json, leaves, space_as_json
from bayes_shaping.persistence.state import as_array
from bayes_shaping.sb3.wrappers import VecWrappers
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.vector import CopyShaper
from bayes_shaping.tasks.task import Task

MOST_STATES, MOST_NUMBERS = 2048, 2**18


class Visited:
    """Recent states and their features, from which a saved agent adds the potential back to its values."""

    def __init__(self, shaper: Shaper) -> None:
        size = shaper.task.coordinates.size
        rows = min(max(MOST_NUMBERS // size, 1), MOST_STATES)
        self.posterior_state = shaper.posterior_state
        self.count = np.zeros(1, int)
        self.states = np.zeros((rows, size))
        self.features = np.zeros((rows, len(self.posterior_state.coefficients)))

    def note(self, copies: list[CopyShaper]) -> None:
        count = self.count.item()
        each = copies[count % len(copies)]
        row = count % len(self.states)
        self.states[row] = each.vector
        self.features[row] = each.stream.before
        self.count[0] = count + 1

    def export(self) -> dict[str, Array]:
        rows = slice(max(self.count.item(), 1))
        states = np.nan_to_num(self.states[rows].astype(np.float32))
        return {"states": states, "potential": self.features[rows] @ self.posterior_state.coefficients}


def export(model: Any, task: Task, layers: VecWrappers, visited: Visited) -> dict[str, Array]:
    parameters = {name: tensor.numpy(force=True) for name, tensor in model.policy.state_dict().items()}
    try:
        arrays = {RECIPE: as_array(_recipe(model, task, layers)), **_normalisation(task, layers), **visited.export()}
    except LookupError:  # only the user's own code can rebuild it
        return {f"module_{name}": array.copy() for name, array in parameters.items()}
    arrays |= {PARAMETER + name: array.copy() for name, array in parameters.items()}
    arrays["reward_scale"] = np.array(layers.reward_scale())
    space = task.action_coordinates
    if isinstance(task.action_space, spaces.Box):  # the policy's outputs are already in the task's units
        arrays |= {"action_centre": np.zeros(space.size), "action_scale": np.ones(space.size)}
    elif hasattr(model.policy, "action_net"):
        arrays["choices"] = (space.high - space.low + 1).astype(int)
    return arrays


def _recipe(model: Any, task: Task, layers: VecWrappers) -> dict[str, Any]:
    if any(isinstance(each, VecFrameStack) for each in layers.wrappers):
        raise LookupError("one observation is not enough to act on")
    options = {key: value for key, value in model.policy_kwargs.items() if not key.startswith("optimizer_")}
    return {
        "policy": as_json(type(model.policy)),
        "options": as_json(options | ({"use_sde": True} if model.use_sde else {})),
        "observation_space": space_as_json(model.observation_space),
        "action_space": space_as_json(model.action_space),
        "shapes": [list(leaf.shape) for _, leaf in leaves(task.observation_space)],
    }


def _normalisation(task: Task, layers: VecWrappers) -> dict[str, Array]:
    """VecNormalize's, for each coordinate."""
    normalisers = [each for each in layers.normalisers if each.norm_obs]
    pieces = []
    for key, leaf in leaves(task.observation_space):
        centre = np.zeros(leaf.shape)
        spread = np.ones(leaf.shape)
        limit = float(np.finfo(float).max)
        for each in normalisers:
            moments: Any = each.obs_rms.get(key) if isinstance(each.obs_rms, dict) else each.obs_rms
            if moments is None:
                continue
            if len(normalisers) > 1 or moments.mean.shape != leaf.shape:
                raise LookupError("it is normalised twice, or after it is rearranged")
            centre = moments.mean
            spread = np.sqrt(moments.var + each.epsilon)
            limit = each.clip_obs
        pieces.append(np.reshape([centre, spread, np.full(leaf.shape, limit)], (3, -1)))
    return {"normalisation": np.concatenate(pieces, axis=1)}
