defaults:
  - _self_
  - override /posterior@_global_.posterior: calibrated

_target_: bayes_shaping.experiments.softpole.SoftPole
name: softpole
gamma: 0.99
max_steps: 10000
score: test_steps
