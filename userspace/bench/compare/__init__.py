"""Kernel or user-level disaggregation: the same samples through each path to the same target."""
