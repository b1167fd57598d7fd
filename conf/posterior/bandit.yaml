_target_: bayes_shaping.experiments.baselines.bandit.Bandit
name: bandit
exploration: 0.5  # the bonus, as a share of the range of returns
memory: 1.0  # each episode, older returns are discounted by this
