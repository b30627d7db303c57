"""Structures for the tests of analysis, and brute-force versions of its matrices."""

from pathlib import Path

import numpy as np
import openmm.app
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from kb.analysis.residues import ca_trace
from kb.formats.coordinate_writer import write_models
from kb.structure.atoms import Structure
from kb.tasks.analyze import load_protein

VILLIN = Path(openmm.app.__file__).parent / "data" / "test.pdb"
PRODY = dict(np.load(Path(__file__).parent / "prody" / "results.npz"))


def villin():
    return load_protein(VILLIN)


def trace_of(xyz, **sequences):
    return ca_trace(Structure.from_sequences(sequences or {"A": "A" * len(xyz)})).moved_to(xyz)


def written(path, *models):
    write_models(path, models)
    return path


def lattice(shape, *, noise=0.8, seed=0):
    grid = np.stack(np.meshgrid(*map(range, shape)), axis=-1).reshape(-1, 3)
    return 5.0 * grid + np.random.default_rng(seed).normal(0, noise, grid.shape)


def tumbled(xyz, rng):
    return xyz @ Rotation.random(random_state=rng).as_matrix() + rng.normal(0, 10, 3)


def kirchhoff(xyz, cutoff):
    contacts = (cdist(xyz, xyz) <= cutoff) - np.eye(len(xyz))
    return np.diag(contacts.sum(axis=1)) - contacts


def hessian(xyz, cutoff):
    along, distance = xyz[:, None] - xyz, cdist(xyz, xyz) + np.diag(np.full(len(xyz), np.inf))
    blocks = -np.einsum("ija,ijb,ij->iajb", along, along, (distance <= cutoff) / distance**2)
    blocks[range(len(xyz)), :, range(len(xyz))] = -blocks.sum(axis=2)
    return blocks.reshape(xyz.size, xyz.size)
