# @package learner
episodes: 200
hidden: [12, 12]
lr: 0.0005
l2: 1.0e-6
batch: 32
train_every: 0
batches_after_episode: 100
epsilon_min: 0.01
epsilon_decay: 0.98
lr_decay: 1.0
ties: first
clip: 0.0
memory: 10000
warm_up: 0
target_every: 0
double: false
rescale: false
