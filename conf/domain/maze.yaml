# An open room that pays only in its far corner (Harutyunyan, Devlin, Vrancx and Nowé 2015).
defaults:
  - _self_
  - override /posterior@_global_.posterior: calibrated

_target_: bayes_shaping.domains.maze.Maze
name: maze
gamma: 0.99
max_steps: 400
score: test_steps
size: 20
start: [0, 0]  # row and column, from the top left
goal: [19, 19]
walls: []  # [top, left, bottom, right] of each solid block
fences: []  # [row, column, action] of each barred move; actions are left, up, right, down
step_reward: 0.0
goal_reward: 1.0
