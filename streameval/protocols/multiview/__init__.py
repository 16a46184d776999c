"""ETH3D's multi-view protocol."""
