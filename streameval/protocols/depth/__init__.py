"""Depth errors."""
