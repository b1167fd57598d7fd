# @package learner
episodes: 1000
trace_decay: 0.9
lr: 0.01
lr_decay: 1.0
epsilon: 0.05
epsilon_decay: 1.0
groups:  # 7,128 features for each action
  - [0, 1, 2, 3, 4, 21, 22, 23, 24]  # flags, motion and the cells ahead
  - [1, 3, 5, 6, 7, 8, 9, 10, 11, 12]  # enemies near
  - [1, 3, 13, 14, 15, 16, 17, 18, 19, 20]  # enemies at middle range
  - [1, 3, 25, 26]  # the nearest enemy
