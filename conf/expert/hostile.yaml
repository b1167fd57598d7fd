# A script, not a person.
hostile:
  _target_: bayes_shaping.experiments.teachers.Teacher
  scale: 1.0
  offset: 0.0
  presses_per_second: 1.5
  errors: 0.95  # the share of presses that say the opposite of its judgement
  reaction: [0.2, 0.8]  # seconds
  seconds: 300  # of coaching
