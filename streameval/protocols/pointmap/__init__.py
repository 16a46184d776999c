"""Point maps against the points of true depth maps: Acc, Comp and NC."""
