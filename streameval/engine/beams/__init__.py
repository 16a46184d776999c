"""What laser beams say about points."""
