# @package learner
episodes: 400
lr: 0.36
lr_decay: 1.0
epsilon_min: 0.0
epsilon_decay: 0.98
lr_endings: null
ties: first
