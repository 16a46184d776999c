"""One module per file format. Nothing else in the package knows what a byte means."""
