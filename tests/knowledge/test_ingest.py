"""What gets loaded, and that a set does not depend on how it was loaded."""

import gzip
import json
import shutil

import numpy as np
import pytest
from synthetic import mutated, random_sequence, write_collection, write_entry

from kb.errors import InputError, StoreError
from kb.store.knowledge_base import KnowledgeBase
from loaders.index import read_index
from loaders.ingest import ingest
from loaders.maintenance import recull, remove, verify

RNG = np.random.default_rng(7)
FIRST, SECOND = random_sequence(RNG, 50), random_sequence(RNG, 50)


def content(status):
    return status.checksum, status.entries, status.chains, status.residues, status.stored_chains


@pytest.fixture
def fresh(tmp_path_factory):
    """The content of a new SQLite set with these files."""
    return lambda files, **options: content(
        ingest(files, db=tmp_path_factory.mktemp("fresh") / "kb.sqlite", jobs=1, **options).status
    )


def representatives(db):
    with KnowledgeBase(db) as knowledge:
        return [(pdb_id, name) for pdb_id, name, _ in knowledge.chains()]


def test_order_batching_workers_and_engine_change_nothing(db, collection, fresh):
    for index in np.random.default_rng(0).permutation(len(collection))[:5]:
        ingest(collection[index], db=db)
    status = ingest(collection[0].parent, db=db, jobs=2, batch_residues=150).status
    assert content(status) == fresh(collection)
    assert status.chains < status.stored_chains
    assert verify(db=db) == status


def test_several_workers_give_the_same_set(tmp_path, fresh):
    files = write_collection(tmp_path, 40)
    assert content(ingest(files, db=tmp_path / "kb.sqlite", jobs=2).status) == fresh(files)


def test_loading_twice_changes_nothing(db, collection, tmp_path):
    files = [shutil.copy(path, tmp_path) for path in collection]
    first = ingest(files, db=db)
    shutil.copy(collection[0], tmp_path)  # the same content at a later time
    for again in (ingest(files, db=db), ingest(collection, db=db)):
        assert (first.loaded, again.loaded, again.unchanged, again.status) == (12, 0, 12, first.status)


def test_removal_is_exact_and_brings_back_culled_chains(db, collection, fresh):
    ingest(collection, db=db)
    gone = [pdb_id[-4:] for pdb_id, name in representatives(db) if name == "A"][:2]
    remove([gone[0].upper(), f"pdb_0000{gone[1]}"], db=db)
    assert content(verify(db=db)) == fresh([path for path in collection if path.stem not in gone])


def test_small_changes_gather_in_a_layer_that_is_merged_later(db, tmp_path, fresh):
    rng = np.random.default_rng(0)
    large = write_entry(tmp_path / "2big.pdb", "2big", random_sequence(rng, 700))
    small = [
        write_entry(tmp_path / f"3a0{n}.pdb", f"3a0{n}", random_sequence(rng, 20), seed=n) for n in range(4)
    ]
    ingest([large, small[0]], db=db)
    remove("3a00", db=db)
    for count in (2, 3, 4):
        ingest(small[count - 1], db=db)
        assert content(verify(db=db)) == fresh([large, *small[1:count]])


def test_removing_an_unknown_id_removes_nothing(db, collection):
    before = ingest(collection[:2], db=db).status
    with pytest.raises(InputError, match="pdb_00009zzz"):
        remove(["1a00", "9zzz"], db=db)
    assert verify(db=db) == before


def test_an_emptied_set_is_an_error_to_read_and_can_be_refilled(db, collection, fresh):
    ingest(collection[0], db=db)
    remove("1a00", db=db)
    with pytest.raises(StoreError, match="holds no structures"), KnowledgeBase(db) as knowledge:
        knowledge.status()
    assert content(ingest(collection[1], db=db, max_resolution=3).status) == fresh(collection[1])


def test_a_set_can_be_culled_again(db, collection, fresh):
    ingest(collection, db=db)
    for limit in (1.0, 0.7):
        assert content(recull(limit, db=db)) == fresh(collection, max_identity=limit)


