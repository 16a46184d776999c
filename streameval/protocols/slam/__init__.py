"""ETH3D's SLAM protocol."""
