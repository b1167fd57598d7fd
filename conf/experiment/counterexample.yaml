# @package _global_
experiment:
  _target_: bayes_shaping.experiments.dpba.Counterexample
  name: counterexample

runs: 50

hydra:
  mode: MULTIRUN
