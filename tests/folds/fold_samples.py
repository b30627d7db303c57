"""A small made-up protein whose fold is known, and files that describe it."""

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

from kb.folds.distogram import LIMITS, background
from kb.folds.elements import Element, letters_of
from kb.folds.enumeration import LatticeFold
from kb.folds.topology import FoldTopology
from kb.folds.traces import TraceBuilder, ideal_trace, side_points
from kb.formats.coordinate_writer import write_models
from kb.structure.atoms import Structure

SEQUENCE = "MKVTVYVSGDEELAEKIAKLLEERGFDVEVKDGKVIVKGD"
TOPOLOGY = "A1+.b1-.A3+.A2-"


def elements_for(kinds, loop=4):
    elements, start = [], 1
    for kind in kinds:
        elements.append(Element(kind, start, start + (6 if kind == "E" else 13)))
        start = elements[-1].end + loop
    return tuple(elements)


def lattice_trace(text):
    """The ideal CA model of a topology string, and its elements."""
    topology = FoldTopology.parse(text)
    fold = LatticeFold(topology, elements_for(topology.kinds), 0.0)
    length = fold.elements[-1].end + 1
    return ideal_trace(fold, np.zeros((length, length)), np.random.default_rng(0)), fold.elements


def within_of(points, doubt=0.05):
    near = cdist(points, points)[..., None] < LIMITS
    return (1 - doubt) * near + doubt * background(len(points))


@cache
def protein():
    """The CA atoms and the secondary structure of `SEQUENCE`."""
    elements = (Element("E", 1, 7), Element("H", 10, 23), Element("E", 26, 31), Element("E", 33, 38))
    fold = LatticeFold(FoldTopology.parse(TOPOLOGY), elements, 0.0)
    random = np.random.default_rng(0)
    ideal = ideal_trace(fold, np.zeros((len(SEQUENCE),) * 2), random)
    ca = TraceBuilder(within_of(side_points(ideal), doubt=0.97)).build(fold, random)
    return ca, letters_of(elements, len(SEQUENCE))


def write_trace(path, ca, sequence=SEQUENCE):
    whole = Structure.from_sequences({"A": sequence})
    write_models(path, [whole.take_atoms(whole.atom_name == "CA").moved_to(ca)])
    return path


def write_inputs(folder, tag=""):
    """The sequence, its true contacts and its secondary structure; `tag` is put before the sequence."""
    ca, letters = protein()
    points = side_points(ca)
    pairs = np.argwhere(np.triu(cdist(points, points) < 8.5, 6)) + 1 + len(tag)
    texts = {
        "query.fasta": f">query\n{tag}{SEQUENCE}\n",
        "query.psicov": "".join(f"{i} {j} 0 8 0.9\n" for i, j in pairs),
        "query.ss": "C" * len(tag) + letters + "\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / "query.fasta", "--contacts", folder / "query.psicov", "--ss", folder / "query.ss"]
