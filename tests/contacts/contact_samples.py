"""Alignments and structures with known answers."""

import numpy as np

from kb.contacts.contact_map import ContactMap, separations
from kb.statistics.contact_laws import ContactLaws, Curve
from kb.structure.chemistry import sequence_of

LAWS = ContactLaws(3.2, -90.0, Curve(9.0, 0.5), Curve(2.5, 4.0))
PLANTED = [(2, 30), (5, 21), (11, 37), (16, 26)]


def coupled_family(rows=400, columns=40, seed=0, pairs=PLANTED):
    """Independent columns, but for the planted pairs, in which one residue follows from the other."""
    rng = np.random.default_rng(seed)
    profiles = rng.dirichlet(np.full(20, 0.5), columns)
    residues = np.column_stack([rng.choice(20, rows, p=profile) for profile in profiles])
    for i, j in pairs:
        follows = rng.random(rows) < 0.7
        residues[follows, j] = rng.permutation(20)[residues[follows, i]]
    residues[1:][rng.random((rows - 1, columns)) < 0.03] = 20
    return residues.astype(np.uint8)


def write_fasta(path, residues):
    path.write_text(
        "".join(f">s{n}\n{sequence_of(row).replace('X', '-')}\n" for n, row in enumerate(residues))
    )
    return path


def random_map(length=30, seed=0, first_number=1):
    rng = np.random.default_rng(seed)
    scores = rng.random((length, length))
    scores = np.where(separations(length) >= 6, (scores + scores.T) / 2, np.nan)
    return ContactMap(sequence_of(rng.integers(0, 20, length)), scores, first_number)


def best_pairs(contacts, count):
    first, second = contacts.ranked()
    return set(zip(first[:count].tolist(), second[:count].tolist(), strict=True))
