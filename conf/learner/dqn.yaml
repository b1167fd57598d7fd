_target_: bayes_shaping.learners.dqn.Dqn
name: dqn
episodes: 400
gamma: null  # null: the domain's. A lower one shortens the horizon; shaping keeps the domain's
gamma_rises: false  # true: a lower gamma rises to the domain's by half-way
epsilon: 1.0  # exploration in episode t is max(epsilon_min, epsilon * epsilon_decay^t)
epsilon_min: 0.05
epsilon_decay: 0.975  # null: reach epsilon_min half-way through
ties: random  # between equally good actions in training: random or first
hidden: [64, 64]
leak: 0.0  # the slope of the leaky ReLU
lr: 0.002  # the step size in episode t is max(lr_min, lr * lr_decay^t)
lr_min: 0.0001
lr_decay: null  # null: reach lr_min at the end
l2: 0.0  # on weights, not biases
clip: 1000.0  # the largest gradient norm; 0: no clipping
batch: 64
epochs: 1  # gradient steps on each batch
memory: 100000
warm_up: 500  # steps before the first batch, unless a quarter of the episodes pass first
train_every: 1  # steps between batches; 0: none during an episode
batches_after_episode: 0
target_every: 50  # batches between copies to the target network; 0: no target network
double: true  # double Q-learning targets
rescale: true  # standardise continuous inputs, by what random play shows
backend: auto  # auto: the fused kernel, unless device or network needs torch; or torch
device: cpu
network: null  # nets.py:make, where make(inputs, actions) returns a torch module
