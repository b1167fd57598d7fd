"""Reinforcement learning algorithms."""
