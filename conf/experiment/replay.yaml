# @package _global_
defaults:
  - override /protocol: paper
  - override /learner: dqn

experiment:
  _target_: bayes_shaping.experiments.diagnosis.ReplayStudy
  name: replay

runs: 40

hydra:
  mode: MULTIRUN
