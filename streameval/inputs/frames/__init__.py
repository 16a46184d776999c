"""Which frames count, and which belong together."""
