"""Stored counts against a brute-force count with Biopython."""

import gzip
import math
from collections import Counter

import numpy as np
import pytest
import sqlalchemy as sa
from Bio.PDB import PDBParser
from Bio.SeqUtils import seq1
from synthetic import random_sequence, write_entry

from kb.statistics.checksum import row_digest
from kb.statistics.histograms import ANY, Key
from kb.store.database import Database
from kb.store.knowledge_base import KnowledgeBase
from kb.store.snapshot import Snapshot
from kb.store.stored_set import StoredSet
from kb.structure.chemistry import AMINO_ACIDS, MAIN_ATOMS
from loaders.ingest import ingest
from loaders.transfer import snapshot


def chains_of(files):
    for path in files:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            for chain in PDBParser(QUIET=True).get_structure("", file)[0]:
                yield [residue for residue in chain if "CA" in residue and residue.resname != "CA"]


def windows(files, separation):
    for residues in chains_of(files):
        for start in range(len(residues) - separation):
            window = residues[start : start + separation + 1]
            bonds = zip(window, window[1:], strict=False)  # noqa: RUF007
            standard = all(residue.resname in AMINO_ACIDS for residue in window)
            if standard and all("C" in a and "N" in b and a["C"] - b["N"] <= 2 for a, b in bonds):
                yield window


def distance(first, second):
    """In 0.001 angstrom, from the three decimals that the file holds."""
    return math.dist(*([round(float(x) * 1000) for x in atom.coord] for atom in (first, second)))


