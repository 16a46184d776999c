"""Camera pose errors."""
