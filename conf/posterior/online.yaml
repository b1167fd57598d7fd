_target_: bayes_shaping.posteriors.online.Online
name: online
prior: 1.0  # one number, a list, or numbers by name
steps: 50  # n, of the n-step returns
