"""pLDDT in the B column: telling it from B-factors, and the coordinate error that it implies."""

import numpy as np

from kb.errors import InputError
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, OTHER, C
from kb.structure.neighbours import pairs_within

_LOWEST, _CONFIDENT = 10.0, 50.0
_NEIGHBOURHOOD = 10.0


def find_plddt(structure: Structure, *, declared: bool = False) -> np.ndarray | None:
    """Each residue's pLDDT from 0 to 100 (NaN without a CA), or None if the B column holds something else.

    The column may run to 1 or to 100. pLDDT is highest in a protein's core, where B-factors and estimated
    errors are lowest. With `declared`, only the range is checked.
    """
    known = (structure.types != OTHER) & (structure.slots[:, CA] >= 0)
    alpha = structure.slots[known, CA]
    values = structure.b_factor[alpha]
    if not (values.min() >= 0 and (0 < values.max() <= 1 or _LOWEST <= values.max() <= 100)):
        if declared:
            raise InputError(
                f"the B column runs from {values.min():g} to {values.max():g}, so it is not pLDDT; "
                "leave out --plddt"
            )
        return None
    values = values * (100 if values.max() <= 1 else 1)
    if not (declared or _looks_like_plddt(structure, alpha, values)):
        return None
    plddt = np.full(len(known), np.nan)
    plddt[known] = values
    return plddt


def expected_error(plddt: np.ndarray) -> np.ndarray:
    """In angstrom, by the usual empirical rule: 1.5 at a pLDDT of 70, and 0.55 at 95."""
    return 1.5 * np.exp(4 * (0.7 - plddt / 100))


def _looks_like_plddt(structure: Structure, alpha: np.ndarray, values: np.ndarray) -> bool:
    carbon = structure.slots[structure.residue[alpha], C]
    one_a_residue = (structure.b_factor[alpha] == structure.b_factor[carbon])[carbon >= 0].all()
    if values.min() < _LOWEST or not (one_a_residue or np.median(values) > _CONFIDENT):
        return False
    neighbours = np.bincount(pairs_within(structure.xyz[alpha], _NEIGHBOURHOOD).ravel(), minlength=len(alpha))
    return bool(np.ptp(values) > 0 and (values - values.mean()) @ (neighbours - neighbours.mean()) > 0)
