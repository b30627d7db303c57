"""Counting, smoothing, bounds and potentials."""
