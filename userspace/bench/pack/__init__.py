"""Measures mkfs.dlfs: speed beside tar and mkfs.erofs, compression, space and scale."""
