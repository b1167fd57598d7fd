# `bayes-shaping compare`: all the keys of training, and a budget.
defaults:
  - config
  - _self_

runs: 192  # the most runs of each subset of the experts
minutes: 5  # no round begins that is expected to end after this, except the first; null: no limit
tolerance: 0.005  # an effect is not pursued once it is known to be under this share of the curves' range

hydra:
  mode: MULTIRUN  # which is how Hydra lends its launchers
  sweeper:
    _target_: hydra_plugins.bayes_shaping_sweeper.Comparing
  job:
    name: compare
  help:
    template: |
      Train with the advice and without it, and say whether it helps and which of it to keep.

      Usage: bayes-shaping compare [KEY=VALUE ...]

        bayes-shaping compare domain=gym domain.id=Taxi-v4 +expert.route.function=examples/taxi.py:route
        bayes-shaping compare domain=cartpole learner=dqn minutes=20 hydra/launcher=joblib

      The keys are those of `bayes-shaping train`, and a budget. docs/compare.md explains it.

        runs       the most runs of each subset of the experts
        minutes    no round begins that is expected to end after this, except the first
        tolerance  an effect is not pursued once it is known to be under this share of the curves' range

      The settings, given your choices:

      $CONFIG
      Results go to a new folder under outputs/, or to hydra.run.dir.
