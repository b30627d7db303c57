"""A small residual convolutional network over the map of residue pairs, with its gradient.

A map is stored flat with an empty margin, so each of a convolution's nine taps is one matrix product on a
shifted view.
"""

from dataclasses import dataclass

import numpy as np

DILATIONS = (1, 2, 1, 4, 1, 2, 4, 1)
_MARGIN = max(DILATIONS)

Weights = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Inputs:
    """Features of a rectangle of pairs, and of the residues along its two sides."""

    pairs: np.ndarray
    """Shape (height, width, pair features)."""
    rows: np.ndarray
    columns: np.ndarray


def initial_weights(pair: int, single: int, channels: int, outputs: int, rng: np.random.Generator) -> Weights:
    layers = len(DILATIONS)
    weights = {
        "pairs": rng.normal(0, 0.5 * pair**-0.5, (pair, channels)),
        "rows": rng.normal(0, 0.3 * single**-0.5, (single, channels)),
        "columns": rng.normal(0, 0.3 * single**-0.5, (single, channels)),
        "taps": rng.normal(0, 0.4 * (9 * channels) ** -0.5, (layers, 9, channels, channels)),
        "biases": np.zeros((layers + 1, channels)),
        "output": rng.normal(0, 0.3 * channels**-0.5, (channels, outputs)),
        "output_bias": np.zeros(outputs),
    }
    return {name: array.astype(np.float32) for name, array in weights.items()}


class _Layout:
    def __init__(self, inputs: Inputs) -> None:
        self.height, self.width = inputs.pairs.shape[:2]
        self.stride = self.width + _MARGIN
        self.size = self.height * self.stride
        self.start = _MARGIN * (self.stride + 1)

    def empty(self, like: np.ndarray) -> np.ndarray:
        return np.zeros((self.size + 2 * self.start, like.shape[-1]), like.dtype)

    def body(self, flat: np.ndarray, shift: int = 0) -> np.ndarray:
        return flat[self.start + shift : self.start + shift + self.size]

    def grid(self, body: np.ndarray) -> np.ndarray:
        return body.reshape(self.height, self.stride, -1)[:, : self.width]

    def shifts(self, dilation: int) -> list[int]:
        return [dilation * (down * self.stride + right) for down in (-1, 0, 1) for right in (-1, 0, 1)]

    def convolve(self, flat: np.ndarray, taps: np.ndarray, shifts: list[int], total: np.ndarray) -> None:
        """Add the convolution of `flat` to `total`, in pieces that stay in the cache."""
        from scipy.linalg.blas import get_blas_funcs

        gemm = get_blas_funcs("gemm", dtype=flat.dtype)
        for low in range(0, self.size, 1024):
            piece = slice(low, low + 1024)
            for tap, shift in zip(taps, shifts, strict=True):
                gemm(1.0, tap.T, self.body(flat, shift)[piece].T, 1.0, total[piece].T, overwrite_c=True)


def forward(weights: Weights, inputs: Inputs, tape: list[np.ndarray] | None = None) -> np.ndarray:
    """Logits of shape (height, width, outputs). `tape` receives what `gradient` needs."""
    layout = _Layout(inputs)
    state = layout.body(layout.empty(weights["pairs"]))
    layout.grid(state)[:] = (
        inputs.pairs @ weights["pairs"]
        + (inputs.rows @ weights["rows"])[:, None]
        + inputs.columns @ weights["columns"]
    )
    for layer, bias in enumerate(weights["biases"]):
        active = layout.empty(state)
        layout.grid(layout.body(active))[:] = layout.grid(np.maximum(state + bias, 0))
        if tape is not None:
            tape.append(active)
        if layer < len(DILATIONS):
            layout.convolve(active, weights["taps"][layer], layout.shifts(DILATIONS[layer]), state)
    return layout.grid(layout.body(active) @ weights["output"]) + weights["output_bias"]


def gradient(weights: Weights, inputs: Inputs, tape: list[np.ndarray], slope: np.ndarray) -> Weights:
    """The derivative of a loss by each weight, from its derivative by the logits."""
    layout = _Layout(inputs)
    result = {name: np.empty_like(array) for name, array in weights.items()}
    result["output_bias"][:] = slope.sum(axis=(0, 1))
    result["output"][:] = np.tensordot(layout.grid(layout.body(tape[-1])), slope, ((0, 1), (0, 1)))
    padded = layout.empty(tape[-1])
    by_state, ones = layout.body(padded), np.ones(layout.size, padded.dtype)
    for layer in reversed(range(len(tape))):
        by_active = np.zeros_like(by_state)
        if layer == len(DILATIONS):
            layout.grid(by_active)[:] = slope @ weights["output"].T
        else:
            shifts = layout.shifts(DILATIONS[layer])
            for tap, shift in enumerate(shifts):
                result["taps"][layer, tap] = layout.body(tape[layer], shift).T @ by_state
            layout.convolve(padded, weights["taps"][layer].transpose(0, 2, 1).copy(), shifts[::-1], by_active)
        by_active *= layout.body(tape[layer]) > 0
        result["biases"][layer] = ones @ by_active
        by_state += by_active
    grid = layout.grid(by_state)
    result["pairs"][:] = np.tensordot(inputs.pairs, grid, ((0, 1), (0, 1)))
    result["rows"][:] = inputs.rows.T @ grid.sum(axis=1)
    result["columns"][:] = inputs.columns.T @ grid.sum(axis=0)
    return result
