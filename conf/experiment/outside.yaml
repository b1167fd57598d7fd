# @package _global_
experiment:
  _target_: bayes_shaping.experiments.outside.study.Outside
  name: outside
  tasks: null  # null: all, or a list such as [Maze,Reacher]
  advice: null  # null: all, or some of none, mixed, wrong-only

hydra:
  mode: MULTIRUN
