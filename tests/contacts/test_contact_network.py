import numpy as np
import pytest
from scipy.signal import correlate

from kb.contacts.network import DILATIONS, Inputs, forward, gradient, initial_weights


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(a, 0.1) for name, a in initial_weights(3, 2, 4, 2, rng).items()}
    return (
        rng,
        weights,
        Inputs(rng.normal(size=(37, 31, 3)), rng.normal(size=(37, 2)), rng.normal(size=(31, 2))),
    )


def test_forward_matches_scipy_convolutions(case):
    _, w, x = case
    state = x.pairs @ w["pairs"] + (x.rows @ w["rows"])[:, None] + x.columns @ w["columns"]
    for taps, bias, step in zip(w["taps"], w["biases"], DILATIONS, strict=False):
        kernel = np.zeros((2 * step + 1, 2 * step + 1, 4, 4))
        kernel[::step, ::step] = taps.reshape(3, 3, 4, 4)
        active = np.pad(np.maximum(state + bias, 0), ((step, step), (step, step), (0, 0)))
        state = state + np.dstack([correlate(active, kernel[..., k], "valid") for k in range(4)])
    assert np.allclose(forward(w, x), np.maximum(state + w["biases"][-1], 0) @ w["output"] + w["output_bias"])


def test_gradient_matches_finite_differences(case):
    rng, weights, inputs = case
    slope, tape = rng.normal(size=(37, 31, 2)), []
    forward(weights, inputs, tape)
    for name, derivative in gradient(weights, inputs, tape, slope).items():
        step = 1e-8 * rng.normal(size=derivative.shape)
        up, down = (forward(weights | {name: weights[name] + s}, inputs) for s in (step, -step))
        assert ((up - down) * slope).sum() / 2 == pytest.approx((derivative * step).sum(), rel=1e-4)
