"""The numba decorators, their cache, compiling ahead, and the vector type."""
