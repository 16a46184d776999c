"""Data sets, a file each: the public ones in the table of `presets`, and a synthetic one."""
