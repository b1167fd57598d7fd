# @package learner
episodes: 125
hidden: [25, 25]
leak: 0.3
lr: 0.001
batch: 16
epochs: 5
epsilon: 0.08
epsilon_decay: 1.0
lr_decay: 1.0
ties: first
clip: 0.0
memory: 10000
warm_up: 0
target_every: 0
double: false
rescale: false
