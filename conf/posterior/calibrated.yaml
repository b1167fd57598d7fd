_target_: bayes_shaping.posteriors.calibrated.Calibrated
name: calibrated
spread: 1.2  # the potential varies this many times as much as returns do,
step: 1.3  # unless it would then change by more than this many typical rewards a step
trial_episodes: 30  # how long advice is followed before any outcome has tested it
