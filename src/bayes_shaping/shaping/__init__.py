"""How advice reaches a learner: as shaped rewards, and by steering its actions."""
