"""Distances between clouds or meshes, and the benchmarks that are made of them."""
