# @package _global_
experiment:
  _target_: bayes_shaping.experiments.dpba.Dpba
  name: dpba

runs: 50

hydra:
  mode: MULTIRUN
