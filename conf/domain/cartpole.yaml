defaults:
  - _self_
  - override /expert@_global_.expert: [net, guess, zero, rand, neg]

_target_: bayes_shaping.domains.cartpole.CartPole
name: cartpole
gamma: 0.95
max_steps: 500
score: test_steps  # what curves show
stop_after: 5  # end a run after this many test episodes in a row reach the time limit; 0: never
