"""The packing potential: how heavy atoms attract and avoid each other, water's part included."""

from functools import cache
from importlib.resources import files

import numpy as np

from kb.refine.pair_tables import ClassTables
from kb.structure.topology import Topology

WIDTH = 0.5
BINS = 14
SEPARATION = 2
_STRIDE = 3
_CHAIN_BREAK = 10

# "*" is any residue; a named residue goes before it.
CLASSES = {
    "amide N": "*:N",
    "alpha C": "*:CA",
    "glycine C": "GLY:CA",
    "carbonyl C": "*:C",
    "carbonyl O": "*:O",
    "beta C": "*:CB",
    "aliphatic C": "VAL:CB ILE:CB ILE:CG1 LEU:CB LEU:CG MET:CB MET:CG CYS:CB PHE:CB TYR:CB TRP:CB",
    "methyl C": "VAL:CG1 VAL:CG2 ILE:CG2 ILE:CD1 LEU:CD1 LEU:CD2 MET:CE",
    "short methyl C": "ALA:CB THR:CG2",
    "aromatic C": "PHE:* TYR:* TRP:*",
    "sulfur": "CYS:SG MET:SD",
    "proline ring": "PRO:N PRO:CB PRO:CG PRO:CD",
    "linker C": "GLU:CG GLN:CG LYS:CG LYS:CD ARG:CG ARG:CD",
    "polar ring or amide": "HIS:* TRP:NE1 ASN:CG GLN:CD",
    "side-chain amide": "ASN:OD1 ASN:ND2 GLN:OE1 GLN:NE2",
    "hydroxyl O": "SER:OG THR:OG1 TYR:OH",
    "carboxylate": "ASP:* GLU:* *:OXT",
    "guanidinium": "ARG:*",
    "ammonium": "LYS:CE LYS:NZ",
}
_CLASS_OF = {atom: index for index, atoms in enumerate(CLASSES.values()) for atom in atoms.split()}


@cache
def fitted_packing() -> np.ndarray:
    """The tables that ship with the package, shape (classes, classes, `BINS`), in kcal/mol."""
    with (files("kb") / "data" / "packing.npz").open("rb") as file:
        return np.load(file)["tables"].astype(float)


def packing_term(topology: Topology, tables: np.ndarray) -> ClassTables:
    """The term for the heavy atoms of the standard residues."""
    structure = topology.structure
    atoms = np.flatnonzero((structure.element != "H") & topology.standard[structure.residue])
    residues = structure.residue[atoms]
    names = zip(structure.residue_name[residues].tolist(), structure.atom_name[atoms].tolist(), strict=True)
    classes = np.array([_class_of(*name) for name in names], int)
    position = np.cumsum(np.where(topology.layout.before < 0, _CHAIN_BREAK, 1))[residues]
    return ClassTables(atoms, classes, position, tables, width=WIDTH, separation=SEPARATION, stride=_STRIDE)


@cache
def _class_of(residue: str, atom: str) -> int:
    if residue == "MSE":
        residue, atom = "MET", atom.replace("SE", "SD")
    return next(
        _CLASS_OF[key] for key in (f"{residue}:{atom}", f"*:{atom}", f"{residue}:*") if key in _CLASS_OF
    )
