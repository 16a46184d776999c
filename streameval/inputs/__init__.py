"""From what users pass to what protocols score."""
