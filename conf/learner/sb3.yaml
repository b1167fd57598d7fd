_target_: bayes_shaping.sb3.learner.Sb3
name: sb3
episodes: null
default_steps: 100000  # the budget, unless steps or episodes is given
gamma: null  # null: the domain's. A lower one shortens the horizon; shaping keeps the domain's
algorithm: PPO  # one of Stable-Baselines3's or sb3-contrib's, such as SAC, TD3 or MaskablePPO; or module:Class
policy: null  # null: MlpPolicy, CnnPolicy or MultiInputPolicy, by the observations; or module:Class
copies: 1  # of the task
normalise: false  # observations and rewards, by VecNormalize
kwargs: {}  # for the algorithm, as in +learner.kwargs.learning_rate=0.001
