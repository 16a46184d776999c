"""Depth and point maps as frames: found, paired with their truth, and read in metres."""
