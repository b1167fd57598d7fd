# @package _global_
experiment:
  _target_: bayes_shaping.experiments.sources.DemonstrationStudy
  name: demonstrations

runs: 30

hydra:
  mode: MULTIRUN
