_target_: bayes_shaping.experiments.baselines.fading.Fading
name: fading
prior: 1.0  # one number, a list, or numbers by name
episodes: 100  # until the mix has faded to nothing
