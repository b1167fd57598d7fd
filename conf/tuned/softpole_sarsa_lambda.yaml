# @package learner
episodes: 100
trace_decay: 0.9
lr: 0.05
lr_decay: 0.999
epsilon: 0.1
epsilon_decay: 1.0
tilings: 10
bins: 10
groups: [[2, 3]]
bounds: [[-4, 4], [-4, 4], [-0.7854, 0.7854], [-4, 4]]
