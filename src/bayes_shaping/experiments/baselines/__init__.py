"""Other ways to use advice, which the studies set beside ours."""
