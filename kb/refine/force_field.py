"""The terms of a protein's energy, and their weights."""

from dataclasses import dataclass

import numpy as np

from kb.refine.atom_types import AtomTypes
from kb.refine.hydrogen_bonds import HydrogenBonds
from kb.refine.packing import packing_term
from kb.refine.pair_tables import PairTables
from kb.refine.repulsion import Repulsion
from kb.refine.term import Term
from kb.refine.torsion_terms import TorsionTables, TorsionWells
from kb.refine.wells import AngleWells, DistanceWells
from kb.statistics.histograms import BIN_WIDTH
from kb.statistics.protein_distances import ProteinDistances
from kb.statistics.torsions import BINS, torsion_atoms, torsion_pairs
from kb.structure.chemistry import OTHER
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.templates import Terms
from kb.structure.topology import Topology

WEIGHTS = {
    "bonds": 300.0,
    "angles": 80.0,
    "impropers": 60.0,
    "peptides": 25.0,
    "methyls": 4.0,
    "repulsion": 4.0,
    "distance restraints": 5.0,
    "dihedral restraints": 40.0,
    "bounds": 0.2,
    "potentials": 0.02,
    "torsions": 0.45,
    "hydrogen bonds": 2.0,
    "packing": 1.0,
}
"""Times each term's own value, they give kcal/mol."""

DISTANCE_SWITCH = 1.0
DIHEDRAL_SWITCH = 0.4
_WEAK_STRIDE = 2
_POTENTIAL_BINS = 120
_POTENTIAL_FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Statistics:
    """What the database terms are made from. A term is left out if its part is None."""

    bounds: DistanceRestraints | None = None
    potentials: ProteinDistances | None = None
    torsions: np.ndarray | None = None
    """From `kb.statistics.torsions.torsion_potentials`."""
    hydrogen_bonds: np.ndarray | None = None
    """From `kb.statistics.hydrogen_bonds.hydrogen_bond_profiles`."""
    packing: np.ndarray | None = None
    """From `kb.refine.packing.fitted_packing`."""


def energy_terms(
    types: AtomTypes,
    statistics: Statistics,
    distances: DistanceRestraints | None = None,
    dihedrals: DihedralRestraints | None = None,
) -> dict[str, Term]:
    """The terms by their names in `WEIGHTS`."""
    topology = types.topology
    terms: dict[str, Term] = {
        "bonds": DistanceWells.of_bonds(topology.bonds),
        "angles": AngleWells(topology.angles),
        "impropers": TorsionWells.of_terms(topology.impropers),
        "peptides": TorsionWells.of_terms(topology.peptides),
        "methyls": TorsionWells.of_terms(_staggered_methyls(types), fold=3),
        "repulsion": Repulsion(types, np.ones(len(topology.built), bool)),
    }
    if distances:
        terms["distance restraints"] = DistanceWells(distances, switch=DISTANCE_SWITCH)
    if dihedrals:
        terms["dihedral restraints"] = TorsionWells(dihedrals, switch=DIHEDRAL_SWITCH)
    if statistics.bounds is not None:
        terms["bounds"] = DistanceWells(statistics.bounds, switch=DISTANCE_SWITCH, stride=_WEAK_STRIDE)
    if statistics.potentials is not None:
        terms["potentials"] = _mean_force_term(statistics.potentials)
    if statistics.torsions is not None:
        terms["torsions"] = _torsion_term(topology, statistics.torsions)
    if statistics.hydrogen_bonds is not None:
        terms["hydrogen bonds"] = HydrogenBonds(types, statistics.hydrogen_bonds)
    if statistics.packing is not None:
        terms["packing"] = packing_term(topology, statistics.packing)
    return terms


def _staggered_methyls(types: AtomTypes) -> Terms:
    rotors = types.topology.rotatable
    rotors = np.vstack([rotors, rotors[:, ::-1]])
    starts, near = types.bonded.indptr, types.bonded.indices
    rows = [
        (
            next(atom for atom in near[starts[b] : starts[b + 1]] if atom != c),
            b,
            c,
            next(atom for atom in near[starts[c] : starts[c + 1]] if atom != b),
        )
        for b, c in rotors[types.hydrogen_count[rotors[:, 1]] == 3].tolist()
    ]
    return Terms(np.array(rows, int).reshape(-1, 4), np.full(len(rows), np.pi))


def _mean_force_term(distances: ProteinDistances) -> PairTables:
    """-ln P in kT, from each distribution's peak, levelling off where nothing was observed."""
    rows, curves = np.unique(distances.table_row, return_inverse=True)
    probability = distances.probability[rows, :_POTENTIAL_BINS]
    relative = probability / probability.max(axis=1, keepdims=True)
    return PairTables(
        distances.pairs, curves, -np.log(relative + _POTENTIAL_FLOOR), BIN_WIDTH, stride=_WEAK_STRIDE
    )


def _torsion_term(topology: Topology, potentials: np.ndarray) -> TorsionTables:
    structure = topology.structure
    types = np.where(topology.standard, structure.types, OTHER)
    atoms = torsion_atoms(structure.slots, types, topology.linked)
    tables, pairs = torsion_pairs(types, atoms.min(axis=-1) >= 0)
    torsions, pairs = np.unique(pairs, return_inverse=True)
    tables, table_of = np.unique(tables, return_inverse=True)
    return TorsionTables(
        atoms.reshape(-1, 4)[torsions],
        pairs.reshape(-1, 2),
        table_of,
        potentials.reshape(-1, BINS, BINS)[tables],
    )
