# @package _global_
experiment:
  _target_: bayes_shaping.experiments.horizon.Horizon
  name: horizon
  gamma: 0.95
  discounts: [0.0, 0.3, 0.6, 0.8, 0.9, 0.95]
  errors: [0.0001, 0.003, 0.1]

runs: 20

hydra:
  mode: MULTIRUN
