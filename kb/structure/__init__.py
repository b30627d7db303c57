"""Atoms as arrays, residue chemistry and geometry."""
