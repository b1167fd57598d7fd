"""Posteriors over how far to trust each expert."""
