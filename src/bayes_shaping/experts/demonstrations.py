"""Demonstrations as an expert: by similarity, by a decision tree, or by inverse RL."""

import math
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.links import call, links
from bayes_shaping.compiler.parts import part
from bayes_shaping.experts.actions import ActionAdvice, ActionExpert, AnyAction, RatingFunction
from bayes_shaping.experts.base import Potential, Problem
from bayes_shaping.experts.datasets import Steps, dataset_files, read_steps
from bayes_shaping.experts.inverse import infer_reward
from bayes_shaping.networks.neighbours import Neighbours, make_neighbours
from bayes_shaping.settings.base import Count, Positive
from bayes_shaping.tasks.task import ENORMOUS, Task

FARTHEST = 25.0  # squared widths; beyond it similarity is under 4e-6, and counts as 0


@part
class Similarity(RatingFunction):
    """The largest exp(−d² / 2w²) over the states in which the action was shown (Brys and others 2015)."""

    trees: Array  # links, to the Neighbours of each action that was shown
    tree_of: Array  # −1 for an action that never was
    factors: Array  # to units of the width
    query: Array

    def rate(self, observation: Array, action: int) -> float:
        if self.tree_of[action] < 0:
            return 0.0
        for axis in range(len(self.query)):
            self.query[axis] = observation[axis] * self.factors[axis]
        distance = call(self.trees[self.tree_of[action]], "distance", self.query, FARTHEST)
        return math.exp(-0.5 * distance) if distance < FARTHEST else 0.0


def similarity(steps: Steps, task: Task, width: float) -> Similarity:
    low, high = task.bounds()
    # Neighbouring numbers of a Discrete space need not be alike, so they are a whole range apart.
    spans = 1.0 if isinstance(task.observation_space, gym.spaces.Discrete) else np.where(high > low, high - low, 1)
    factors = np.ones(len(low)) / (spans * width)
    shown = np.unique(steps.actions)
    trees = [make_neighbours(steps.observations[steps.actions == action] * factors) for action in shown]
    tree_of = np.full(len(task.actions), -1)
    tree_of[shown] = range(len(shown))
    return Similarity(links(trees, distance=(factors, FARTHEST)), tree_of, factors, np.zeros(len(low)))


@part
class Tree(RatingFunction):
    children: Array
    axes: Array
    thresholds: Array
    actions: Array  # at each node

    def leaf(self, observation: Array) -> int:
        node = 0
        while self.axes[node] >= 0:
            node = self.children[node, int(np.float32(observation[self.axes[node]]) > self.thresholds[node])]
        return node


def _splits(tree: Any) -> tuple[Array, Array, Array]:
    return np.column_stack([tree.children_left, tree.children_right]), tree.feature.copy(), tree.threshold.copy()


@part
class DecisionTree(Tree):
    """HAT: 1 for the action that a tree fitted to the demonstrations would take (Taylor and others 2011)."""

    def rate(self, observation: Array, action: int) -> float:
        return 1.0 if self.actions[self.leaf(observation)] == action else 0.0


def decision_tree(steps: Steps, task: Task) -> DecisionTree:
    from sklearn.tree import DecisionTreeClassifier

    # Leaves of two average out a slip and still keep rare actions, but would blur a Discrete space's states.
    leaf = 1 if isinstance(task.observation_space, gym.spaces.Discrete) else 2
    model = DecisionTreeClassifier(min_samples_leaf=leaf, random_state=0).fit(steps.observations, steps.actions)
    return DecisionTree(*_splits(model.tree_), model.classes_[model.tree_.value[:, 0].argmax(1)])


@part
class JointSimilarity(RatingFunction):
    """For actions that are not listed: the same, over the demonstrated pairs of a state and an action."""

    pairs: Neighbours
    factors: Array
    query: Array
    candidates: Array

    def rate(self, observation: Array, action: int) -> float:
        copy(observation, self.query)
        copy(self.candidates[action], self.query[len(observation) :])
        for axis in range(len(self.query)):
            self.query[axis] *= self.factors[axis]
        return math.exp(-0.5 * self.pairs.distance(self.query, np.inf))

    def among(self, candidates: Array) -> "JointSimilarity":
        return JointSimilarity(self.pairs, self.factors, self.query.copy(), candidates)


def _action_spans(steps: Steps, task: Task) -> Array:
    declared = task.action_coordinates.high - task.action_coordinates.low
    spans = np.where(declared < ENORMOUS, declared, np.ptp(steps.actions, axis=0))
    return np.where(spans > 0, spans, 1.0)


def joint_similarity(steps: Steps, task: Task, width: float) -> JointSimilarity:
    low, high = task.bounds()
    factors = 1 / (width * np.append(np.where(high > low, high - low, 1), _action_spans(steps, task)))
    pairs = make_neighbours(np.hstack([steps.observations, steps.actions]) * factors)
    return JointSimilarity(pairs, factors, np.zeros(len(factors)), np.zeros((0, 0)))


@part
class RegressionTree(Tree):
    """HAT for actions that are not listed: minus the squared distance from the tree's action."""

    spans: Array
    candidates: Array

    def rate(self, observation: Array, action: int) -> float:
        shown = self.actions[self.leaf(observation)]
        total = 0.0
        for axis in range(len(shown)):
            total -= ((self.candidates[action, axis] - shown[axis]) / self.spans[axis]) ** 2
        return total

    def among(self, candidates: Array) -> "RegressionTree":
        return RegressionTree(self.children, self.axes, self.thresholds, self.actions, self.spans, candidates)


def regression_tree(steps: Steps, task: Task) -> RegressionTree:
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(min_samples_leaf=5, random_state=0).fit(steps.observations, steps.actions).tree_
    return RegressionTree(*_splits(tree), tree.value[:, :, 0].copy(), _action_spans(steps, task), np.zeros((0, 0)))


class Demonstrations(ActionExpert):
    demonstrations: Any  # a file, a Minari id, a DataFrame or arrays
    method: Literal["similarity", "hat", "sis", "dis"] = "similarity"
    width: Positive = 0.2
    steps: Count | None = None  # use only the first so many

    def build(self, problem: Problem) -> ActionAdvice | Potential:
        task = problem.task
        steps = read_steps(self.demonstrations, task).first(self.steps)
        if not task.lists_actions and self.method in ("hat", "similarity"):
            rating_function: Any = (
                regression_tree(steps, task) if self.method == "hat" else joint_similarity(steps, task, self.width)
            )
            return self.advise(lambda context, candidates, rng: rating_function.among(candidates), "steer")
        if self.method == "hat":
            return self.advise(decision_tree(steps, task), "steer")
        if self.method == "similarity":
            shared: Any = similarity(steps, task, self.width)
            return self.advise(lambda context, candidates, rng: shared._replace(query=shared.query.copy()), "steer")
        reward = infer_reward(steps, task)
        return reward if self.method == "sis" else self.advise(AnyAction(reward), "pies")

    def data_files(self) -> list[Path]:
        return dataset_files(self.demonstrations) if isinstance(self.demonstrations, str | Path) else []
