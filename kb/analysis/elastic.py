"""The slowest modes of Gaussian and anisotropic network models."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from kb.analysis.eigen import Operator, lowest_eigenpairs, suits_iteration
from kb.analysis.layered import LayeredSolver, graph_layers
from kb.analysis.modes import Modes
from kb.analysis.shape import with_fixed_signs
from kb.analysis.springs import Network, Stiffness
from kb.errors import InputError

GNM_CUTOFF = 10.0
ANM_CUTOFF = 15.0
ZERO = 1e-11
"""Smaller eigenvalues are zero modes. Rounding gives 1e-13; a helix of 3,000 residues bends at 7e-10."""

_ALWAYS_DENSE = 750
_MAX_DENSE = 9000
_MAX_MODE_NUMBERS = 100_000_000
_MAX_ITERATED = 10_000_000
"""Coordinates times modes. The search holds about fifteen times as many numbers."""
_DIRECT_NUMBERS_PER_ROW = 700
"""Past this size of factorisation, the coarse preconditioner is faster."""
_SHIFT = 1e-7


@dataclass(frozen=True, eq=False)
class NormalModes:
    """The slowest modes of a network of unit springs."""

    eigenvalues: np.ndarray
    """Non-zero and ascending."""
    modes: Modes
    zero_modes: int
    rigid_modes: int
    """The zero modes that move a whole piece; any others are loose hinges."""
    pieces: list[np.ndarray]
    """The points of each connected piece, the largest first."""
    springs: int


def gnm(xyz: np.ndarray, *, cutoff: float = GNM_CUTOFF, modes: int | None = 20) -> NormalModes:
    """The Gaussian network model of points of shape (residues, 3). `modes=None` asks for all."""
    return _normal_modes(Network.within(xyz, cutoff), 1, modes)


def anm(xyz: np.ndarray, *, cutoff: float = ANM_CUTOFF, modes: int | None = 20) -> NormalModes:
    """The anisotropic network model of points of shape (residues, 3). `modes=None` asks for all."""
    if len(np.unique(xyz, axis=0)) < len(xyz):
        raise InputError("two residues are at the same place, so the spring between them has no direction")
    return _normal_modes(Network.within(xyz, cutoff), 3, modes)


def gnm_fluctuations(network: Network) -> np.ndarray:
    """The diagonal of the Kirchhoff matrix's pseudoinverse, which sums all modes without finding any."""
    fluctuations = np.zeros(len(network))
    for points, piece in network.pieces():
        # Tying one point to the ground makes the matrix regular; centring its inverse undoes that exactly.
        tie = sparse.csr_array(([1.0], ([0], [0])), shape=(len(piece), len(piece)))
        solver = LayeredSolver(Stiffness(piece, 1).matrix() + tie, graph_layers(piece.contacts))
        row_means = solver.solve(np.full(len(piece), 1 / len(piece)))
        fluctuations[points] = solver.inverse_diagonal() - 2 * row_means + row_means.mean()
    return fluctuations


def _normal_modes(network: Network, dimensions: int, count: int | None) -> NormalModes:
    if count is not None and count < 1:
        raise InputError(f"the number of modes must be at least 1, not {count}")
    if not len(network.pairs):
        raise InputError("no two residues are within the cutoff, so the network has no springs")
    size = dimensions * len(network)
    count = min(count or size, size)
    if count * size > _MAX_MODE_NUMBERS:
        raise InputError(f"{count:,} modes of {len(network):,} residues are too many; ask for fewer")
    pieces, zero_modes, rigid_modes = network.pieces(), 0, 0
    found = []
    for points, piece in pieces:
        stiffness = Stiffness(piece, dimensions)
        rigid = linalg.orth(np.concatenate(stiffness.rigid_motions(np.zeros(len(piece), int))), rcond=1e-9)
        loose, values, vectors = _piece_modes(stiffness, rigid, count)
        rigid_modes += rigid.shape[1]
        zero_modes += rigid.shape[1] + loose
        found += [(value, points, vector) for value, vector in zip(values, vectors.T, strict=True)]
    found = sorted(found, key=lambda mode: mode[0])[:count]
    eigenvalues, vectors = (
        np.array([mode[0] for mode in found]),
        np.zeros((len(found), len(network), dimensions)),
    )
    for whole, (_, points, vector) in zip(vectors, found, strict=True):
        whole[points] = vector.reshape(-1, dimensions)
    modes = Modes(with_fixed_signs(vectors.reshape(-1, size).T).T.reshape(vectors.shape), 1 / eigenvalues)
    groups = [points for points, _ in pieces]
    return NormalModes(eigenvalues, modes, zero_modes, rigid_modes, groups, len(network.pairs))


