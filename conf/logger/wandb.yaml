_target_: bayes_shaping.results.tracking.Wandb
name: wandb
project: ${oc.env:WANDB_PROJECT,bayes-shaping}
entity: null
mode: auto  # auto: online if you are logged in and WANDB_MODE allows it; or online, or offline
