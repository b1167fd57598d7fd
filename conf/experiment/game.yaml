# @package _global_
experiment:
  _target_: bayes_shaping.experiments.sources.Game
  name: game

runs: 60

hydra:
  mode: MULTIRUN
