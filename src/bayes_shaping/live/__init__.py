"""Windows in which a person watches, plays or coaches."""
