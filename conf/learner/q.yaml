_target_: bayes_shaping.learners.tabular.Tabular
name: q
on_policy: false
episodes: 10000
gamma: null  # null: the domain's. A lower one shortens the horizon; shaping keeps the domain's
gamma_rises: false  # true: a lower gamma rises to the domain's by half-way
epsilon: 1.0  # exploration in episode t is max(epsilon_min, epsilon * epsilon_decay^t)
epsilon_min: 0.02
epsilon_decay: null  # null: reach epsilon_min half-way through
ties: random  # between equally good actions in training: random or first
lr: 0.5  # the step size in episode t is max(lr_min, lr * lr_decay^t)
lr_min: 0.02
lr_decay: null  # null: reach lr_min at the end
lr_endings: 3  # once an action has ended this many episodes, its step size falls as 1 / that count; null: never
bins: 12  # for each continuous dimension; or a list, with a count for every dimension
bounds: null  # a [low, high] pair or null for every dimension
tilings: 1  # above 1, a tile coding
groups: null  # lists of dimensions, each with grids of its own; null: all dimensions together
