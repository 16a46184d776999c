"""The one place that says how the arena is shared. What exceeds its share spills.

A share is a ceiling, and a spool takes only what it needs of it. Shares that are in use together
add up to 1 at most, so it does not matter which is asked for first.
"""

# What one side of a comparison keeps in all, of the whole arena.
EQUAL_SIDE = 0.45  # when both sides are indexed
INDEXED_SIDE, STREAMED_SIDE = 0.75, 0.18  # when one is only passed through the other's index
KEPT_SCANS = 0.7  # prepared for many evaluations, which share out the rest as a whole arena
SIGNED = 0.1  # beside two equal sides: the patches of a surface, and what tells its side

# Within a side's allowance, also of the whole arena. Its trees, which come last, get the rest.
DECODED = 0.18  # slow formats, and a mesh's samples
THINNED = 0.15

# Work that ends with a scope, of what the sides and the outer scopes have left. In use together:
# tiles or states, with values and borders; distances with values; the normals of both sides.
TILES = STATES = 0.7
VALUES = 0.15  # per point, for error clouds
BORDERS = 0.1  # voxels that several tiles share
DISTANCES = 1 - VALUES
NORMALS = 0.5
MATCHES, COSINES = 0.5, 0.25  # between normals; the rest is for a copy of the distances
SEEDS, PATCHES = 0.15, 0.5  # signed offsets: twice the points that patches lie around, and those
TRIANGLES = 0.5  # a mesh's corners, until they are tiled
REGROUPED = 0.25  # each stack of depth maps whose frames are interleaved in its file

# Visibility, together: the points, a mesh's triangles and edges, the counts, and those kept.
VIEWED, OCCLUDING, OBSERVATIONS, KEPT = 0.55, 0.25, 0.08, 0.04
MESH_TABLES = 0.5  # each of a mesh's vertices and half-edges, while it is read

# Fusion: the mesh, beside any triangles that are rendered. The frames get what is left.
FUSED_MESH = 0.3
TOUCHED_BLOCKS = 0.1  # which frames touch which
