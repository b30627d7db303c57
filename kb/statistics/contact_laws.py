"""How many contacts a protein has, how they are shared among residues and separations, and their energies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.errors import StoreError
from kb.statistics.bounds import mean_force
from kb.statistics.contacts import MIN_SEPARATION, ChainContacts

DOMAIN_LENGTHS = (50, 300)
"""The chains that P is fitted on: longer ones mostly have several domains."""
CURVE_LENGTHS = (100, 200)
"""The chains that R and S are fitted on."""
_FEWEST_CHAINS = 10
_HELIX_TURN = 5  # contacts this near are mostly within a helix, a spike that no smooth curve follows


@dataclass(frozen=True)
class Curve:
    """linear (1 - x) + reciprocal (1 / (x + 0.2) - 1), for x from 0 to 1."""

    linear: float
    reciprocal: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(self.linear * (1 - x) + self.reciprocal * (1 / (x + 0.2) - 1), 0)

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray) -> "Curve":
        return cls(*np.linalg.lstsq(np.column_stack([1 - x, 1 / (x + 0.2) - 1]), y)[0].tolist())


@dataclass(frozen=True)
class ContactLaws:
    """P = slope N + intercept contacts for N residues, and the R and S curves."""

    slope: float
    intercept: float
    per_residue: Curve
    """R: a residue's contacts, by its fractional rank from the most packed."""
    per_separation: Curve
    """S: the contacts at one separation, counted from both ends as in R, by fractional separation."""

    def total(self, length: int) -> int:
        """P, but at least N: the line falls to zero at about 30 residues."""
        return max(round(self.slope * length + self.intercept), length)

    def formulas(self) -> list[str]:
        """P, R and S as text."""
        curves = (self.per_residue, self.per_separation)
        return [
            f"{self.slope:.2f} N {self.intercept:+.1f}",
            *(f"{curve.linear:.2f} (1 - x) {curve.reciprocal:+.2f} (1 / (x + 0.2) - 1)" for curve in curves),
        ]

    def by_rank(self, length: int, contacts: int) -> np.ndarray:
        """R for each rank, scaled to a map with this many contacts."""
        curve = self.per_residue(np.linspace(0, 1, length))
        return curve * 2 * contacts / curve.sum()

    def by_separation(self, length: int, nearest: int = MIN_SEPARATION) -> np.ndarray:
        """The share of contacts at each separation from 0, among those `nearest` or more apart."""
        separation = np.arange(length)
        curve = np.where(separation >= nearest, self.per_separation(separation / length) + 1e-3, 0)
        return curve / curve.sum()


PAPER_LAWS = ContactLaws(3.21, -95.7, Curve(8.0, 1.0), Curve(7.0, 0.8))


def whole_chains(chains: Sequence[ChainContacts], lengths: tuple[int, int]) -> list[ChainContacts]:
    """The unbroken chains in a range of lengths, or every chain if those are too few.

    A gap would lose contacts and shorten separations.
    """
    chosen = [chain for chain in chains if chain.unbroken and lengths[0] <= chain.length <= lengths[1]]
    return chosen if len(chosen) >= _FEWEST_CHAINS else [chain for chain in chains if chain.count]


def rank_points(chains: Sequence[ChainContacts]) -> tuple[np.ndarray, np.ndarray]:
    """The observations behind R: fractional rank and contacts, for each residue."""
    ranks = [np.linspace(0, 1, chain.length) for chain in chains]
    return np.concatenate(ranks), np.concatenate([chain.by_rank for chain in chains])


def separation_points(chains: Sequence[ChainContacts]) -> tuple[np.ndarray, np.ndarray]:
    """The observations behind S: fractional separation and twice the contacts, for each separation."""
    beyond = slice(_HELIX_TURN + 1, None)
    fractions = [np.arange(chain.length)[beyond] / chain.length for chain in chains]
    counts = [np.pad(c.by_separation, (0, c.length - len(c.by_separation)))[beyond] for c in chains]
    return np.concatenate(fractions), 2.0 * np.concatenate(counts)


def fit_laws(chains: Sequence[ChainContacts]) -> ContactLaws:
    """Least-squares fits of P, R and S."""
    domains, middling = whole_chains(chains, DOMAIN_LENGTHS), whole_chains(chains, CURVE_LENGTHS)
    if len({chain.length for chain in domains}) < 2:
        raise StoreError(
            "the contact laws need chains of at least two lengths; load more with `kb ingest`, "
            "or use --db bundled"
        )
    slope, intercept = np.polyfit([c.length for c in domains], [c.count for c in domains], 1).tolist()
    curves = Curve.fit(*rank_points(middling)), Curve.fit(*separation_points(middling))
    return ContactLaws(slope, intercept, *curves)


def contact_energies(pair_counts: np.ndarray, composition: np.ndarray) -> np.ndarray:
    """Shape (20, 20), kcal/mol: -kT ln(observed / expected), with residues expected to meet by abundance."""
    observed = pair_counts + pair_counts.T
    shares = (composition + 1) / (composition + 1).sum()
    return mean_force((observed + 1) / (np.outer(shares, shares) * observed.sum() + 1))
