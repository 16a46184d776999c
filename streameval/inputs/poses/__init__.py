"""Poses, read in one convention and paired with their truth."""
