good:
  _target_: bayes_shaping.experts.paper.Good
  scale: 1.0
  offset: 0.0
