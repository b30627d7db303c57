"""`kb score` as a user runs it."""

import gzip
import json
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from nmr_samples import joined, renumbered, villin
from scipy.spatial.transform import Rotation
from scoring_samples import bundled, model, molecule, scorer, shaken, swollen
from synthetic import write_collection

from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.statistics.scoring import backbone_from_trace
from kb.structure.chemistry import CA


@pytest.fixture
def ranked(kb, tmp_path, monkeypatch):
    """Writes each model under its name, scores them all and returns the JSON rows by that name."""
    monkeypatch.chdir(tmp_path)

    def run(models, *options):
        for name, structure in models.items():
            write_models(name, [structure])
        return {row["file"]: row for row in json.loads(kb("score", *models, "--json", *options).stdout)}

    return run


@pytest.mark.parametrize("options", [(), ("--backbone",)])
def test_worse_models_rank_lower_and_the_parts_add_up(ranked, options):
    models = {"loose.pdb": swollen(1.5), "good.pdb": model(), "swollen.cif": swollen(1.15)}
    rows = ranked(models, "--profile", *options)
    assert list(rows) == ["good.pdb", "swollen.cif", "loose.pdb"]
    best = rows["good.pdb"]
    assert sum(best["terms"].values()) == pytest.approx(best["score"])
    assert sum(best["profile"]["score"]) == pytest.approx(best["score"])
    assert best["statistics"]["checksum"] == bundled().status().checksum


def test_one_structure_scores_the_same_however_it_is_saved(ranked, kb):
    water = molecule("HOH", {"O": "O"}, model().xyz[0] + 2, 100)
    rows = ranked(
        {
            "plain.pdb": model(),
            "hydrogens.pdb": villin(),
            "renumbered.cif.gz": renumbered(model(), -10, "XY"),
            "wet.pdb": joined(model(), water),
            "turned.pdb": model().moved_to(Rotation.random(random_state=0).apply(model().xyz)),
        }
    )
    assert [row["score"] for row in rows.values()] == pytest.approx(
        [rows["plain.pdb"]["score"]] * 5, rel=0.005
    )
    assert not any(row["flags"] for row in rows.values())
    atoms = [line for line in Path("plain.pdb").read_text().splitlines() if line.startswith("ATOM")]
    modeller = "".join(f"{line[:72]} 1SG{number:4}\r\n" for number, line in enumerate(atoms, start=2))
    Path("modeller.gz").write_bytes(gzip.compress(modeller.encode()))
    assert json.loads(kb("score", "modeller.gz", "--json").stdout)[0]["score"] == rows["plain.pdb"]["score"]


def test_incomplete_models_are_flagged_or_compared_on_what_all_have(ranked):
    models = {
        "whole.pdb": model(),
        "again.pdb": model(),
        "short.pdb": renumbered(model().take_residues(np.arange(4, 35)), 100),
        "bare.pdb": model().take_atoms(model().atom_name != "CZ"),
    }
    rows = ranked(models)
    assert rows["short.pdb"]["flags"] == ["has 4 fewer residues"]
    assert rows["bare.pdb"]["flags"] == ["lacks 5 heavy atoms"]
    assert rows["short.pdb"]["score"] > rows["whole.pdb"]["score"] + 5
    fair = ranked(models, "--common")
    assert [row["score"] for row in fair.values()] == pytest.approx([fair["whole.pdb"]["score"]] * 4)
    assert {row["residues"] for row in fair.values()} == {31}


def test_the_profile_finds_the_damage_and_goes_to_a_copy_and_a_plot(ranked):
    pulled = model().moved_to(model().xyz + 25 * (model().residue == 16)[:, None])
    rows = ranked(
        {"good.pdb": model(), "a$b$.pdb": pulled}, "--profile", "--copies", "out", "--plot", "s.svg"
    )
    good, bad = (np.array(rows[name]["profile"]["score"]) for name in ("good.pdb", "a$b$.pdb"))
    assert (bad - good).argmax() == 16
    copy = read_structure("out/good.pdb")
    assert copy.b_factor == pytest.approx(good[copy.residue], abs=0.006)
    assert Path("s.svg").stat().st_size > 1000


def test_a_trace_gets_its_backbone_and_beats_its_mirror_image():
    whole, trace = model().positions(slice(3)), model().positions(CA)
    score = scorer(backbone=True).score_backbone
    profiles = scorer(backbone=True).profiles(model().take_atoms(model().slots[:, CA]))
    assert np.sum(list(profiles.values())) == pytest.approx(score(model().types, trace))
    estimated = backbone_from_trace(trace, model().linked)
    assert np.linalg.norm(estimated - whole, axis=-1)[1:-1, [0, 2]].mean() < 0.35
    assert score(model().types, trace) < score(model().types, trace * [-1, 1, 1]) - 10


def test_processes_and_a_cluster_give_the_same_ranking(kb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(20):
        write_models(f"in/{seed}.pdb", [shaken(0.3, seed), shaken(1.0, seed)])
    alone = kb("score", "in", "-j", 1).stdout
    assert len(alone.splitlines()) == 41
    assert kb("score", "in", "-j", 2).stdout == alone
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert kb("score", "in", "--scheduler", cluster.scheduler_address).stdout == alone
        assert cluster.scheduler.n_tasks


def test_mistakes_are_named_and_good_files_still_scored(kb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_models("good.pdb", [model()])
    write_models("water.pdb", [molecule("HOH", {"O": "O"}, [0, 0, 0], 1)])
    write_models("other.pdb", [replace(model(), residue_name=np.full(35, "GLY"))])
    Path("empty").mkdir()
    result = kb("score", "absent.pdb", "good.pdb", "water.pdb", "--json", status=1)
    assert [row["file"] for row in json.loads(result.stdout)] == ["good.pdb"]
    assert "absent.pdb" in result.stderr and "no standard amino acids" in result.stderr
    assert "this folder has no" in kb("score", "empty", status=1).stderr
    assert "would replace a model" in kb("score", "good.pdb", "--copies", ".", status=1).stderr
    assert "not models of one protein" in kb("score", "good.pdb", "other.pdb", "--common", status=1).stderr
    assert "cannot be compared" in kb("score", "good.pdb", "other.pdb").stderr
    write_models("run/deep/one.pdb", [model()])
    for _ in range(2):  # the first run's copies are not models
        assert len(json.loads(kb("score", "run", "--copies", "run/painted", "--json").stdout)) == 1
    kb("--db", "small.sqlite", "ingest", *write_collection(tmp_path / "in", 1))
    assert "--allow-small" in kb("--db", "small.sqlite", "score", "good.pdb", status=1).stderr
    (row,) = json.loads(kb("--db", "small.sqlite", "score", "good.pdb", "--allow-small", "--json").stdout)
    assert np.isfinite(row["score"])


@pytest.mark.parametrize("name", ["score_weights.npz", "model_force_field.npz"])
def test_the_weights_were_fitted_with_the_bundled_statistics(name):
    with (files("kb") / "data" / name).open("rb") as file:
        assert np.load(file)["checksum"] == bundled().status().checksum


def test_a_crystal_structure_beats_its_decoys(kb, data):
    case = data / "decoys/casp12/T0868D1"
    rows = json.loads(kb("score", case / "native.pdb", case / "models", "--common", "--json").stdout)
    assert rows[0]["file"].endswith("native.pdb") and len(rows) == 19
