"""The non-local distance potential as a term of the engine."""

import numpy as np

from kb.refine.model_frames import FrameTables
from kb.refine.pair_tables import ClassTables
from kb.statistics.environment import sequence_positions
from kb.statistics.environment_tables import (
    AMIDE,
    ATOM_CLASS,
    ATOM_TYPE,
    ATOM_WIDTH,
    CARBONYL,
    GROUP_SLOTS,
    GROUP_WIDTH,
    MIN_SEPARATION,
    PAIR_ROW,
    RESIDUE_WIDTH,
)
from kb.structure.chemistry import CA, CB, OTHER, C, N, O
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


def _positions(topology: Topology) -> np.ndarray:
    """Each atom's place along the sequence."""
    structure = topology.structure
    linked = topology.layout.after == np.arange(len(structure.number)) + 1
    return sequence_positions(structure.number, linked, structure.chain[1:] != structure.chain[:-1])[
        structure.residue
    ]


def group_term(topology: Topology, energies: np.ndarray) -> FrameTables:
    structure = topology.structure
    residues = np.flatnonzero(topology.standard)
    slots, types = structure.slots[residues], structure.types[residues].astype(int)
    tips = np.take_along_axis(slots, GROUP_SLOTS[types], axis=1)
    frames = np.vstack([tips, slots[:, [O, C, CA]], slots[:, [N, CA, C]]])[:, [0, 1, 2, 1]]
    kinds = np.concatenate([types, np.full(len(types), CARBONYL), np.full(len(types), AMIDE)])
    atoms, classes = slots[slots >= 0], ATOM_CLASS[types][slots >= 0]
    return FrameTables(
        frames,
        kinds,
        atoms,
        classes,
        _positions(topology),
        energies,
        width=GROUP_WIDTH,
        separation=MIN_SEPARATION,
    )


def residue_term(topology: Topology, energies: np.ndarray) -> FrameTables:
    structure = topology.structure
    residues = np.flatnonzero(topology.standard & (structure.slots[:, CB] >= 0))
    slots, types = structure.slots[residues], structure.types[residues].astype(int)
    return FrameTables(
        slots[:, [CB, CA, C, N]],
        types,
        slots[:, CB],
        types,
        _positions(topology),
        energies,
        width=RESIDUE_WIDTH,
        separation=MIN_SEPARATION,
    )
