defaults:
  - _self_
  - override /posterior@_global_.posterior: calibrated
  - override /learner@_global_.learner: q_lambda

_target_: bayes_shaping.domains.platformer.domain.Platformer
name: platformer
gamma: 0.97
max_steps: 600  # 40 seconds
length: 80  # of a level, in cells
