"""Files of points and meshes, and the files that place them."""
