# @package learner
episodes: 300
lr: 0.5
lr_min: 0.01
lr_decay: 0.99
epsilon_min: 0.01
epsilon_decay: 0.98
lr_endings: null
ties: first
bins: [3, 3, 6, 3]
bounds: [[-4.8, 4.8], [-0.5, 0.5], [-0.41887903, 0.41887903], [-0.87266463, 0.87266463]]
