"""Runs plain Python functions and classes as machine code, through numba."""
