"""How many of a map's best pairs are contacts in a structure."""

from dataclasses import dataclass

import numpy as np

from kb.contacts.contact_map import MAX_LENGTH, ContactMap, separations
from kb.errors import InputError
from kb.statistics.contacts import CUTOFF, contact_points
from kb.structure.atoms import Structure
from kb.structure.chain import protein_chains
from kb.structure.chemistry import OTHER, sequence_types
from kb.structure.mapping import chain_residues, map_sequence

BANDS = {"short": (6, 11), "medium": (12, 23), "long": (24, MAX_LENGTH), "all": (6, MAX_LENGTH)}
_LEAST_IDENTITY = 0.3


@dataclass(frozen=True)
class Precision:
    """The share of true contacts among the best L/5, L/2 and L pairs of a band; NaN if it has no pair."""

    top_l5: float
    top_l2: float
    top_l: float
    pairs: int
    """The band's scored pairs that the structure covers. Fewer than L shorten the lists."""
    contacts: int
    """The band's contacts in the structure."""


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a map's positions lie in a structure."""

    residues: np.ndarray
    """For each position its residue's index, or -1."""
    chain: str
    by: str
    """`alignment`, or for a map without a sequence `order` or `number`."""
    identity: float


def place(contacts: ContactMap, structure: Structure, *, chain: str | None = None) -> Placement:
    chains = chain_residues(structure)
    if not chains:
        raise InputError("it has no protein chain")
    if chain is not None and chain not in chains:
        raise InputError(f"it has no chain {chain!r}, only {', '.join(map(repr, chains))}")
    types = sequence_types(contacts.sequence)
    if (types == OTHER).all():
        name = next(iter(chains)) if chain is None else chain
        return _place_without_sequence(contacts, structure, name, chains[name])
    residues = map_sequence(contacts.sequence, structure, chain=chain)
    compared = (residues >= 0) & (types != OTHER)
    identical = int((structure.types[residues[compared]] == types[compared]).sum())
    name = str(structure.chain[residues.max()])
    if not identical or identical < _LEAST_IDENTITY * min((types != OTHER).sum(), len(chains[name])):
        raise InputError(f"no chain fits the map's sequence: only {identical} of {len(types)} residues match")
    return Placement(residues, name, "alignment", identical / int(compared.sum()))


def _place_without_sequence(
    contacts: ContactMap, structure: Structure, name: str, own: np.ndarray
) -> Placement:
    if len(own) == len(contacts):
        return Placement(own, name, "order", np.nan)
    positions = structure.number[own] - contacts.first_number
    if positions.min() < 0 or positions.max() >= len(contacts) or (np.diff(positions) <= 0).any():
        raise InputError(
            f"the map has no sequence, and its {len(contacts)} positions fit neither the {len(own)} residues "
            f"of chain {name!r} nor their numbers; give the sequence with --sequence"
        )
    residues = np.full(len(contacts), -1)
    residues[positions] = own
    return Placement(residues, name, "number", np.nan)


def observed_distances(structure: Structure, placement: Placement, definition: str) -> np.ndarray:
    """Distances between the map's positions, NaN where the structure has no residue."""
    points = np.full((len(structure.types) + 1, 3), np.nan)  # the spare row is index -1
    own = np.flatnonzero(structure.in_peptide & (structure.chain == placement.chain))
    if not len(own):
        raise InputError(f"chain {placement.chain!r} has no bonded residues")
    points[own] = contact_points(protein_chains(structure)[placement.chain], definition)
    return np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in points[placement.residues].T))


def precision_by_band(contacts: ContactMap, distances: np.ndarray) -> dict[str, Precision]:
    """Pairs that the structure does not cover are passed over; L is the map's length."""
    first, second = contacts.ranked()
    length, apart = len(contacts), separations(len(contacts))
    result = {}
    for name, (low, high) in BANDS.items():
        in_band = (apart >= low) & (apart <= high) & np.isfinite(distances)
        hits = distances[first, second][in_band[first, second]] < CUTOFF
        l5, l2, l1 = (float(hits[: max(length // n, 1)].mean()) if len(hits) else np.nan for n in (5, 2, 1))
        result[name] = Precision(l5, l2, l1, len(hits), int((distances[in_band] < CUTOFF).sum()) // 2)
    return result
