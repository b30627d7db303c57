"""Torsion-space refinement: energy terms, the annealer, protocols and validation."""
