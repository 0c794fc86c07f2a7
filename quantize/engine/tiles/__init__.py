"""Sub-palettes: several small palettes, of which each tile of an image uses only one."""
