zero:
  _target_: bayes_shaping.experts.uninformed.Zero
  scale: 1.0
  offset: 0.0
