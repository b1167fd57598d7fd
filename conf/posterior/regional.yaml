_target_: bayes_shaping.posteriors.regional.Regional
name: regional
spread: 1.2  # the potential varies this many times as much as returns do,
step: 2.0  # unless it would then change by more than this many typical rewards a step
height: null  # of the potential on a sparse task, as a share of the best return; null: 1 for policy gradients, else 0.1
trial_episodes: 10  # for how long advice is tried before any outcome has tested it; 0: never
least: null  # the correlation that an expert must pass; null: 0.15 with returns, or 0.03 with advantages
memory: 0.97  # of the evidence, for each episode or block of steps
stripes: 8  # along each dimension; a boundary lies between two of them
dimensions: null  # those along which a boundary may lie; null: all
bounds: null  # a [low, high] pair or null for every dimension
gain: 0.15  # the share of the returns' variance that a boundary must explain
