_target_: bayes_shaping.posteriors.calibrated.Calibrated
name: calibrated
spread: 1.2  # the potential varies this many times as much as returns do,
step: 1.3  # unless it would then change by more than this many typical rewards a step
trial_episodes: 30  # how long advice is followed before any outcome has tested it
height: null  # of the potential on a sparse task, as a share of the best return; null: 1 for policy gradients, else 0.1
