"""What the non-bonded terms need to know about each atom of a topology."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kb.structure.topology import Topology

# fmt: off
_RADII = {
    "H": 1.22, "C": 1.72, "N": 1.55, "O": 1.42, "S": 1.80, "SE": 1.90, "P": 1.80, "F": 1.35, "CL": 1.75,
    "BR": 1.85, "I": 1.98,
}
# fmt: on
_ION_RADIUS = 0.6
_POLAR_HYDROGEN_RADIUS = 1.05
_AROMATIC_HYDROGEN_RADIUS = 1.10
_PLANAR_CARBON_RADIUS = 1.67


@dataclass(frozen=True, eq=False)
class AtomTypes:
    topology: Topology

    @cached_property
    def bonded(self) -> sparse.csr_array:
        """The symmetric adjacency matrix of the atoms."""
        pairs, size = self.topology.bonds.atoms, len(self.topology.built)
        matrix = sparse.csr_array((np.ones(len(pairs), np.int32), tuple(pairs.T)), shape=(size, size))
        return matrix + matrix.T

    @cached_property
    def degree(self) -> np.ndarray:
        return np.diff(self.bonded.indptr)

    @cached_property
    def base(self) -> np.ndarray:
        """The first atom that each is bonded to, or itself."""
        base = np.arange(len(self.degree))
        self.bonded.sort_indices()
        base[self.degree > 0] = self.bonded.indices[self.bonded.indptr[:-1][self.degree > 0]]
        return base

    @cached_property
    def hydrogen(self) -> np.ndarray:
        return self.topology.structure.element == "H"

    @cached_property
    def hydrogen_count(self) -> np.ndarray:
        return self.bonded @ self.hydrogen.astype(int)

    @cached_property
    def polar_hydrogen(self) -> np.ndarray:
        return self.hydrogen & np.isin(self.topology.structure.element[self.base], ("N", "O"))

    @cached_property
    def acceptor(self) -> np.ndarray:
        element = self.topology.structure.element
        return (element == "O") | ((element == "N") & (self.degree == 2) & (self.hydrogen_count == 0))

    @cached_property
    def donor(self) -> np.ndarray:
        """Heavy atoms that carry a polar hydrogen, or might in a ligand that was given without any."""
        structure = self.topology.structure
        unknown = ~self.topology.standard[structure.residue]
        return np.isin(structure.element, ("N", "O")) & ((self.hydrogen_count > 0) | unknown)

    @cached_property
    def radius(self) -> np.ndarray:
        """Van der Waals radii, in angstrom."""
        element = self.topology.structure.element
        radius = np.array([_RADII.get(name, _ION_RADIUS) for name in element.tolist()])
        planar_carbon = (element == "C") & (self.degree == 3)
        radius[planar_carbon] = _PLANAR_CARBON_RADIUS
        radius[self.hydrogen & planar_carbon[self.base]] = _AROMATIC_HYDROGEN_RADIUS
        radius[self.polar_hydrogen] = _POLAR_HYDROGEN_RADIUS
        return radius

    @cached_property
    def closeness(self) -> sparse.csr_array:
        """1 for atoms four bonds apart, 2 for three bonds, 3 for fewer, and 0 for all others."""
        step = self.bonded + sparse.eye_array(len(self.degree), dtype=np.int32, format="csr")
        two = step @ step
        return sum((reached > 0).astype(np.int8) for reached in (two, two @ step, two @ two))
