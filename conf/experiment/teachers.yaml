# @package _global_
defaults:
  - override /domain: platformer

experiment:
  _target_: bayes_shaping.experiments.sources.Teachers
  name: teachers

runs: 200

hydra:
  mode: MULTIRUN
