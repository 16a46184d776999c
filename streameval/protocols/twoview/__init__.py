"""ETH3D's two-view protocol."""
