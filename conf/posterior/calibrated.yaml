_target_: bayes_shaping.posteriors.calibrated.Calibrated
name: calibrated
spread: 1.2  # the potential varies this many times as much as returns do,
step: 2.0  # unless it would then change by more than this many typical rewards a step
height: null  # of the potential on a sparse task, as a share of the best return; null: 1 for policy gradients, else 0.1
trial_episodes: 10  # for how long advice is tried before any outcome has tested it; 0: never. Not for ppo.
least: null  # the correlation that an expert must pass; null: 0.03 for policy gradients, else 0.15
memory: 0.97  # of the evidence, for each episode or block of steps. Not for ppo.
tilt: 1.0  # for policy gradients: the advice's advantages, as a share of the task's; null: shape exactly instead
horizon: 0.85  # the discount of the advice's advantages
