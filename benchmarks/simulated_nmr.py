"""NMR-like restraints made from crystal structures, for tuning and for fitting."""

import re

import numpy as np

from kb.statistics.torsions import PHI, PSI, torsion_atoms
from kb.structure.chain import protein_chains
from kb.structure.chemistry import CA
from kb.structure.geometry import dihedral
from kb.structure.neighbours import pairs_within
from kb.structure.restraints import DihedralRestraints, DistanceRestraints

UNSEEN = re.compile(r"(SER HG|THR HG1|TYR HH|CYS HG|LYS HZ.|ARG HH..|HIS HD1|HIS HE2|... H\d)$")


def proton_groups(structure):
    """Per atom, a number shared by protons that are not told apart, or -1 for an atom that gives no peak."""
    groups, numbers = np.full(len(structure.xyz), -1), {}
    for atom in np.flatnonzero(structure.element == "H"):
        residue, name = structure.residue[atom], structure.atom_name[atom]
        kind = structure.residue_name[residue]
        if not UNSEEN.match(f"{kind} {name}"):
            stem = name if kind in ("TRP", "HIS") and name[1:2] != "B" else name[: max(len(name) - 1, 2)]
            groups[atom] = numbers.setdefault((residue, stem), len(numbers))
    return groups


def simulated_noes(structure, random, *, per_residue=12.0):
    """Upper limits in classes, from noisy distances. Short distances and buried protons are seen most."""
    groups = proton_groups(structure)
    protons = np.flatnonzero(groups >= 0)
    near = np.unique(np.sort(groups[protons[pairs_within(structure.xyz[protons], 5.5)]], axis=1), axis=0)
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    pairs = [
        [(a, b) for a in members[first] for b in members[second]] for first, second in near if first != second
    ]
    starts = np.cumsum([0, *map(len, pairs)])
    everything = DistanceRestraints(np.concatenate(pairs), starts, *np.zeros((2, len(pairs))))
    distance = everything.distances(structure.xyz)
    ends = everything.pairs[starts[:-1]]
    crowding = np.bincount(pairs_within(structure.xyz, 7.0).ravel())
    chance = (crowding[ends].min(axis=1) / crowding.max()) ** 2 / (1 + (distance / 3.8) ** 8)
    count = min(int(per_residue * len(structure.number)), len(chance))
    chosen = random.choice(len(chance), count, replace=False, p=chance / chance.sum())
    apparent = distance[chosen] * np.exp(random.normal(0, 0.12, count))
    upper = np.array([2.9, 3.6, 5.0, 6.0])[np.digitize(apparent, [2.6, 3.2, 4.6])]
    taken = everything.take(chosen)
    return DistanceRestraints(taken.pairs, taken.starts, np.zeros(count), upper)


def simulated_dihedrals(structure, random):
    """Phi and psi in helices and strands, with the errors of a prediction from chemical shifts."""
    (chain,) = protein_chains(structure).values()
    atoms = torsion_atoms(structure.slots, structure.types, structure.linked)[:, [PHI, PSI]]
    atoms = atoms[np.isin(chain.secondary, list(b"HE")) & (structure.slots[:, CA] >= 0)].reshape(-1, 4)
    atoms = atoms[(atoms >= 0).all(axis=1)]
    centre = dihedral(*structure.xyz[atoms.T]) + np.radians(random.normal(0, 10, len(atoms)))
    return DihedralRestraints(atoms, centre, np.full(len(atoms), np.radians(25)))
