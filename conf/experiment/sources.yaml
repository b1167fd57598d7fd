# @package _global_
experiment:
  _target_: bayes_shaping.experiments.sources.Sources
  name: sources

runs: 60

hydra:
  mode: MULTIRUN
