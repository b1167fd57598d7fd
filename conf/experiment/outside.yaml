# @package _global_
experiment:
  _target_: bayes_shaping.experiments.outside.study.Outside
  name: outside
  tasks: null  # null: all, or a list such as [Maze,Reacher]
  advice: null  # null: all, or some of none, mixed, wrong-only, stock reward, and the rivals, such as bandit
  search: false  # true: search the rivals' settings instead, on seeds of their own
  earlier: null  # the outside.npz of an earlier run, which fills in the conditions that this one leaves out

hydra:
  mode: MULTIRUN
