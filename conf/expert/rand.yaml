rand:
  _target_: bayes_shaping.experts.uninformed.Rand
  scale: 1.0
  offset: 0.0
  limit: 20.0  # uniform between -limit and limit
