# @package _global_
# All three figures, and the fidelity report.
defaults:
  - override /protocol: paper

experiment:
  _target_: bayes_shaping.experiments.paper.Figures
  name: figures
  figures: [1, 2, 3]
  runs: {q: 100, sarsa: 100, dqn: 20}

runs: ${experiment.runs.${learner.name}}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      learner: q,sarsa,dqn
