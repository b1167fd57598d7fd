_target_: hydra_plugins.bayes_shaping_sweeper.Resumable
max_batch_size: null
params: null
