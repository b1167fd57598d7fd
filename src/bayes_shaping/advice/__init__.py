"""Advice about actions: where it comes from, and how it reaches the agent."""
