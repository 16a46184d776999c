"""Clouds in metres and in one frame."""