def test_the_better_structure_is_kept(tmp_path):
    alike = [mutated(RNG, FIRST, 1) for _ in range(4)]
    quality = [(1.6, 0.15), (1.5, None), (1.5, 0.21), (1.5, 0.21)]
    for n, (sequence, (resolution, r_free)) in enumerate(zip(alike, quality, strict=True)):
        write_entry(tmp_path / f"1ab{n}.pdb", f"1ab{n}", sequence, resolution=resolution, r_free=r_free)
    report = ingest(tmp_path, db=tmp_path / "kb.sqlite")
    assert representatives(tmp_path / "kb.sqlite") == [("pdb_00001ab2", "A")]
    assert ["pdb_00001ab2" in left.reason for left in report.culled] == [True] * 3


def test_pdb_and_mmcif_give_the_same_counts(tmp_path, fresh):
    twins = [
        write_entry(tmp_path / f"1abc{ending}", "1abc", [FIRST, SECOND]) for ending in (".pdb", ".cif.gz")
    ]
    assert fresh(twins[0]) == fresh(twins[1]) == fresh(twins)


def test_real_twins_give_the_same_counts(data, tmp_path, fresh):
    files = sorted((data / "awkward").glob("*.pdb"))
    twins = [(path, path.with_suffix(".cif")) for path in files if path.with_suffix(".cif").exists()]
    compared = 0
    for number, (pdb, cif) in enumerate(twins):
        if status := ingest(pdb, db=tmp_path / f"{number}.sqlite", max_resolution=9).status:
            assert content(status) == fresh(cif, max_resolution=9), pdb
            compared += 1
    assert compared >= 2


def test_both_mirror_layouts_give_each_entry_once(tmp_path, kb, fresh):
    old = tmp_path / "mirror/data/structures"
    files = [
        write_entry(old / "divided/mmCIF/ab/1abc.cif.gz", "1abc", FIRST),
        write_entry(
            tmp_path / "mirror/data/entries/xy/pdb_10009xyz/structures/pdb_10009xyz.cif.gz",
            "pdb_10009xyz",
            SECOND,
        ),
    ]
    write_entry(old / "divided/pdb/ab/pdb1abc.ent.gz", "1abc", FIRST)
    (old / "all/mmCIF").mkdir(parents=True)
    (old / "all/mmCIF/1abc.cif.gz").symlink_to(files[0])
    (old / "all/loop").symlink_to(old)
    others = (
        "obsolete/mmCIF/ol/1old.cif.gz",
        "divided/structure_factors/ab/r1abcsf.ent.gz",
        "x/1abc-assembly1.cif.gz",
    )
    for other in others:
        write_entry(old / other, "1old", FIRST[::-1])
    report = json.loads(kb("--db", tmp_path / "kb.sqlite", "ingest", tmp_path / "mirror", "--json").stdout)
    assert (report["loaded"], report["failed"], len(report["skipped"])) == (2, [], 4)
    assert report["status"]["checksum"] == fresh(files)[0]
    assert [pdb_id for pdb_id, _ in representatives(tmp_path / "kb.sqlite")] == [
        "pdb_00001abc",
        "pdb_10009xyz",
    ]


def test_each_file_left_out_has_its_reason(tmp_path, kb):
    cases = {
        "resolution 2.01 A": {"resolution": 2.01},
        "no resolution": {"resolution": None},
        "SOLUTION NMR": {"method": "SOLUTION NMR", "resolution": None},
        "ELECTRON MICROSCOPY": {"method": "ELECTRON MICROSCOPY"},
        "no experimental method": {"method": None},
        "R-free 0.3": {"r_free": 0.3},
        "no R-free": {"r_free": None},
    }
    files = [
        write_entry(tmp_path / f"1ab{n}.pdb", f"1ab{n}", FIRST, **own) for n, own in enumerate(cases.values())
    ]
    good = write_entry(tmp_path / "2abc.pdb.gz", "2abc", FIRST, resolution=2.0)
    (tmp_path / "3cut.pdb.gz").write_bytes(good.read_bytes()[:500])
    (tmp_path / "3nil.cif").write_text("")
    (tmp_path / "3bad.pdb").write_text(
        gzip.decompress(good.read_bytes()).decode().replace("A   7  ", "A   7    x.yz")
    )
    (tmp_path / "3off.pdb").symlink_to(tmp_path / "nowhere")
    report = json.loads(
        kb("--db", tmp_path / "kb.sqlite", "ingest", tmp_path, "--max-r-free", 0.25, "--json").stdout
    )
    reasons = {left["file"]: left["reason"] for left in report["skipped"]}
    assert [expected in reasons[str(file)] for file, expected in zip(files, cases, strict=True)] == [True] * 7
    assert (report["loaded"], len(report["failed"])) == (1, 4)


