"""Beliefs about how far to trust each expert."""
