net:
  _target_: bayes_shaping.experts.paper.Net
  scale: 1.0
  offset: 0.0
