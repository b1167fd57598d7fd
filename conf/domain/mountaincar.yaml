defaults:
  - _self_
  - override /posterior@_global_.posterior: calibrated

_target_: bayes_shaping.domains.mountaincar.MountainCar
name: mountaincar
gamma: 0.99
max_steps: 200
score: test_steps
