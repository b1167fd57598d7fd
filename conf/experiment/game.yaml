# @package _global_
experiment:
  _target_: bayes_shaping.experiments.sources.GameStudy
  name: game

runs: 60

hydra:
  mode: MULTIRUN
