"""Steric clashes as MolProbity defines them: van der Waals spheres that overlap by 0.4 angstrom or more."""

from dataclasses import dataclass

import numpy as np

from kb.structure.neighbours import pairs_within
from kb.structure.topology import Topology

OVERLAP = 0.4

# The radii of Word et al. (1999), with hydrogens at their nuclei. Metals are left out: they bind closer.
_RADIUS = {
    "H": 1.17,
    "C": 1.70,
    "N": 1.55,
    "O": 1.40,
    "S": 1.80,
    "SE": 1.90,
    "P": 1.80,
    "F": 1.30,
    "CL": 1.77,
}
_POLAR_OR_AROMATIC_HYDROGEN = 1.0
_CARBONYL_CARBON, _AROMATIC_CARBON = 1.65, 1.75
_DOT_SPACING_LOSS = 0.01
"""Probe samples spheres with dots, which miss the deepest point of an overlap by about this much."""


@dataclass(frozen=True, eq=False)
class ClashFinder:
    radius: np.ndarray
    """NaN for atoms that are not judged."""
    donor: np.ndarray
    acceptor: np.ndarray
    near_in_bonds: np.ndarray
    """Sorted codes, first * atoms + second, of the pairs that bonds keep close."""

    @classmethod
    def of(cls, topology: Topology) -> "ClashFinder":
        structure, bonds = topology.structure, topology.bonds.atoms
        element, both_ways = structure.element, np.vstack([bonds, bonds[:, ::-1]])
        atom, partner = both_ways[np.argsort(both_ways[:, 0], kind="stable")].T

        def bonded_to(mask: np.ndarray) -> np.ndarray:
            return np.bincount(atom, mask[partner], len(element)) > 0

        degree = np.bincount(atom, minlength=len(element))
        hydrogen, flat_carbon = element == "H", (element == "C") & (degree == 3)
        carbonyl = flat_carbon & bonded_to((element == "O") & (degree == 1))
        aromatic = flat_carbon & ~carbonyl & (structure.residue_name[structure.residue] != "ARG")
        donor = hydrogen & bonded_to(np.isin(element, ["N", "O", "S"]))
        radius = np.array([_RADIUS.get(symbol, np.nan) for symbol in element.tolist()])
        radius[donor | (hydrogen & bonded_to(flat_carbon))] = _POLAR_OR_AROMATIC_HYDROGEN
        radius[carbonyl], radius[aromatic] = _CARBONYL_CARBON, _AROMATIC_CARBON
        radius[degree == 0] = np.nan  # water without hydrogens, and ions
        # A model is not to blame for atoms that it lacks, unless its own atoms say where they lie.
        side_chain = np.isin(structure.atom_name, ["ND1", "NE2"]) & (degree == 3)
        histidine = side_chain & (structure.residue_name[structure.residue] == "HIS")
        uncertain = (topology.built & ~hydrogen) | np.isin(element, ["O", "S"]) | histidine
        radius[topology.built & (~hydrogen | bonded_to(uncertain))] = np.nan
        acceptor = np.isin(element, ["O", "S"]) | ((element == "N") & (degree == 2)) | aromatic
        return cls(radius, donor, acceptor, _near_in_bonds(atom, partner, hydrogen))

    def clashes(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clashing pairs of atoms, shape (clashes, 2), and their overlaps."""
        pairs = pairs_within(xyz, 2 * max(_RADIUS.values()) - OVERLAP).astype(np.int64)
        first, second = pairs.T
        overlap = self.radius[first] + self.radius[second] - np.linalg.norm(xyz[first] - xyz[second], axis=1)
        hydrogen_bond = (self.donor[first] & self.acceptor[second]) | (
            self.donor[second] & self.acceptor[first]
        )
        codes = first * len(xyz) + second
        bonded = self.near_in_bonds.take(np.searchsorted(self.near_in_bonds, codes), mode="clip") == codes
        found = (overlap >= OVERLAP + _DOT_SPACING_LOSS) & ~hydrogen_bond & ~bonded
        return pairs[found], overlap[found]


def _near_in_bonds(atom: np.ndarray, partner: np.ndarray, hydrogen: np.ndarray) -> np.ndarray:
    """Pairs up to three bonds apart, or four if one is a hydrogen. Bonds are listed both ways, by `atom`."""
    starts = np.searchsorted(atom, np.arange(len(hydrogen) + 1))
    origin = tip = np.arange(len(hydrogen))
    codes = [origin * (len(hydrogen) + 1)]
    for steps in range(1, 5):
        degree = starts[tip + 1] - starts[tip]
        rows = np.repeat(starts[tip] - np.cumsum(degree) + degree, degree) + np.arange(degree.sum())
        origin, tip = np.repeat(origin, degree), partner[rows]
        kept = (origin < tip) & ((steps < 4) | hydrogen[origin] | hydrogen[tip])
        codes.append(origin[kept] * len(hydrogen) + tip[kept])
    return np.unique(np.concatenate(codes))
