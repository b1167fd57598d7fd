_target_: bayes_shaping.learners.ppo.Ppo
name: ppo
episodes: null
default_steps: 500000  # the budget, unless steps or episodes is given
gamma: null  # null: the domain's. A lower one shortens the horizon; shaping keeps the domain's
gamma_rises: false  # true: a lower gamma rises to the domain's by half-way
copies: 32  # of the task
rollout: 64  # steps of each copy between updates
batch: 256
epochs: 4  # passes over each rollout
hidden: [64, 64]  # tanh units, in the actor and in the critic; images get a convolutional network
lr: 0.001  # the step size falls in a line to lr_min, as the budget is spent
lr_min: 0.0001
trace_decay: 0.95  # GAE's lambda
clip_range: 0.2  # of the ratio of new to old probabilities
entropy: null  # the weight of its bonus; null: 0.01 for finite actions, and 0 for continuous ones
clip: 0.5  # the largest gradient norm; 0: no clipping
normalise_observations: true  # by their running mean and spread
normalise_rewards: true  # by the spread of returns so far
backend: auto  # auto: the fused kernel, unless images, device or network need torch; or torch
device: cpu
network: null  # nets.py:make, where make(inputs, outputs) returns a torch module; it makes both networks
