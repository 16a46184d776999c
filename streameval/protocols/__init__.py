"""One module per protocol. Nothing else in the package knows what a score means."""
