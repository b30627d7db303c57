"""Problems with known answers, and independent judges, for the tests and the benchmark."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree

from kb.buildup.solver import solve_bounds
from kb.structure.restraints import DistanceRestraints
from kb.structure.superposition import rmsd


def cloud(shape, seed=0):
    """Points at about the density of a protein's heavy atoms, in random order."""
    generator = np.random.default_rng(seed)
    grid = np.indices(shape).reshape(3, -1).T * 2.6
    return generator.permutation(grid + generator.uniform(-0.8, 0.8, grid.shape))


def close_pairs(xyz, cutoff):
    return KDTree(xyz).query_pairs(cutoff, output_type="ndarray")


def lengths(xyz, pairs):
    return np.linalg.norm(xyz[pairs[:, 0]] - xyz[pairs[:, 1]], axis=1)


def centred(xyz, pairs, radii=None):
    """The intervals of Eq. 22; exact distances without radii."""
    reach = 0.0 if radii is None else radii[pairs].sum(axis=1)
    return DistanceRestraints.between(pairs, lengths(xyz, pairs) - reach, lengths(xyz, pairs) + reach)


def off_centre(xyz, width, *, removed=0.0, cutoff=6.0, seed=0):
    """Intervals of a relative width, with the true distance anywhere inside."""
    generator = np.random.default_rng(seed)
    pairs = close_pairs(xyz, cutoff)
    pairs = pairs[generator.random(len(pairs)) >= removed]
    true = lengths(xyz, pairs)
    lower = true * (1 - width * generator.random(len(pairs)))
    return DistanceRestraints.between(pairs, lower, lower + width * true)


def solve(bounds, atoms, **options):
    return solve_bounds(bounds, atoms, generator=np.random.default_rng(0), **options)


def error(xyz, true):
    """RMSD in the better hand."""
    return float(min(rmsd(xyz, true), rmsd(-xyz, true)))


def overreach(bounds, xyz, radius):
    """The greatest violation of the constraints of Eq. 19."""
    length, reach = lengths(xyz, bounds.pairs), radius[bounds.pairs].sum(axis=1)
    return max((length + reach - bounds.upper).max(), (bounds.lower - length + reach).max(), -radius.min())


def general_solver_volume(bounds, true, scales=(1.0, 0.1, 0.01)):
    """The greatest sum of r^3 that SLSQP reaches from the true positions, over scalings of its objective."""
    first, second = bounds.pairs.T
    rows, unit = np.arange(len(bounds)), np.mean(bounds.upper - bounds.lower) / 4

    def unpack(values):
        spheres = values.reshape(-1, 4) * unit
        return true + spheres[:, :3], spheres[:, 3]

    def constraints(values):
        xyz, radius = unpack(values)
        length, reach = lengths(xyz, bounds.pairs), radius[first] + radius[second]
        return np.concatenate([bounds.upper - length - reach, length - reach - bounds.lower]) / unit

    def jacobian(values):
        xyz = unpack(values)[0]
        along = (xyz[first] - xyz[second]) / lengths(xyz, bounds.pairs)[:, None]
        slopes = np.zeros((2, len(rows), len(true), 4))
        slopes[0, rows, first, :3], slopes[0, rows, second, :3] = -along, along
        slopes[1] = -slopes[0]
        slopes[:, rows, first, 3] = slopes[:, rows, second, 3] = -1
        return slopes.reshape(2 * len(rows), -1)

    is_radius = np.tile([0.0, 0.0, 0.0, 1.0], len(true))
    # Eq. 19 does not limit the radius of an atom without bounds, so such an atom counts for nothing.
    bounded = np.repeat(np.isin(np.arange(len(true)), bounds.pairs), 4)
    limits = [
        (0, 4 * held) if radius else (None, None) for radius, held in zip(is_radius, bounded, strict=True)
    ]
    volumes = []
    for scale in scales:
        found = minimize(
            lambda values, scale=scale: (-scale * is_radius @ values**3, -3 * scale * is_radius * values**2),
            0.05 * is_radius * bounded,
            jac=True,
            method="SLSQP",
            bounds=limits,
            constraints={"type": "ineq", "fun": constraints, "jac": jacobian},
            options={"maxiter": 150, "ftol": 1e-7},
        )
        if constraints(found.x).min() > -1e-4:
            volumes.append((unpack(found.x)[1] ** 3).sum())
    return max(volumes, default=np.nan)