def brute_force(files):
    counts = Counter()
    for separation in range(1, 6):
        for window in windows(files, separation):
            first, last = window[0], window[-1]
            names = separation, first.resname, window[1].resname if separation == 2 else "X", last.resname
            for a in (atom for atom in MAIN_ATOMS if atom in first):
                for b in (atom for atom in MAIN_ATOMS if atom in last):
                    if (d := distance(first[a], last[b])) < 20_000:
                        counts[*names, a, b, int(d // 100)] += 1
    return counts


def counts_in_view(db):
    query = """
        SELECT separation, residue1, via, residue2, atom1, atom2, bin, sum(count) FROM distance_bin
        WHERE residue1 <> 'X' AND residue2 <> 'X' AND (via <> 'X' OR separation <> 2)
        GROUP BY separation, residue1, via, residue2, atom1, atom2, bin"""
    with Database(db) as database, database.reading() as connection:
        return {tuple(row[:-1]): row[-1] for row in connection.execute(sa.text(query))}


def counts_in_rows(db):
    counts = Counter()
    with Database(db) as database, StoredSet(database, "default").reading() as reader:
        for key, row in reader.all_rows():
            if ANY not in (key.first, key.last) and (key.via != ANY or key.separation != 2):
                names = key.separation, *((*AMINO_ACIDS, "X")[residue] for residue in key[1:])
                for cell, count in zip(row.cells.tolist(), row.counts.tolist(), strict=True):
                    counts[*names, MAIN_ATOMS[cell // 1000 % 5], MAIN_ATOMS[cell // 200 % 5], cell % 200] += (
                        count
                    )
    return counts


def test_every_bin_equals_a_brute_force_count(db, collection):
    ingest(collection, db=db, max_identity=1)
    assert counts_in_rows(db) == brute_force(collection)


def test_the_sql_view_has_one_row_per_bin(db, tmp_path):
    file = write_entry(tmp_path / "1abc.pdb", "1abc", "AGSAGSAAGS" * 30)
    ingest(file, db=db)
    assert counts_in_view(db) == brute_force([file])


def test_real_entries_equal_a_brute_force_count(data, tmp_path):
    def plain(path):
        atoms = [line for line in gzip.open(path, "rt") if line.startswith(("ATOM", "HETATM"))]  # noqa: SIM115
        return all(line[16] == " " and line[17:20] != "MSE" and float(line[54:60]) > 0 for line in atoms)

    files = [path for path in sorted((data / "mirror").rglob("*.ent.gz"))[:40] if plain(path)][:5]
    assert ingest(files, db=tmp_path / "kb.sqlite", max_identity=1).loaded == 5
    assert counts_in_rows(tmp_path / "kb.sqlite") == brute_force(files)


@pytest.mark.parametrize(
    ("first", "second", "via"),
    [
        ("X:CA", "X:O", ""),
        ("A:CB", "X:N", "X"),
        ("X:O", "L:N", "S"),
        ("X:C", "X:CB", "X,X,X,X"),
        ("S:OG", "X:CA", "X"),
        ("X:CA", "X:CA", "X,A"),
        ("X:N", "X:N", "X,X,X,X,X,X,X,X"),
    ],
)
def test_wildcard_and_on_demand_types_equal_a_brute_force_count(db, collection, first, second, via):
    ingest(collection, db=db, max_identity=1)
    pattern = [first[0], *filter(None, via.split(",")), second[0]]
    a, b = first[2:], second[2:]
    found = [
        distance(window[0][a], window[-1][b]) / 1000
        for window in windows(collection, len(pattern) - 1)
        if all(
            letter in ("X", seq1(residue.resname)) for letter, residue in zip(pattern, window, strict=True)
        )
        and a in window[0]
        and b in window[-1]
    ]
    near = np.array([d for d in found if d < 20])
    with KnowledgeBase(db) as knowledge:
        raw, smoothed = (knowledge.query(first, second, via=via, raw=raw) for raw in (True, False))
        by_state = [
            knowledge.query(first, second, via=via, raw=True, secondary=s)
            for s in ("helix", "strand", "coil")
        ]
    assert len(near) > 0
    assert raw.counts.tolist() == np.bincount((near * 10 + 1e-9).astype(int), minlength=200).tolist()
    assert (raw.mean, raw.sd) == pytest.approx((near.mean(), near.std()), abs=1e-3)
    assert (raw.lower, raw.upper) == pytest.approx((raw.mean - 2 * raw.sd, raw.mean + 2 * raw.sd))
    assert sum(own.counts for own in by_state).tolist() == raw.counts.tolist()
    assert np.isfinite(smoothed.energy).all()
    assert smoothed.probability.sum() == pytest.approx(1)
    assert smoothed.mean == pytest.approx(np.mean(found), abs=0.1 + 3 / len(found) ** 0.5)


def test_contacts_equal_a_brute_force_count(db, tmp_path):
    file = write_entry(tmp_path / "1abc.pdb", "1abc", random_sequence(np.random.default_rng(3), 90))
    ingest(file, db=db)
    (residues,) = chains_of([file])
    ca = np.array([residue["CA"].coord for residue in residues], float)
    centroids = ca.copy()
    for n in range(1, len(ca) - 1):
        outward = sum((ca[n] - ca[m]) / np.linalg.norm(ca[n] - ca[m]) for m in (n - 1, n + 1))
        centroids[n] += 2 * outward / np.linalg.norm(outward)
    points = {
        "centroid": centroids,
        "cb": [residue["CB" if "CB" in residue else "CA"].coord for residue in residues],
    }
    for definition, xyz in points.items():
        pairs = [(i, j) for j in range(90) for i in range(j - 3) if math.dist(xyz[i], xyz[j]) < 8]
        table = np.zeros((20, 20), int)
        for i, j in pairs:
            table[AMINO_ACIDS.index(residues[i].resname), AMINO_ACIDS.index(residues[j].resname)] += 1
        with KnowledgeBase(db) as knowledge:
            (own,) = knowledge.chain_contacts(definition)
            assert knowledge.tally(f"contacts_{definition}").tolist() == table.tolist()
        assert own.count == len(pairs) > 0
        assert own.by_separation.tolist() == np.bincount([j - i for i, j in pairs]).tolist()
        assert own.by_rank.tolist() == sorted(np.bincount(np.ravel(pairs), minlength=90), reverse=True)


def test_a_snapshot_holds_exactly_the_sets_statistics(db, collection, tmp_path):
    ingest(collection, db=db)
    status = snapshot(tmp_path / "statistics.npz", db=db)
    saved = Snapshot(tmp_path / "statistics.npz")
    assert saved.status.checksum == status.checksum
    with Database(db) as database, StoredSet(database, "default").reading() as reader:
        rows, contacts = dict(reader.all_rows()), reader.chain_contacts("cb")
    for key, row in saved.read_rows(rows)[1].items():
        for part in ("cells", "counts", "moments"):
            assert np.array_equal(getattr(row, part), getattr(rows[key], part))
    assert [c.by_rank.tolist() for c in saved.chain_contacts("cb")] == [c.by_rank.tolist() for c in contacts]


def test_the_bundled_snapshot_matches_its_checksum_and_has_every_tally():
    from kb.statistics.checksum import set_checksum, tally_digest
    from kb.statistics.tallies import TALLIES
    from kb.store.snapshot import BUNDLED_FILE

    bundled = Snapshot()
    status, rows = bundled.read_rows([Key.from_number(number) for number in range(21**3, 6 * 21**3)])
    digests = [tally_digest(name, bundled.tally(name)) for name in TALLIES]
    assert set_checksum([*digests, *(row_digest(*item) for item in rows.items())]) == status.checksum
    assert BUNDLED_FILE.stat().st_size <= 15_000_000
