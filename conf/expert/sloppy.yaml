# A script, not a person.
sloppy:
  _target_: bayes_shaping.experiments.teachers.Teacher
  scale: 1.0
  offset: 0.0
  presses_per_second: 0.8
  errors: 0.25  # the share of presses that say the opposite of its judgement
  reaction: [0.2, 1.2]  # seconds
  seconds: 300  # of coaching