def _piece_modes(stiffness: Stiffness, rigid: np.ndarray, count: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of zero modes besides the rigid ones, and up to `count` non-zero eigenpairs."""
    size, known = rigid.shape
    loose = max(0, size - known - len(stiffness.network.pairs))  # each spring removes at most one freedom
    precondition = None
    while True:
        asked = min(loose + count, size - known)
        if not asked:
            return 0, np.empty(0), np.empty((size, 0))
        if size > _ALWAYS_DENSE and suits_iteration(size, asked) and size * asked <= _MAX_ITERATED:
            precondition = precondition or _preconditioner(stiffness)
            values, vectors = lowest_eigenpairs(
                stiffness.multiply, size, asked, tolerance=ZERO, precondition=precondition, outside=rigid
            )
        elif size <= _MAX_DENSE:
            wanted = (0, known + asked - 1) if 4 * asked < size else None
            values, vectors = linalg.eigh(
                stiffness.matrix().toarray().T, subset_by_index=wanted, overwrite_a=True
            )
            values, vectors = values[known:], vectors[:, known:]
        else:
            remedy = (
                f"{loose:,} or more zero modes: raise the cutoff" if loose > count else "ask for fewer modes"
            )
            raise InputError(f"a network of {len(stiffness.network):,} residues is too large ({remedy})")
        loose = int((values < ZERO).sum())
        if loose + count <= len(values) or len(values) == size - known:
            return loose, values[loose : loose + count], vectors[:, loose : loose + count]
        if loose == len(values):
            loose *= 2


def _preconditioner(stiffness: Stiffness) -> Operator:
    """The exact inverse where it is cheap or the network is thin, and otherwise a coarse one."""
    network = stiffness.network
    layers = [stiffness.unknowns(layer) for layer in graph_layers(network.contacts)]
    sizes = np.array([len(layer) for layer in layers], float)
    thin = stiffness.dimensions == 3 and len(network.pairs) < 8 * len(network)
    if (sizes**2).sum() < (_MAX_MODE_NUMBERS if thin else _DIRECT_NUMBERS_PER_ROW * stiffness.size):
        return LayeredSolver(stiffness.matrix() + _SHIFT * sparse.eye_array(stiffness.size), layers).solve
    return _two_level(stiffness)


def _two_level(stiffness: Stiffness) -> Operator:
    """Each point relaxed alone, plus the exact solution for stretches of chain moved as rigid bodies."""
    points, dimensions = len(stiffness.network), stiffness.dimensions
    group = np.arange(points) // max(12, points // 700)
    bodies = sparse.bsr_array((stiffness.rigid_motions(group), group, np.arange(points + 1))).tocsr()
    stretches = stiffness.stretches() @ bodies
    coarse = stretches.T.tocsr() @ stretches
    # The tiny links hold a body's motions together in the graph, whatever the geometry.
    chained = sparse.diags_array([1e-30, 1e-5, 1e-30], offsets=[-1, 0, 1], shape=coarse.shape)
    coarse = (coarse + chained).tocsr()
    solver = LayeredSolver(coarse, graph_layers(coarse))
    alone = np.linalg.inv(stiffness.own_blocks() + 1e-5 * np.eye(dimensions))

    def precondition(vectors: np.ndarray) -> np.ndarray:
        relaxed = (alone @ vectors.reshape(points, dimensions, -1)).reshape(vectors.shape)
        return relaxed + bodies @ solver.solve(bodies.T @ vectors)

    return precondition
