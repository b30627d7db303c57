"""Bringing the best pairs of a map into line with the contact laws."""

from dataclasses import dataclass, replace

import numpy as np

from kb.contacts.contact_map import ContactMap
from kb.errors import InputError
from kb.statistics.contact_laws import ContactLaws
from kb.statistics.contacts import MIN_SEPARATION

RANGE_SHARE = 0.3
"""The default range of the separation term, as a share of the length."""
_NEAR_RANGE, _NEAR_EDGE = 10.0, 13  # a second, narrow Gaussian, and the separation up to which it acts
_CYCLES = 60
_PACKING_STEP = 0.12
_CANDIDATES_PER_CONTACT = 100


@dataclass(frozen=True)
class LawErrors:
    """How far the best P pairs of a map lie from the laws."""

    per_residue: float
    """RMS difference from R of the residues' ranked contact counts."""
    per_separation: float
    """RMS difference from S of the cumulative share of contacts by separation."""


@dataclass(frozen=True, eq=False)
class Rebalanced:
    map: ContactMap
    contacts: int
    """The number of best pairs that were taken for contacts."""
    size: float
    """The fitted size of the separation term: positive if distant pairs gained."""
    before: LawErrors
    after: LawErrors


class Expectation:
    """What the laws expect of a map's best pairs, given the pairs that it lists."""

    def __init__(self, contacts: ContactMap, laws: ContactLaws) -> None:
        self.first, self.second = contacts.ranked(MIN_SEPARATION)
        if len(self.first) < 2:
            raise InputError(f"the map has fewer than two pairs that are {MIN_SEPARATION} or more apart")
        self.length = len(contacts)
        # A short list needs pairs in reserve, or nothing could take the place of those that drop out.
        self.contacts = min(laws.total(self.length), len(self.first) // 2)
        self.by_rank = laws.by_rank(self.length, self.contacts)
        self.by_separation = laws.by_separation(self.length, int((self.second - self.first).min()))

    def per_residue(self, pairs: np.ndarray) -> np.ndarray:
        """Each residue's contacts among the pairs with these ranks."""
        return np.bincount(np.append(self.first[pairs], self.second[pairs]), minlength=self.length)

    def excess_of_near(self, pairs: np.ndarray) -> np.ndarray:
        """At each separation, the share of these pairs that lie within it, less the share that S expects."""
        counts = np.bincount(self.second[pairs] - self.first[pairs], minlength=self.length)
        return (counts / len(pairs) - self.by_separation).cumsum()

    def errors(self, pairs: np.ndarray) -> LawErrors:
        differences = np.sort(self.per_residue(pairs))[::-1] - self.by_rank, self.excess_of_near(pairs)
        return LawErrors(*(float(np.sqrt(np.mean(d**2))) for d in differences))


def rebalance(contacts: ContactMap, laws: ContactLaws, *, sigma: float | None = None) -> Rebalanced:
    """Weaken the pairs of over-packed residues, and scale all pairs by Gaussians of their separation.

    The result holds the same scores, dealt out in the new order, so it stays on the scale of its source.
    """
    expected = Expectation(contacts, laws)
    count = expected.contacts
    reach = count * _CANDIDATES_PER_CONTACT
    values = contacts.scores[expected.first, expected.second]
    first, second = expected.first[:reach], expected.second[:reach]
    strength = _log_strength(values, count)[:reach]
    distant = 1 - np.exp(-0.5 * ((second - first) / (sigma or RANGE_SHARE * len(contacts))) ** 2)
    near = np.exp(-0.5 * ((second - first) / _NEAR_RANGE) ** 2)
    size_step = 0.5 / max(float(distant.std()), 0.02)

    packing, size, near_size = np.zeros(len(contacts)), 0.0, 0.0
    current = strength
    for cycle in range(_CYCLES):
        best = np.argpartition(-current, count)[:count]
        counts = expected.per_residue(best)
        by_rank = np.lexsort((-packing, -counts))
        excess = np.log((counts[by_rank] + 1) / (expected.by_rank + 1.5))
        packing[by_rank] += _PACKING_STEP * np.maximum(excess, 0)
        too_near = expected.excess_of_near(best)
        damping = min(1.0, 2 * (1 - cycle / _CYCLES))  # lets the two sizes settle
        size += damping * size_step * too_near.mean()
        near_size += damping * too_near[: _NEAR_EDGE + 1][-1]
        current = strength - packing[first] - packing[second] + size * distant - near_size * near

    order = np.argsort(-current, kind="stable")
    scores = contacts.scores.copy()
    scores[first[order], second[order]] = scores[second[order], first[order]] = values[:reach]
    errors = expected.errors(np.arange(count)), expected.errors(order[:count])
    return Rebalanced(replace(contacts, scores=scores), count, float(size), *errors)


def _log_strength(values: np.ndarray, count: int) -> np.ndarray:
    """Descending scores on a scale that is logarithmic above the background, whatever the tool's units."""
    background = np.median(values)
    unit = values[count - 1] - background or values[0] - background or 1.0
    return np.arcsinh(2 * (values - background) / unit)
