"""Fitting one sequence network to chains of known structure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from kb.analysis.sequence_network import (
    LENGTHS_SEEN,
    Batch,
    Pass,
    Weights,
    blosum62,
    initial_weights,
    residue_codes,
)
from kb.analysis.shape import principal_coordinates, standardised
from kb.statistics.contacts import contact_points
from kb.structure.chain import Chain
from kb.structure.chemistry import CA, OTHER, C, N
from kb.structure.geometry import dihedral

# The outputs: logits of three states, then B, r^2 and the first component, then profiles and torsions that
# are never reported. Learning those too makes the others more accurate.
_STATES, _PROFILES, _TORSIONS = slice(0, 3), slice(3, 12), slice(12, 16)
_PROFILE_WEIGHTS = np.array([1.5, 2.0, 0.3, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4], np.float32)
_UNSIGNED = 2
"""The profile whose sign means nothing: the first principal component."""

_BATCH_RESIDUES = 2000
_LEARNING_RATE = 6e-3
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.1
_MUTATION_RATE = 0.1


@dataclass(frozen=True, eq=False)
class Example:
    """A chain's sequence and what is to be predicted from it."""

    types: np.ndarray
    ca: np.ndarray
    states: np.ndarray
    """0 for helix (DSSP H, G, I), 1 for strand (E, B), 2 for the rest."""
    profiles: np.ndarray
    """Standardised columns, the first three being B, r^2 and the first principal component."""
    torsions: np.ndarray

    @classmethod
    def of(cls, chain: Chain) -> "Example | None":
        """None for a chain that lacks a CA, or has under 30 or over 800 residues."""
        ca, cb = chain.xyz[:, CA].astype(float), contact_points(chain, "cb")
        if not LENGTHS_SEEN[0] <= len(chain) <= LENGTHS_SEEN[1] or np.isnan(ca).any():
            return None
        components, b_factor = principal_coordinates(ca), chain.b_factor[:, CA].astype(float)
        radius = np.linalg.norm(components, axis=1)
        squared = cdist(ca, ca, "sqeuclidean")
        np.fill_diagonal(squared, np.inf)
        profiles = [
            *(b_factor, radius**2, components[:, 0]),
            *(np.searchsorted(np.sort(b_factor), b_factor), radius, np.gradient(radius)),
            *((1 / squared).sum(axis=1), (squared < 14**2).sum(axis=1), (cdist(cb, cb) < 10).sum(axis=1)),
        ]
        n, c = chain.xyz[:, N], chain.xyz[:, C]
        phi = np.where(np.roll(chain.linked, 1), dihedral(np.roll(c, 1, axis=0), n, ca, c), np.nan)
        psi = np.where(chain.linked, dihedral(n, ca, c, np.roll(n, -1, axis=0)), np.nan)
        return cls(
            chain.types,
            ca,
            np.select(
                [np.isin(chain.secondary, list(b"HGI")), np.isin(chain.secondary, list(b"EB"))], [0, 1], 2
            ),
            standardised(np.nan_to_num(np.column_stack(profiles))).astype(np.float32),
            np.nan_to_num(np.column_stack([np.sin(phi), np.cos(phi), np.sin(psi), np.cos(psi)])),
        )


def chain_loss(outputs: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
    """The loss summed over a chain's residues, and its derivative by the outputs.

    Profiles are judged by their correlation within the chain, which is how they are used.
    """
    length = len(outputs)
    log_probability, truth = log_softmax(outputs[:, _STATES], axis=1), np.eye(3)[example.states]
    centred = outputs[:, _PROFILES] - outputs[:, _PROFILES].mean(axis=0)
    spread = np.sqrt((centred**2).mean(axis=0) + 1e-8)
    r = (centred * example.profiles).mean(axis=0) / spread
    weights = _PROFILE_WEIGHTS.copy()
    weights[_UNSIGNED] *= np.sign(r[_UNSIGNED])
    miss = outputs[:, _TORSIONS] - example.torsions
    loss = -(log_probability * truth).sum() - length * weights @ r + 0.5 * (miss**2).sum()
    by_profile = weights * (r * centred / spread - example.profiles) / spread
    return float(loss), np.hstack([np.exp(log_probability) - truth, by_profile, miss])


def train_network(examples: Sequence[Example], *, epochs: int, rng: np.random.Generator) -> Weights:
    """Fit by AdamW. Sequences are mutated afresh in each epoch, as homologues have like profiles."""
    weights = initial_weights(_TORSIONS.stop, rng)
    optimiser = _AdamW(weights)
    substitutions = _substitutions(examples)
    lengths = np.array([len(example.types) for example in examples])
    for epoch in range(epochs):
        order = rng.permutation(len(examples))
        groups = np.split(order, np.flatnonzero(np.diff(np.cumsum(lengths[order]) // _BATCH_RESIDUES)) + 1)
        for step, group in enumerate(groups):
            batch = Batch.of(
                [residue_codes()[_mutated(examples[n].types, substitutions, rng)] for n in group]
            )
            run = Pass(weights, batch, rng=rng, dropout=_DROPOUT)
            by_output = np.zeros_like(run.outputs)
            for span, index in zip(batch.spans, group, strict=True):
                by_output[span] = chain_loss(run.outputs[span], examples[index])[1] / _BATCH_RESIDUES
            done = (epoch + step / len(groups)) / epochs
            optimiser.step(run.gradient(by_output), _LEARNING_RATE * min(0.02 + 20 * done, 1 - done))
    return weights


def _substitutions(examples: Sequence[Example]) -> np.ndarray:
    """For each residue type, the cumulative probabilities of the standard types that may replace it."""
    counts = np.bincount(np.concatenate([example.types for example in examples]), minlength=OTHER + 1)
    odds = (counts + 1) * 2 ** (blosum62() / 2)
    np.fill_diagonal(odds, 0)
    cumulative = np.cumsum(odds[:, :OTHER], axis=1)
    return cumulative / cumulative[:, -1:]


def _mutated(types: np.ndarray, substitutions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sites = np.flatnonzero(rng.random(len(types)) < _MUTATION_RATE)
    mutant = types.copy()
    mutant[sites] = (substitutions[types[sites]] < rng.random((len(sites), 1))).sum(axis=1)
    mutant[sites[rng.random(len(sites)) < 0.05]] = OTHER  # so that an X in a user's sequence is nothing new
    return mutant


class _AdamW:
    """Updates the weights in place, with the gradient's norm clipped at 1."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._steps = weights, 0
        self._moments = {name: np.zeros((2, *array.shape), array.dtype) for name, array in weights.items()}

    def step(self, gradient: Weights, rate: float) -> None:
        self._steps += 1
        norm = sum(float(np.vdot(part, part)) for part in gradient.values()) ** 0.5
        unbiased = rate * (1 - 0.98**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for name, weight in self._weights.items():
            part, (mean, square) = gradient[name] / max(norm, 1.0), self._moments[name]
            mean += 0.1 * (part - mean)
            square += 0.02 * (part * part + 1e-20 - square)  # the floor keeps slow subnormal numbers away
            weight *= 1 - rate * _WEIGHT_DECAY
            weight -= unbiased * mean / (np.sqrt(square) + 1e-8)
