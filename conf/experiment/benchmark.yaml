# @package _global_
experiment:
  _target_: bayes_shaping.experiments.benchmark.Benchmark
  name: benchmark
  tasks: null  # null: all, or a list such as [taxi,cliff]
  advice: null  # null: all, or some of good, mixed, mis-scaled, bad-only, noise-only, crowded, halves
  methods: null  # null: all, or some of the posteriors, best single expert and best global

hydra:
  mode: MULTIRUN
