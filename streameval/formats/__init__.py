"""File formats, and what their readers share. Nothing else knows what a byte means."""
