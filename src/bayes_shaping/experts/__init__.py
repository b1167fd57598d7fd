"""Sources of advice."""
