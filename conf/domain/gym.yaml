defaults:
  - _self_
  - override /posterior@_global_.posterior: calibrated

_target_: bayes_shaping.domains.gym.Gym
name: gym
id: null  # any Gymnasium id, module:Id-v0, or file.py:function
kwargs: {}  # for gymnasium.make, as in +domain.kwargs.is_slippery=false
gamma: 0.99
max_steps: null  # null: the task's own limit or end
mask: null  # obey the task's action mask; null: yes, but for Taxi, whose mask marks only useless moves
wrappers: []  # each as module:Name or file.py:Name, applied in order
vector: sync  # how many copies are stepped: sync, async or envpool
