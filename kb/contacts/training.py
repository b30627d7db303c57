"""Fitting the learned model: priors from stored chains, networks from families with a known structure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.contacts.contact_map import separations
from kb.contacts.features import Features, Priors, alignment_features, one_hot, sequence_windows
from kb.contacts.model import DISTANCES, sigmoid
from kb.contacts.network import Inputs, Weights, forward, gradient, initial_weights
from kb.statistics.alignments import sequence_weights
from kb.statistics.contact_laws import contact_energies, fit_laws
from kb.statistics.contacts import MIN_SEPARATION, contact_pairs, count_chain_contacts, count_residue_pairs
from kb.structure.chain import Chain
from kb.structure.chemistry import OTHER

CHANNELS = 24
CROP = 64
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.3
SINGLE_NOISE = 0.5
DEPTHS = (1.0, 0.5, 0.2)
"""Each family is also seen with only these shares of its rows, to learn what shallow alignments look like."""


@dataclass(frozen=True, eq=False)
class Example:
    """A family's features at each depth, and its CB distances, NaN where the structure has no residue."""

    views: list[Features]
    distances: np.ndarray


def fit_priors(chains: Sequence[Chain], rng: np.random.Generator) -> Priors:
    laws = fit_laws([count_chain_contacts(chain, "cb") for chain in chains])
    composition = np.bincount(np.concatenate([chain.types for chain in chains]), minlength=OTHER)[:OTHER]
    pair_counts = np.sum([count_residue_pairs(chain, "cb") for chain in chains], axis=0)
    return Priors(laws, contact_energies(pair_counts, composition), _fit_local_structure(chains, rng))


def _fit_local_structure(chains: Sequence[Chain], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    from sklearn.neural_network import MLPRegressor

    order = rng.permutation(len(chains))
    sample = [chains[n] for n in order[np.cumsum([len(chains[n]) for n in order]) <= 600_000]]
    windows = np.concatenate([sequence_windows(one_hot(chain.types)) for chain in sample])
    targets = np.concatenate([_local_targets(chain) for chain in sample])
    targets = ((targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-6)).astype(np.float32)
    perceptron = MLPRegressor(hidden_layer_sizes=(96,), alpha=0.03, batch_size=min(512, len(windows)))
    perceptron.set_params(random_state=np.random.RandomState(rng.integers(1 << 31)))
    for _ in range(8):
        perceptron.partial_fit(windows, targets)
    return tuple(a for layer in zip(perceptron.coefs_, perceptron.intercepts_, strict=True) for a in layer)


def _local_targets(chain: Chain) -> np.ndarray:
    """Helix, strand, all contacts, distant contacts, and contacts that close a hairpin about the residue."""
    pairs = contact_pairs(chain, "cb")
    separation = pairs[:, 1] - pairs[:, 0]
    centres = pairs[(separation > 4) & (separation < 16)].sum(axis=1) // 2
    counted = (pairs.ravel(), pairs[separation >= 12].ravel(), centres)
    counts = (np.sqrt(np.bincount(residues, minlength=len(chain))) for residues in counted)
    return np.column_stack([chain.secondary == ord("H"), chain.secondary == ord("E"), *counts])


def make_example(
    residues: np.ndarray, distances: np.ndarray, priors: Priors, rng: np.random.Generator
) -> Example:
    views = []
    for depth in DEPTHS:
        rows = residues[np.append(True, rng.random(len(residues) - 1) < depth)]
        features = alignment_features(rows, sequence_weights(rows), priors)
        views.append(Features(features.pairs.astype(np.float16), features.single))
    return Example(views, distances)


def labels(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each pair is within each of the model's distances, and the mask of the pairs that count."""
    known = np.isfinite(distances) & (separations(len(distances)) >= MIN_SEPARATION)
    return distances[..., None] < DISTANCES, known


def fit_network(examples: Sequence[Example], steps: int, rng: np.random.Generator) -> Weights:
    """Minimise the cross-entropy on random crops, by Adam with weight decay and a falling rate."""
    first = examples[0].views[0]
    weights = initial_weights(first.pairs.shape[2], first.single.shape[1], CHANNELS, len(DISTANCES), rng)
    weights["output_bias"] -= 2.5
    mean, square = ({name: np.zeros_like(array) for name, array in weights.items()} for _ in range(2))
    truths = [labels(example.distances) for example in examples]
    lengths = np.array([len(example.distances) for example in examples])
    emphasis = np.array([1.0, *[0.4] * (len(DISTANCES) - 1)], np.float32) / CROP**2
    for step, chosen in enumerate(rng.choice(len(examples), steps, p=lengths / lengths.sum()), start=1):
        starts = rng.integers(-CROP // 4, max(lengths[chosen] - 3 * CROP // 4, 0) + 1, 2)
        rows, columns = (slice(s, s + CROP) for s in starts.clip(0, max(lengths[chosen] - CROP, 0)))
        views = examples[chosen].views
        inputs = _perturbed(views[max(rng.integers(-1, len(views)), 0)].window(rows, columns), rng)
        within, known = (truth[rows, columns] for truth in truths[chosen])
        tape: list[np.ndarray] = []
        slope = (sigmoid(forward(weights, inputs, tape)) - within) * known[..., None] * emphasis
        rate = LEARNING_RATE * min(step / 100, 1) * (1 - (step - 1) / steps)
        for name, change in gradient(weights, inputs, tape, slope).items():
            mean[name] += 0.1 * (change - mean[name])
            square[name] += max(0.01, 1 / step) * (change * change - square[name])
            decay = 0.0 if "bias" in name else WEIGHT_DECAY
            weights[name] -= rate * (mean[name] / (np.sqrt(square[name]) + 1e-8) + decay * weights[name])
    return weights


def _perturbed(inputs: Inputs, rng: np.random.Generator) -> Inputs:
    """Noise on the columns' features stops the network from recognising a family by them."""
    rows, columns = (
        side + SINGLE_NOISE * rng.standard_normal(side.shape, np.float32)
        for side in (inputs.rows, inputs.columns)
    )
    return Inputs(inputs.pairs, rows, columns)


def fit_calibration(logits: Sequence[np.ndarray], examples: Sequence[Example]) -> np.ndarray:
    """Platt's slope and offset for each distance, from networks that had not seen the family."""
    from sklearn.linear_model import LogisticRegression

    truths = [labels(example.distances) for example in examples]
    x = np.concatenate([logit[np.triu(known)] for logit, (_, known) in zip(logits, truths, strict=True)])
    y = np.concatenate([within[np.triu(known)] for within, known in truths])
    fits = [LogisticRegression().fit(x[:, [k]], y[:, k]) for k in range(len(DISTANCES))]
    return np.array([[fit.coef_[0, 0], fit.intercept_[0]] for fit in fits], np.float32).T
