"""Commands give the same result on a Dask worker, whose working folder is not the user's."""

import json

import numpy as np
import pytest
from contact_samples import coupled_family, write_fasta
from distributed import LocalCluster

from kb.analysis.residues import ca_trace
from kb.formats.coordinate_writer import write_models
from kb.structure.atoms import Structure


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as own:
        yield own


def test_contacts_of_several_alignments(kb, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("a.fasta", "b.fasta")):
        write_fasta(tmp_path / name, coupled_family(60, 20, seed, pairs=[]))
    command, before = ("contacts", "predict", "a.fasta", "b.fasta", "-o"), cluster.scheduler.n_tasks
    kb(*command, "there", "--scheduler", cluster.scheduler_address)
    kb(*command, "here", "-j", 1)
    assert cluster.scheduler.n_tasks > before
    assert (tmp_path / "there/b.rr").read_text() == (tmp_path / "here/b.rr").read_text()


def test_principal_components_of_several_files(kb, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace, rng = (
        ca_trace(Structure.from_sequences({"A": "MTYKLILNGKTLKGETTTEAVDAA"})),
        np.random.default_rng(0),
    )
    turn = np.radians(100) * np.arange(24)
    helix = np.column_stack([2.3 * np.cos(turn), 2.3 * np.sin(turn), 1.5 * np.arange(24)])
    for name in "abc":
        write_models(f"{name}.pdb", [trace.moved_to(helix + rng.normal(0, 0.1, helix.shape))])
    command, before = ("analyze", "pca", ".", "--json"), cluster.scheduler.n_tasks
    there = json.loads(kb(*command, "--scheduler", cluster.scheduler_address).stdout)
    assert cluster.scheduler.n_tasks > before
    assert there == json.loads(kb(*command, "-j", 1).stdout)
