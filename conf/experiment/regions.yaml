# @package _global_
experiment:
  _target_: bayes_shaping.experiments.regions.RegionStudy
  name: regions

runs: 60

hydra:
  mode: MULTIRUN
