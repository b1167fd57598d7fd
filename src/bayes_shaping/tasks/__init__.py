"""A task as experts, posteriors and learners know it, and the checks on all that it hands over."""
