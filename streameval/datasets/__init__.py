"""Folder layouts, splits and presets of public data sets."""
