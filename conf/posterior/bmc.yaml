_target_: bayes_shaping.posteriors.bmc.Bmc
name: bmc
prior: 1.0  # one number, a list, or numbers by name
