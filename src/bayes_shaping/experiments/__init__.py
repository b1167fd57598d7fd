"""Named sweeps. Each keeps its conditions, its scores and its picture together."""
