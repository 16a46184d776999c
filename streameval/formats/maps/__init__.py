"""Files of depth, disparity and point maps."""
