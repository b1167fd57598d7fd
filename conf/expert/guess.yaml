guess:
  _target_: bayes_shaping.experts.paper.Guess
  scale: 1.0
  offset: 0.0
