"""A side-scrolling platform game, with state variables and rewards like those of Harutyunyan and others (2015)."""
