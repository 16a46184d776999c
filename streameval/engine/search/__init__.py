"""Trees of boxes, and the searches that walk them."""
