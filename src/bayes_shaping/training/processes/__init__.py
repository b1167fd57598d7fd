"""Fresh processes, for runs and for copies of a task that call Python."""
