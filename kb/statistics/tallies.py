"""The dense tables that are summed over a set's representatives.

To add a statistic, list its counting function here: `kb db upgrade` and the next load fill it from the
stored chains.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from kb.statistics.contacts import count_residue_pairs
from kb.statistics.environment import Environment, sequence_positions
from kb.statistics.environment_kernels import add_visits
from kb.statistics.environment_tables import SHAPES
from kb.statistics.hydrogen_bonds import count_hydrogen_bonds
from kb.statistics.torsions import count_torsion_pairs
from kb.structure.chain import Chain
from kb.structure.chemistry import OTHER


def count_composition(chain: Chain) -> np.ndarray:
    return np.bincount(chain.types, minlength=OTHER + 1)[:OTHER]


@lru_cache(maxsize=1)
def _environment(chain: Chain) -> Environment:
    """The non-local tallies of a chain share its frames and neighbour lists."""
    return Environment(chain.types, chain.xyz, sequence_positions(chain.number, chain.linked))


@dataclass(frozen=True)
class NonLocalTally:
    """A table so large that a chain is best added to the total in place."""

    name: str

    def __call__(self, chain: Chain) -> np.ndarray:
        return self.add_to(None, chain, 1)

    def add_to(self, total: np.ndarray | None, chain: Chain, sign: int) -> np.ndarray:
        total = np.zeros(SHAPES[self.name], np.int32) if total is None else total
        add_visits(total.reshape(-1), getattr(_environment(chain), self.name)()[0], sign)
        return total


TALLIES: dict[str, Callable[[Chain], np.ndarray]] = {
    "composition": count_composition,
    "contacts_centroid": partial(count_residue_pairs, definition="centroid"),
    "contacts_cb": partial(count_residue_pairs, definition="cb"),
    "hydrogen_bonds": count_hydrogen_bonds,
    "torsion_pairs": count_torsion_pairs,
    **{name: NonLocalTally(name) for name in SHAPES},
}
WITHIN_WINDOWS = ("composition", "torsion_pairs")
"""These look no further than a residue's bonded neighbours, so many chains can be counted at once."""
