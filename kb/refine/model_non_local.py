"""The non-local distance potential as a term of the engine."""

import numpy as np

from kb.refine.pair_tables import ClassTables
from kb.statistics.environment import sequence_positions
from kb.statistics.environment_tables import ATOM_TYPE, ATOM_WIDTH, MIN_SEPARATION, PAIR_ROW
from kb.structure.chemistry import OTHER
from kb.structure.topology import Topology


def non_local_term(
    topology: Topology, energies: np.ndarray, bins=32, taper=6, stride=3, separation=MIN_SEPARATION, cap=1.0
) -> ClassTables:
    structure = topology.structure
    residues, slots = np.nonzero((structure.slots >= 0) & (structure.types != OTHER)[:, None])
    types, classes = np.unique(ATOM_TYPE[structure.types[residues], slots], return_inverse=True)
    linked = topology.layout.after == np.arange(len(structure.number)) + 1
    position = sequence_positions(structure.number, linked, structure.chain[1:] != structure.chain[:-1])
    curves = np.minimum(
        energies[:, :bins] - energies[:, bins - taper : bins].mean(axis=1, keepdims=True), cap
    )
    curves *= np.clip((bins - 2 - np.arange(bins)) / taper, 0, 1)
    return ClassTables(
        structure.slots[residues, slots],
        classes,
        position[residues],
        curves[PAIR_ROW[np.ix_(types, types)]],
        width=ATOM_WIDTH,
        separation=separation,
        stride=stride,
    )
