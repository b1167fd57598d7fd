opt:
  _target_: bayes_shaping.experts.paper.Opt
  scale: 1.0
  offset: 0.0
