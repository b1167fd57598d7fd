"""The tasks that an agent can learn."""