def test_later_revisions_and_whole_entries_win_in_either_order(tmp_path, fresh):
    old = write_entry(tmp_path / "old/1abc.pdb", "1abc", FIRST, year=19, seed=1)
    new = write_entry(tmp_path / "new/1abc.pdb", "1abc", [FIRST, SECOND], year=21, seed=2)
    piece = write_entry(tmp_path / "1abcA00.pdb", "1abc", FIRST, year=22, seed=3)
    for number, files in enumerate([(old, new, piece), (piece, new, old)]):
        statuses = [ingest(file, db=tmp_path / f"{number}.sqlite").status for file in files]
        assert content(statuses[-1]) == fresh(new)
    write_entry(new, "1abc", SECOND, year=21, seed=4)
    assert content(ingest(new, db=tmp_path / "0.sqlite").status) == fresh(new)


def test_an_index_names_chains_and_supplies_headers(tmp_path):
    write_entry(tmp_path / "in/1abc.pdb", "1abc", [FIRST, SECOND], method=None)
    write_entry(tmp_path / "in/2abc.pdb", "2abc", FIRST[::-1])
    (tmp_path / "list").write_text("PDBchain len method resol rfac freerfac\n1ABCB 50 XRAY 1.2 0.1 NA\n")
    for only_listed, others in ((True, []), (False, [("pdb_00002abc", "A")])):
        ingest(tmp_path / "in", db=tmp_path / "kb.sqlite", index=tmp_path / "list", only_listed=only_listed)
        assert representatives(tmp_path / "kb.sqlite") == [("pdb_00001abc", "B"), *others]


@pytest.mark.parametrize(
    "text",
    [
        "IDs         length Exptl.  resolution  R-factor FreeRvalue\r\n1ABCA 83 XRAY 1.50 0.1 0.2\r\n",
        "1abcA 83 XRAY 1.5 0.1 0.2\n",
        "pdb_id,chain,method,resolution,r_free\n1ABC,A,XRAY,1.5E+00,2.00E-01\n",
        "My chains, by PDB id\n\nPDB ID;Chain;Method;Resolution (Å);R-free\n1ABC;A;X-ray;1,5;0,2\n;;;;\n",
        "\ufeffpdb_id\tchain\tmethod\tresolution\tr_free\tnote\n1ABC\tA\tX-RAY DIFFRACTION\t1.5\t.2\tpdb\n",
    ],
)
def test_indexes_as_people_save_them(tmp_path, text):
    (tmp_path / "index").write_text(text)
    (row,) = read_index(tmp_path / "index").by_id["pdb_00001abc"]
    assert (row.chains, row.method, row.resolution, row.r_free) == (("A",), "X-RAY DIFFRACTION", 1.5, 0.2)


def test_a_set_keeps_its_criteria_and_sets_are_apart(db, collection, fresh):
    ingest(collection[:6], db=db, set_name="fine", max_resolution=1.5)
    ingest(collection[:2], db=db, set_name="other")
    with pytest.raises(StoreError, match=r"--max-resolution 1\.5"):
        ingest(collection, db=db, set_name="fine", max_resolution=2)
    assert content(ingest(collection, db=db, set_name="fine").status) == fresh(collection, max_resolution=1.5)
    with pytest.raises(StoreError, match="fine, other"), KnowledgeBase(db) as knowledge:
        knowledge.status()
