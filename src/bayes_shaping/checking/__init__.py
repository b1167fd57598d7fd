"""Checks advice before training, and solves finite tasks."""
