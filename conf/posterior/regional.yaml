_target_: bayes_shaping.posteriors.regional.Regional
name: regional
spread: 1.2  # the potential varies this many times as much as returns do,
step: 1.3  # unless it would then change by more than this many typical rewards a step
trial_episodes: 30  # how long advice is followed before any outcome has tested it
height: null  # of the potential on a sparse task, as a share of the best return; null: 1 for policy gradients, else 0.1
stripes: 8  # along each dimension; a boundary lies between two of them
dimensions: null  # those along which a boundary may lie; null: all
bounds: null  # a [low, high] pair or null for every dimension
gain: 0.15  # the share of the returns' variance that a boundary must explain
