"""Angles and derived positions, over the last axis of arrays of any shape."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors scaled to length 1; NaN for a zero vector."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]


def dihedral(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """The torsion a-b-c-d in radians, in (-pi, pi], with the IUPAC sign."""
    axis = c - b
    near, far = np.cross(b - a, axis), np.cross(axis, d - c)
    return np.arctan2((np.cross(near, far) * unit(axis)).sum(-1), (near * far).sum(-1))


def pseudo_centroids(ca: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Points 2 angstrom from each CA, along the outward bisector of its two virtual bonds.

    A residue at a chain end or break has no such angle and keeps its CA.
    """
    bonds = unit(np.diff(ca, axis=0))
    inner = (linked[:-2] & linked[1:-1])[:, None]
    centroids = ca.copy()
    centroids[1:-1] += 2.0 * np.where(inner, np.nan_to_num(unit(bonds[:-1] - bonds[1:])), 0.0)
    return centroids
