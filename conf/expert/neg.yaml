neg:
  _target_: bayes_shaping.experts.paper.Neg
  scale: 1.0
  offset: 0.0
