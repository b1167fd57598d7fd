"""Tasks that others wrote, with the advice that a user would write in five minutes."""
