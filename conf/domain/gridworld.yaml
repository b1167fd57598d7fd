defaults:
  - _self_
  - override /expert@_global_.expert: [opt, good, zero, rand, neg]

_target_: bayes_shaping.domains.gridworld.Gridworld
name: gridworld
gamma: 1.0
max_steps: 200
score: test_steps  # what curves show
size: 5
start: [4, 0]  # row and column, from the top left
flags: [[3, 4], [1, 1], [3, 0], [4, 4], [0, 4]]  # in the order in which they must be collected
