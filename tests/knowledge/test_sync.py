import gzip
import json
import shutil

import numpy as np
import pytest
from synthetic import random_sequence, write_entry

from loaders.ingest import ingest
from loaders.sync import sync

IDS = [f"1a{n:02}" for n in range(8)]


def put(mirror, pdb_id, *, layout="divided", seed=None, **options):
    seed = int(pdb_id[-2:]) if seed is None else seed
    middle, long = pdb_id[1:3], f"pdb_0000{pdb_id}"
    divided, entries = (
        f"structures/divided/pdb/{middle}/pdb{pdb_id}.ent.gz",
        f"entries/{middle}/{long}/structures/{long}.cif.gz",
    )
    path = mirror / "data" / (divided if layout == "divided" else entries)
    return write_entry(path, pdb_id, random_sequence(np.random.default_rng(seed), 20), seed=seed, **options)


def put_list(mirror, name, content):
    (mirror / "holdings").mkdir(exist_ok=True)
    (mirror / f"holdings/{name}.json.gz").write_bytes(gzip.compress(json.dumps(content).encode()))


@pytest.fixture
def mirror(tmp_path):
    for pdb_id in IDS:
        put(tmp_path / "mirror", pdb_id)
    put(tmp_path / "mirror", "1a50", resolution=3)
    return tmp_path / "mirror"


def file_of(mirror, pdb_id):
    return next(mirror.rglob(f"*{pdb_id}*.gz"))


def test_a_sync_reads_only_the_changes_and_ends_at_a_fresh_load(kb, db, mirror, tmp_path):
    other = write_entry(tmp_path / "9own.pdb", "9own", "ACDEFGHIK")
    before = ingest([mirror, other], db=db).status
    assert sync(mirror, db=db).files_read == 0
    put(mirror, "1a20")
    put(mirror, "1a00", seed=77, year=21)
    put(mirror, "1a01", resolution=2.4)
    for pdb_id in ("1a02", "1a03", "1a04"):
        file_of(mirror, pdb_id).unlink()
    (mirror / "data/status").mkdir()
    (mirror / "data/status/obsolete.dat").write_text(
        " LIST OF OBSOLETE ENTRIES\nOBSLTE    31-JUL-94 1A02     1A20\n"
    )
    put_list(mirror, "all_removed_entries", {"1A03": {"superseded_by": ["1A20", "1A21"]}, "2XYZ": {}})
    dry = kb("--db", db, "sync", mirror, "--dry-run").stdout
    assert before.checksum in dry and "- pdb_00001a02: obsolete, replaced by pdb_00001a20\n" in dry
    report = sync(mirror, db=db)
    assert (report.added, report.revised, report.files_read) == (["pdb_00001a20"], ["pdb_00001a00"], 3)
    assert {gone.id[-4:]: len(gone.successors) for gone in report.retracted} == {
        "1a01": 0,
        "1a02": 1,
        "1a03": 2,
        "1a04": 0,
    }
    assert report.status.checksum == ingest([mirror, other], db=tmp_path / "fresh.sqlite").status.checksum
    assert sync(mirror, db=db).files_read == 0


def test_the_switch_of_layouts_changes_no_count(mirror, tmp_path):
    db = tmp_path / "kb.sqlite"
    before = sync(mirror, db=db).status
    for pdb_id in IDS:
        put(mirror, pdb_id, layout="entries")
    both = sync(mirror, db=db)
    shutil.rmtree(mirror / "data/structures")
    mirror = mirror.rename(tmp_path / "moved")
    after = sync(mirror, db=db)
    assert (both.status, both.revised, after.status, after.retracted, after.files_read) == (
        before,
        [],
        before,
        [],
        0,
    )
    file_of(mirror, "1a07").unlink()
    assert sync(mirror, db=db).status.entries == 7


def test_an_unmounted_or_half_copied_mirror_retracts_nothing(kb, mirror, tmp_path):
    db = tmp_path / "kb.sqlite"
    before = sync(mirror, db=db).status
    cut = file_of(mirror, "1a00")
    cut.write_bytes(cut.read_bytes()[:300])
    assert (len((report := sync(mirror, db=db)).failed), report.status) == (1, before)
    for pdb_id in IDS[4:]:
        file_of(mirror, pdb_id).unlink()
    assert "--force" in kb("--db", db, "sync", mirror, status=1).stderr
    put_list(mirror, "released_structures_last_modified_dates", dict.fromkeys(IDS, "2020-01-01"))
    assert (len((report := sync(mirror, db=db)).missing), report.status) == (4, before)
    shutil.rmtree(mirror / "holdings")
    assert sync(mirror, db=db, force=True).status.entries == 4
    shutil.rmtree(mirror / "data")
    assert "mounted" in kb("--db", db, "sync", mirror, "--force", status=1).stderr


def test_ingest_too_passes_over_what_the_mirror_lists_as_obsolete(kb, mirror, tmp_path):
    put_list(mirror, "all_removed_entries", {"1A03": {"superseded_by": ["1A04"]}})
    report = ingest(mirror, db=tmp_path / "kb.sqlite")
    assert report.status.checksum == sync(mirror, db=tmp_path / "synced.sqlite").status.checksum
    listed = json.loads(kb("--db", tmp_path / "kb.sqlite", "status", "--chains", "--json").stdout)
    assert [(row["id"][-4:], row["residues"]) for row in listed] == [(n, 20) for n in IDS if n != "1a03"]


def test_an_archive_file_cut_at_a_line_end_leaves_its_entry(mirror, tmp_path):
    before, file = sync(mirror, db=tmp_path / "kb.sqlite").status, file_of(mirror, "1a02")
    lines = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
    file.write_bytes(gzip.compress(b"".join([*lines[:5], b"SEQRES   1 A   20  ALA\n", *lines[5:50]])))
    report = sync(mirror, db=tmp_path / "kb.sqlite")
    assert report.status == before and "cut short" in report.failed[0].reason
