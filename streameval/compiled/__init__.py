"""The numba decorators, their cache, and the vector type."""
