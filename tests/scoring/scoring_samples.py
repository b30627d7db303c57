"""The villin headpiece as a predictor might write it, and worse versions of it."""

from dataclasses import replace
from functools import cache

import numpy as np
from nmr_samples import villin

from kb.refine.model_force_field import ModelForceField
from kb.statistics.scoring import Scorer
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA


@cache
def bundled():
    return KnowledgeBase("bundled")


@cache
def scorer(backbone=False):
    return Scorer.from_tallies(bundled().tally, backbone=backbone)


@cache
def force_field():
    return ModelForceField.from_tallies(bundled().tally)


@cache
def model():
    return villin().take_atoms(villin().element != "H")


def shaken(size, seed=0):
    """Each residue shifted at random, by `size` angstrom along each axis."""
    shifts = np.random.default_rng(seed).normal(0, size, (35, 3))
    return model().moved_to(model().xyz + shifts[model().residue])


def swollen(factor):
    """The residues moved apart, each as a whole."""
    ca = model().positions(CA)
    return model().moved_to(model().xyz + (factor - 1) * (ca - ca.mean(axis=0))[model().residue])


def with_column(structure, values):
    """With a value for each residue in the B column."""
    return replace(structure, b_factor=np.asarray(values, float)[structure.residue])


def burial(structure):
    """Per residue, from 0 for the one furthest from the centre to 1 for the nearest."""
    ca = structure.positions(CA)
    distance = np.linalg.norm(ca - ca.mean(axis=0), axis=1)
    return (distance.max() - distance) / np.ptp(distance)


def molecule(name, atoms, xyz, number, chain="A"):
    """A ligand, ion or water; `atoms` maps names to elements."""
    return Structure(
        chain=np.array([chain]),
        segment=np.array([""]),
        number=np.array([number]),
        insertion=np.array([""]),
        residue_name=np.array([name]),
        residue=np.zeros(len(atoms), int),
        atom_name=np.array(list(atoms)),
        element=np.array(list(atoms.values())),
        b_factor=np.zeros(len(atoms)),
        xyz=np.array(xyz, float).reshape(-1, 3),
    )
