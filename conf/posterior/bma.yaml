_target_: bayes_shaping.posteriors.bma.Bma
name: bma
prior: 1.0  # one number, a list, or numbers by name
