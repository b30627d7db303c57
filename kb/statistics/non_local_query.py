"""The distribution and potential of one pair of heavy-atom types at long sequence separation."""

from dataclasses import replace
from typing import Any

import numpy as np

from kb.statistics import non_local
from kb.statistics.bounds import TEMPERATURE, mean_force
from kb.statistics.distance_type import DistanceType, slots_of
from kb.statistics.distribution import Distribution, Observations, describe
from kb.statistics.environment_tables import ATOM_TYPE, ATOM_WIDTH, MIN_SEPARATION, PAIR_ROW
from kb.statistics.histograms import ANY, BIN_WIDTH, bin_centres
from kb.statistics.status import Status
from kb.structure.chemistry import AMINO_ACIDS

_LENGTHS = ("mean", "sd", "lower", "upper", "density_lower", "density_upper")


def non_local_distribution(
    counts: np.ndarray,
    statistics: Status,
    first: str,
    second: str,
    *,
    raw: bool = False,
    k: float = 2.0,
    temperature: float = TEMPERATURE,
    weight: float = 1.0,
) -> Distribution:
    """From the tally `atom_distances`, for atoms such as `ALA:CB` and `X:O`, in either order.

    Only distances under 10 angstrom are counted. The energy is relative to the reference state.
    """
    kind = DistanceType.parse(first, second)
    types = _atom_types(kind.first, kind.first_atom), _atom_types(kind.last, kind.last_atom)
    rows = np.unique(PAIR_ROW[np.ix_(*types)])
    own = counts[rows].sum(axis=0)
    prior = np.average(
        non_local.atom_distance_prior(counts)[rows], axis=0, weights=counts[rows].sum(axis=1) + 1
    )
    smoothed = non_local.smoothed_distances(own, prior)
    # `describe` works in the narrower bins of the local tables, so its lengths are stretched afterwards.
    centres = np.rint(1000 * bin_centres(len(own))).astype(int).astype(object)
    seen = Observations(own, (int(own @ centres), int(own @ centres**2)), smoothed, statistics)
    found = describe(kind, seen, raw=raw, k=k, temperature=temperature, weight=weight)
    lengths: dict[str, Any] = {name: getattr(found, name) * ATOM_WIDTH / BIN_WIDTH for name in _LENGTHS}
    odds = found.probability / non_local.expected_distances(smoothed, non_local.reference_state(counts))
    return replace(
        found,
        type=f"{kind}, {MIN_SEPARATION} or more residues apart",
        bin_width=ATOM_WIDTH,
        energy=mean_force(odds if raw else odds + non_local.LEAST_ODDS, temperature, weight),
        **lengths,
    )


def _atom_types(residue: int, atom: str) -> list[int]:
    slots = slots_of(atom)
    kinds = range(len(AMINO_ACIDS)) if residue == ANY else [residue]
    return [ATOM_TYPE[kind, slots[kind]] for kind in kinds if slots[kind] >= 0]
