"""Measures whether advice helps, by training with it and without it on the same seeds."""
