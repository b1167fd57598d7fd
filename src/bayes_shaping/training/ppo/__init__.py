"""PPO's loop, and the race within it."""
