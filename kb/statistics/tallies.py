"""The dense tables that are summed over a set's representatives.

To add a statistic, list its counting function here: `kb db upgrade` and the next load fill it from the
stored chains.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kb.statistics.contacts import count_residue_pairs
from kb.statistics.hydrogen_bonds import count_hydrogen_bonds
from kb.statistics.torsions import count_torsion_pairs
from kb.structure.chain import Chain
from kb.structure.chemistry import OTHER


def count_composition(chain: Chain) -> np.ndarray:
    return np.bincount(chain.types, minlength=OTHER + 1)[:OTHER]


TALLIES: dict[str, Callable[[Chain], np.ndarray]] = {
    "composition": count_composition,
    "contacts_centroid": partial(count_residue_pairs, definition="centroid"),
    "contacts_cb": partial(count_residue_pairs, definition="cb"),
    "hydrogen_bonds": count_hydrogen_bonds,
    "torsion_pairs": count_torsion_pairs,
}
