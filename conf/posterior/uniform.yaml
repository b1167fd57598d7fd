_target_: bayes_shaping.posteriors.uniform.Uniform
name: uniform
prior: 1.0  # one number, a list, or numbers by name
