"""Settings: how they are composed and checked, and the user's code that they name."""
