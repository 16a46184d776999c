"""Transforms, fits and volumes. A transform is named `b_from_a`."""
