"""Writers of bounds and potentials for other programs."""
