"""Bounded-memory machinery: the budget, the tile store, searches and accumulators."""
