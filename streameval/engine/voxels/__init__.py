"""Points grouped by the cells of a grid."""
