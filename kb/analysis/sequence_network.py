"""A small dilated convolutional network over sequences, with its gradient, in NumPy.

Each block normalises its input, convolves it, adds a term from the mean over the whole chain, and adds the
rectified result back. Together the blocks see 34 residues to either side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from kb.structure.chemistry import LETTERS

Weights = dict[str, np.ndarray]

WIDTH = 64
_OFFSETS = ((-2, -1, 0, 1, 2), (-2, -1, 0, 1, 2), (-2, 0, 2), (-4, 0, 4), (-8, 0, 8), (-16, 0, 16))
_MARGIN = 16
"""Empty rows around each chain, so that no convolution reaches the next one."""
LENGTHS_SEEN = (30, 800)
INPUTS = 49


@cache
def residue_codes() -> np.ndarray:
    """Shape (21, 41): each residue type as an indicator and as its row of BLOSUM62."""
    return np.hstack([np.eye(21), blosum62()[:, :20] / 4]).astype(np.float32)


def blosum62() -> np.ndarray:
    """Shape (21, 21): substitution scores in half bits, by residue type."""
    from Bio.Align import substitution_matrices

    scores = substitution_matrices.load("BLOSUM62")
    order = [scores.alphabet.index(letter) for letter in LETTERS]
    return np.array(scores)[np.ix_(order, order)]


@dataclass(frozen=True, eq=False)
class Batch:
    """Chains one after another, with empty rows between them."""

    inputs: np.ndarray
    spans: list[slice]
    members: np.ndarray
    """Shape (chains, rows): 1 where the row is a residue of the chain."""

    @classmethod
    def of(cls, codes: Sequence[np.ndarray]) -> "Batch":
        """From each chain's rows of `residue_codes`, or mixtures of them."""
        ends = np.cumsum([len(chain) + _MARGIN for chain in codes]).tolist()
        spans = [slice(end - len(chain), end) for end, chain in zip(ends, codes, strict=True)]
        inputs = np.zeros((ends[-1] + _MARGIN, INPUTS), np.float32)
        members = np.zeros((len(codes), len(inputs)), np.float32)
        for index, (span, chain) in enumerate(zip(spans, codes, strict=True)):
            inputs[span] = np.hstack([chain, _position_codes(len(chain))])
            members[index, span] = 1
        return cls(inputs, spans, members)


def _position_codes(length: int) -> np.ndarray:
    index = np.arange(length)
    along = (2 * index + 1) / length - 1
    near_ends = [np.exp(-steps / reach) for steps in (index, index[::-1]) for reach in (2, 10)]
    size = np.log(np.clip(length, *LENGTHS_SEEN) / 160)
    return np.column_stack([*near_ends, along, along**2, np.full(length, size), np.ones(length)])


def initial_weights(outputs: int, rng: np.random.Generator) -> Weights:
    shapes = {"input": (INPUTS, WIDTH), "hidden": (WIDTH, WIDTH), "output": (WIDTH, outputs)}
    for block, offsets in enumerate(_OFFSETS):
        shapes[f"convolution{block}"] = (len(offsets) * WIDTH, WIDTH)
        shapes[f"chain{block}"] = shapes[f"mix{block}"] = (WIDTH, WIDTH)
    weights = {name: rng.uniform(-1, 1, shape) / np.sqrt(shape[0]) for name, shape in shapes.items()}
    weights |= {f"bias{block}": np.zeros(WIDTH) for block in range(len(_OFFSETS))}
    weights |= {"hidden_bias": np.zeros(WIDTH), "output_bias": np.zeros(outputs)}
    return {name: array.astype(np.float32) for name, array in weights.items()}


class Pass:
    """The network's `outputs` for a batch, of shape (rows, outputs).

    Given a generator, it is a training pass: channels are dropped at random and `gradient` can be called.
    """

    def __init__(
        self, weights: Weights, batch: Batch, *, rng: np.random.Generator | None = None, dropout: float = 0.0
    ) -> None:
        self._weights, self._batch = weights, batch
        self._means = batch.members / batch.members.sum(axis=1, keepdims=True)
        self._present = batch.members.sum(axis=0)
        self._blocks = []
        state = batch.inputs @ weights["input"]
        for block, offsets in enumerate(_OFFSETS):
            normal, scale = self._normalise(state)
            mean = self._means @ normal
            active = batch.members.T @ (mean @ weights[f"chain{block}"] + weights[f"bias{block}"])
            for offset, kernel in zip(offsets, self._kernels(block), strict=True):
                active[_rows(0)] += normal[_rows(offset)] @ kernel
            gate = (active > 0).astype(active.dtype)
            if rng is not None:
                kept = (rng.random(mean.shape) >= dropout) / (1 - dropout)
                gate *= batch.members.T @ kept.astype(active.dtype)
                self._blocks.append((normal, scale, mean, gate, active))
            active *= gate
            state += active @ weights[f"mix{block}"]
        self._normal, self._scale = self._normalise(state)
        self._hidden = np.maximum(self._normal @ weights["hidden"] + weights["hidden_bias"], 0)
        self.outputs = self._hidden @ weights["output"] + weights["output_bias"]

    def _kernels(self, block: int) -> np.ndarray:
        return self._weights[f"convolution{block}"].reshape(-1, WIDTH, WIDTH)

    def _normalise(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scale = (self._present / np.sqrt(np.einsum("ij,ij->i", state, state) / WIDTH + 1e-5))[:, None]
        return state * scale, scale

    def gradient(self, by_output: np.ndarray) -> Weights:
        """A loss's derivative by each weight, given that by each output (zero in the empty rows)."""
        weights, members = self._weights, self._batch.members
        by_hidden = (by_output @ weights["output"].T) * (self._hidden > 0)
        gradient = {
            "output": self._hidden.T @ by_output,
            "output_bias": by_output.sum(axis=0),
            "hidden": self._normal.T @ by_hidden,
            "hidden_bias": by_hidden.sum(axis=0),
        }
        by_state = _through_normalisation(by_hidden @ weights["hidden"].T, self._normal, self._scale)
        for block, (normal, scale, mean, gate, active) in reversed(list(enumerate(self._blocks))):
            by_active = by_state @ weights[f"mix{block}"].T
            by_active *= gate
            by_chain, inner = members @ by_active, by_active[_rows(0)]
            gradient[f"mix{block}"] = active.T @ by_state
            gradient[f"bias{block}"] = by_chain.sum(axis=0)
            gradient[f"chain{block}"] = mean.T @ by_chain
            gradient[f"convolution{block}"] = np.vstack([normal[_rows(n)].T @ inner for n in _OFFSETS[block]])
            by_normal = self._means.T @ (by_chain @ weights[f"chain{block}"].T)
            for offset, kernel in zip(_OFFSETS[block], self._kernels(block), strict=True):
                by_normal[_rows(offset)] += inner @ kernel.T
            by_state += _through_normalisation(by_normal, normal, scale)
        gradient["input"] = self._batch.inputs.T @ by_state
        return gradient


def _rows(offset: int) -> slice:
    """The rows inside the outer margins, shifted."""
    return slice(_MARGIN + offset, offset - _MARGIN or None)


def _through_normalisation(by_normal: np.ndarray, normal: np.ndarray, scale: np.ndarray) -> np.ndarray:
    by_normal -= normal * (np.einsum("ij,ij->i", by_normal, normal) / WIDTH)[:, None]
    by_normal *= scale
    return by_normal
