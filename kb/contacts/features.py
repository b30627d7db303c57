"""What the learned model sees of an alignment: features of each pair of columns and of each column."""

from dataclasses import dataclass

import numpy as np

from kb.contacts.contact_map import separations
from kb.contacts.couplings import block_sums, coupling_norms, direct_couplings, mirrored, product_corrected
from kb.contacts.network import Inputs
from kb.statistics.alignments import GAP, STATES, column_frequencies, pair_frequencies
from kb.statistics.contact_laws import ContactLaws
from kb.structure.chemistry import LETTERS

WINDOW = 15
_ROWS_FOR_LOCAL_STRUCTURE = 48

# In the order of LETTERS: Kyte-Doolittle hydropathy, volume in cubic angstrom, charge, and aromaticity.
_HYDROPATHY = "1.8 -4.5 -3.5 -3.5 2.5 -3.5 -3.5 -.4 -3.2 4.5 3.8 -3.9 1.9 2.8 -1.6 -.8 -.7 -.9 -1.3 4.2"
_VOLUME = "89 173 114 111 109 144 138 60 153 167 167 169 163 190 113 89 116 228 194 140"
_SCALES = np.array(
    [
        _HYDROPATHY.split(),
        _VOLUME.split(),
        [(letter in "KR") - (letter in "DE") for letter in LETTERS[:GAP]],
        [int(letter in "FWYH") for letter in LETTERS[:GAP]],
    ],
    dtype=float,
).T
_PROPERTIES = np.pad((_SCALES - _SCALES.mean(axis=0)) / _SCALES.std(axis=0), ((0, 1), (0, 0))).astype("f4")


@dataclass(frozen=True, eq=False)
class Priors:
    """What known structures say before any coupling is seen."""

    laws: ContactLaws
    energies: np.ndarray
    local: tuple[np.ndarray, ...]
    """Weights and biases, twice, of a perceptron from a sequence window to helix, strand and burial."""


@dataclass(frozen=True, eq=False)
class Features:
    pairs: np.ndarray
    single: np.ndarray

    def window(self, rows: slice = slice(None), columns: slice = slice(None)) -> Inputs:
        pairs = self.pairs[rows, columns].astype(np.float32, copy=False)
        return Inputs(pairs, self.single[rows], self.single[columns])


