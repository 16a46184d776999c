"""Rows of points: reading them, and keeping them in tiles, in memory or spilled."""
