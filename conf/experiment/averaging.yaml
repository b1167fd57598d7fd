# @package _global_
defaults:
  - override /protocol: paper

experiment:
  _target_: bayes_shaping.experiments.diagnosis.Averaging
  name: averaging

runs: 100

hydra:
  mode: MULTIRUN