def sequence_windows(profile: np.ndarray) -> np.ndarray:
    """Each position's window of a profile (positions, 20), flattened; zeros lie beyond the ends."""
    padded = np.pad(profile, ((WINDOW // 2, WINDOW // 2), (0, 0)))
    return np.lib.stride_tricks.sliding_window_view(padded, WINDOW, axis=0).reshape(len(profile), -1)


def one_hot(types: np.ndarray) -> np.ndarray:
    return np.eye(STATES, GAP, dtype=np.float32)[types]


def alignment_features(residues: np.ndarray, weights: np.ndarray, priors: Priors) -> Features:
    length = residues.shape[1]
    frequencies = column_frequencies(residues, weights).astype(np.float32)
    profile = frequencies[:, :GAP] + 1e-3
    profile /= profile.sum(axis=1, keepdims=True)
    attraction = -priors.energies
    specific = attraction - attraction.mean(axis=0) - attraction.mean(axis=1)[:, None] + attraction.mean()
    templates = np.pad([specific, np.eye(GAP)], ((0, 0), (0, 1), (0, 1))).astype(np.float32)

    coupling = _coupling_maps(residues, weights, frequencies, templates)
    strength = coupling[0]
    likely = 1 / (1 + np.exp(6 - 4 * strength))
    separation = separations(length)
    likely[separation < 3] = 0
    density = priors.laws.by_separation(length, 1) * priors.laws.total(length) / np.arange(length, 0, -1)
    query = one_hot(residues[0])
    maps = [
        *coupling,
        *_covariation_maps(residues, weights, frequencies, templates[:1]),
        np.log1p(4 * likely @ likely),  # neighbours that the two have in common
        4 * profile @ attraction @ profile.T,
        8 * profile @ specific @ profile.T,
        3 * query @ specific @ query.T,
        np.log(density + 3e-3)[separation] + 3,
        np.log1p(np.minimum(separation, 200)) - 3,
        np.exp(-separation / 4) * 3,
        np.sign(np.arange(length) - np.arange(length)[:, None]),
    ]
    entropy = -(profile * np.log(profile)).sum(axis=1)
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1])
    single = [
        3 * profile[:, [LETTERS.index(letter) for letter in "GPCA"]],
        profile @ _PROPERTIES[:GAP],
        0.5 * _PROPERTIES[residues[0]],
        3 * frequencies[:, GAP],
        entropy - 2,
        entropy - entropy.mean(),
        np.log1p(likely.sum(axis=1)) - 1,
        np.where(separation > 5, strength, 0).max(axis=1) - 1.5,
        2 * np.exp(-from_end / 4),
        np.full(length, np.log(np.clip(weights.sum(), 20, 5000) / 400)),
        np.full(length, np.log(np.clip(length, 40, 300) / 100)),
        _local_structure(residues, weights, profile, priors.local),
    ]
    pairs = np.stack(maps, axis=-1, dtype=np.float32)
    return Features(pairs, np.column_stack(single).astype(np.float32))


def _coupling_maps(
    residues: np.ndarray, weights: np.ndarray, frequencies: np.ndarray, templates: np.ndarray
) -> list[np.ndarray]:
    """The strength of each coupling, and its sense: whether it pairs opposite charges, large with small..."""
    length, kinds = len(frequencies), _PROPERTIES.shape[1]
    norms = np.zeros((3, length, length), np.float32)
    matches = np.zeros((len(templates) + 1, length, length), np.float32)
    senses = np.zeros((kinds, kinds, length, length), np.float32)
    common = np.sqrt(frequencies + 0.01) * (np.arange(STATES) != GAP).astype(np.float32)
    for start, stripe in direct_couplings(residues, weights):
        rows, rest = slice(start, start + len(stripe)), slice(start, None)
        norms[0, rows, rest] = coupling_norms(stripe)
        weighted = np.einsum("iajb,ia->ijb", stripe * stripe, common[rows])
        norms[1, rows, rest] = np.sqrt((weighted * common[rest]).sum(axis=2))
        norms[2, rows, rest] = stripe[:, :GAP].max(axis=1)[..., :GAP].max(axis=2)
        matches[:-1, rows, rest] = np.tensordot(templates, stripe, ((1, 2), (1, 3)))
        matches[-1, rows, rest] = stripe[:, GAP, :, GAP]
        senses[:, :, rows, rest] = np.einsum(
            "iajb,ak,bl->klij", stripe, _PROPERTIES, _PROPERTIES, optimize=True
        )
    senses = np.triu(senses, 1)
    senses += senses.transpose(1, 0, 3, 2).copy()
    return [
        *(_standardised(product_corrected(mirrored(norm))) for norm in norms),
        _standardised(mirrored(norms[0])),
        *(_standardised(mirrored(match)) for match in matches),
        *map(_standardised, senses.reshape(-1, length, length)),
    ]


def _covariation_maps(
    residues: np.ndarray, weights: np.ndarray, frequencies: np.ndarray, templates: np.ndarray
) -> list[np.ndarray]:
    """Mutual information and covariance, which show what is too weak or indirect for the couplings."""
    maps = np.zeros((1 + len(templates), len(frequencies), len(frequencies)), np.float32)
    floor = np.float32(0.05 / weights.sum())
    for start, stripe in pair_frequencies(residues, weights):
        rows, rest = slice(start, start + len(stripe)), slice(start, None)
        independent = frequencies[rows, :, None, None] * frequencies[rest]
        information = stripe * np.log((stripe + floor) / (independent + floor))
        maps[0, rows, rest] = block_sums(information[:, :GAP, :, :GAP])
        maps[1:, rows, rest] = np.tensordot(templates, stripe - independent, ((1, 2), (1, 3)))
    return [
        _standardised(product_corrected(mirrored(maps[0]))),
        *(_standardised(mirrored(m)) for m in maps[1:]),
    ]


def _standardised(scores: np.ndarray) -> np.ndarray:
    """Distance from the map's background in units of its spread, with the long tail drawn in."""
    background = scores[np.triu(np.ones(scores.shape, bool), 3)]
    centre = background.mean()
    scaled = np.arcsinh((scores - centre) / (1.25 * np.abs(background - centre).mean() + 1e-7))
    np.fill_diagonal(scaled, 0)
    return scaled.clip(-4, 5)


def _local_structure(
    residues: np.ndarray, weights: np.ndarray, profile: np.ndarray, local: tuple[np.ndarray, ...]
) -> np.ndarray:
    """The perceptron's view of the profile, and its mean view of rows spread over the family."""

    def predict(composition: np.ndarray) -> np.ndarray:
        return np.maximum(sequence_windows(composition) @ local[0] + local[1], 0) @ local[2] + local[3]

    marks = np.linspace(0, weights.sum(), _ROWS_FOR_LOCAL_STRUCTURE, endpoint=False)
    rows = residues[np.searchsorted(weights.cumsum(), marks)]
    views = [predict(np.where((row == GAP)[:, None], profile, one_hot(row))) for row in rows]
    return 1.5 * np.column_stack([predict(profile), np.mean(views, axis=0)])
