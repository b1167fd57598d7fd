# @package _global_
defaults:
  - figures

experiment:
  _target_: bayes_shaping.experiments.paper.Figures
  name: figure1
  figures: [1]
