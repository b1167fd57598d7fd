"""The loops that learn, the jobs that run them, and their checkpoints."""
