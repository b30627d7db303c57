"""The villin headpiece, with restraints measured on it and every energy term."""

from functools import cache

import numpy as np
from nmr_samples import villin

from kb.refine.system import System
from kb.statistics.torsions import PHI, PSI, torsion_atoms
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.geometry import dihedral
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.topology import build_topology
from kb.tasks.refine_statistics import refinement_statistics


def mixed_distances(structure, random, count=200):
    """Of one to four pairs each, and violated on either side or not at all."""
    starts = np.cumsum([0, *random.integers(1, 5, count)])
    pairs = np.array([random.choice(len(structure.xyz), 2, replace=False) for _ in range(starts[-1])])
    actual = DistanceRestraints(pairs, starts, *np.zeros((2, count))).distances(structure.xyz)
    lower = actual + random.uniform(-3, 2, count)
    return DistanceRestraints(pairs, starts, lower, np.where(np.arange(count) % 9, lower + 1, np.inf))


def backbone_dihedrals(structure, random):
    atoms = torsion_atoms(structure.slots, structure.types, structure.linked)[1:-1, [PHI, PSI]].reshape(-1, 4)
    centre = dihedral(*structure.xyz[atoms.T]) + random.normal(0, 1, len(atoms))
    return DihedralRestraints(atoms, centre, np.full(len(atoms), 0.3))


@cache
def villin_system():
    topology, random = build_topology(villin()), np.random.default_rng(0)
    statistics = refinement_statistics(KnowledgeBase("bundled", None), topology)
    return System(
        topology, statistics, mixed_distances(villin(), random), backbone_dihedrals(villin(), random)
    )


def energy_and_gradient(term, xyz, weight=1.0):
    gradient = np.zeros_like(xyz)
    term.refresh(xyz)
    return term.add(xyz, gradient, weight), gradient
