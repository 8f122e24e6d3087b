"""One file for each processor, with all that differs by processor."""
