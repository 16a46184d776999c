"""Whole-process timings and peak memory, with every timed score checked."""
