"""Files that are whole or absent, CSV tables, and running state as arrays."""
