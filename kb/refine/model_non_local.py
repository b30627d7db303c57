"""The non-local potentials as terms of the engine. Their tables are from `kb.statistics.non_local`, in kT."""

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
from kb.structure.chemistry import CA, CB, C, N, O
from kb.structure.topology import Topology

_BINS, _FADING_BINS = 32, 6
_HIGHEST = 1.0
"""Keeping atoms apart is left to the repulsion."""
_STRIDE = 3


def non_local_term(topology: Topology, energies: np.ndarray) -> ClassTables:
    """From `atom_distances`. Each curve is shifted and faded to zero at 7.5 angstrom, for speed."""
    structure = topology.structure
    residues, slots = np.nonzero((structure.slots >= 0) & topology.standard[:, None])
    atoms = structure.slots[residues, slots]
    types, classes = np.unique(ATOM_TYPE[structure.types[residues], slots], return_inverse=True)
    curves = energies[:, :_BINS] - energies[:, _BINS - _FADING_BINS : _BINS].mean(axis=1, keepdims=True)
    curves = np.minimum(curves, _HIGHEST) * np.clip((_BINS - 2 - np.arange(_BINS)) / _FADING_BINS, 0, 1)
    return ClassTables(
        atoms,
        classes,
        _positions(topology)[atoms],
        curves[PAIR_ROW[np.ix_(types, types)]],
        width=ATOM_WIDTH,
        separation=MIN_SEPARATION,
        stride=_STRIDE,
    )


def group_term(topology: Topology, energies: np.ndarray) -> FrameTables:
    """From `group_surroundings`: heavy atoms around each side chain's tip, carbonyl and amide."""
    structure = topology.structure
    slots, types = structure.slots[topology.standard], structure.types[topology.standard].astype(int)
    tips = np.take_along_axis(slots, GROUP_SLOTS[types], axis=1)
    return FrameTables(
        np.vstack([tips, slots[:, [O, C, CA]], slots[:, [N, CA, C]]])[:, [0, 1, 2, 1]],
        np.concatenate([types, np.full(len(types), CARBONYL), np.full(len(types), AMIDE)]),
        slots[slots >= 0],
        ATOM_CLASS[types][slots >= 0],
        _positions(topology),
        energies,
        width=GROUP_WIDTH,
        separation=MIN_SEPARATION,
    )


def residue_term(topology: Topology, energies: np.ndarray) -> FrameTables:
    """From `residue_positions`: the CB atoms around each residue. Glycine is left out."""
    structure = topology.structure
    residues = topology.standard & (structure.slots[:, CB] >= 0)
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


def _positions(topology: Topology) -> np.ndarray:
    """Each atom's place along the sequence."""
    structure = topology.structure
    new_chain = structure.chain[1:] != structure.chain[:-1]
    return sequence_positions(structure.number, topology.linked, new_chain)[structure.residue]
