# @package _global_
experiment:
  _target_: bayes_shaping.experiments.dpba.DpbaStudy
  name: dpba

runs: 50

hydra:
  mode: MULTIRUN
