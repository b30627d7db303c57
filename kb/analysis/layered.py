"""Direct solution of sparse positive definite systems, layer by layer.

Sorted by their distance in the graph from one end, the unknowns form layers that touch only their
neighbours. The matrix is then block tridiagonal, and all the work is in dense matrix products.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import dijkstra

from kb.errors import KbError

_SMALLEST_LAYER = 64


def graph_layers(graph: sparse.csr_array) -> list[np.ndarray]:
    """The nodes of each layer of a connected graph, whose matrix is symmetric."""
    pattern = sparse.csr_array((np.ones(graph.nnz), graph.indices, graph.indptr), shape=graph.shape)
    depth = dijkstra(pattern, indices=int(dijkstra(pattern, indices=0).argmax()))
    ends = [0]
    for end in np.cumsum(np.bincount(depth.astype(int)))[:-1].tolist():
        if end - ends[-1] >= _SMALLEST_LAYER:  # thinner layers cost more in calls than in arithmetic
            ends.append(end)
    return np.split(np.argsort(depth, kind="stable"), ends[1:])


def positive_inverse(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a dense symmetric positive definite matrix, which is overwritten."""
    factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failed:
        raise KbError("a matrix that should be positive definite is singular")
    inverse = lapack.dpotri(factor, overwrite_c=True)[0]
    inverse += np.triu(inverse, 1).T
    return inverse


class LayeredSolver:
    """The factorisation of a matrix, given its `layers`."""

    def __init__(self, matrix: sparse.csr_array, layers: list[np.ndarray]) -> None:
        self._layers = layers
        self._inverses: list[np.ndarray] = []
        self._links: list[sparse.csr_array] = []
        order = np.concatenate(layers)
        ordered, earlier = matrix[order][:, order], slice(0, 0)
        for layer in layers:
            rows = slice(earlier.stop, earlier.stop + len(layer))
            remainder = ordered[rows, rows].toarray()
            if self._inverses:
                self._links.append(link := ordered[rows, earlier])
                remainder -= link @ (link @ self._inverses[-1].T).T
            self._inverses.append(positive_inverse(remainder))
            earlier = rows
        self._back_links = [link.T for link in self._links]  # SciPy transposes slower than it multiplies

    def solve(self, right: np.ndarray) -> np.ndarray:
        parts = [self._inverses[0] @ right[self._layers[0]]]
        for layer, inverse, link in zip(self._layers[1:], self._inverses[1:], self._links, strict=True):
            parts.append(inverse @ (right[layer] - link @ parts[-1]))
        solution = np.empty(right.shape)
        for index in reversed(range(len(parts))):
            if index < len(self._links):
                parts[index] -= self._inverses[index] @ (self._back_links[index] @ parts[index + 1])
            solution[self._layers[index]] = parts[index]
        return solution

    def inverse_diagonal(self) -> np.ndarray:
        """The diagonal of the inverse, from its diagonal blocks alone."""
        diagonal = np.empty(sum(map(len, self._layers)))
        block = self._inverses[-1]
        for index in reversed(range(len(self._layers))):
            if index < len(self._links):
                reach = self._links[index] @ self._inverses[index].T
                block = self._inverses[index] + reach.T @ block @ reach
            diagonal[self._layers[index]] = np.diag(block)
        return diagonal
