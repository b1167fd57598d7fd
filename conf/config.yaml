# Later entries can choose for earlier ones: a domain picks its experts, and an experiment anything.
defaults:
  - _self_
  - expert: []
  - posterior: bmc
  - protocol: safe
  - learner: q
  - logger: wandb
  - domain: gridworld
  - optional tuned: ${domain}_${learner}
  - experiment: null
  - override hydra/sweeper: resumable
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

expert: {}
seed: 0  # runs use seed, seed + 1, ...
runs: 1
episodes: ${learner.episodes}
steps: null  # a budget in training steps, in place of episodes
test_every: null  # training episodes between tests; null: 1, or for ppo and sb3 ten times the longest episode apart
steering:  # how advice about actions biases the actions of training
  strength: 1.5  # in typical differences between a state's Q values; null: the advice's own units
  share: 0.3  # of the steps that are steered, at first; null: all of them, ever more weakly
  episodes: null  # until its influence is gone; null: half of them
threads: null  # null: this job's share of the cores
compiled: true  # false runs the same loop as plain Python, for a debugger

hydra:
  output_subdir: null  # Hydra would write over an earlier job's files; summary.json holds the settings
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: ${hydra.run.dir}
    subdir: ${hydra.job.name}  # the sweeper names each job after its settings
  job:
    name: train
  help:
    template: |
      Train an agent with advice, and learn how far to trust each expert.

      Usage: python train.py [-m] [KEY=VALUE ...]

        python train.py domain=cartpole learner=dqn
        python train.py 'expert=[opt,good]' expert.good.scale=2 runs=100
        python train.py domain=gym domain.id=Taxi-v4 +expert.near.function=hints.py:near
        python train.py -m learner=q,sarsa expert=opt,good     (a sweep, with a comparison plot)
        python train.py -m experiment=figure1

      Choose from each group with GROUP=NAME (tuned is chosen for you):

      $APP_CONFIG_GROUPS
      The settings, given your choices. docs/settings.md explains each one.

      $CONFIG
      Results go to a new folder under outputs/, or to hydra.run.dir or hydra.sweep.dir.
