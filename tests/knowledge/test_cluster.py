"""Work on a real Dask scheduler with worker processes on loopback."""

import json
import os
import signal

import pytest
from distributed import Client, LocalCluster
from synthetic import write_collection

from kb.parallel import on_cluster
from loaders.ingest import ingest


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as own:
        yield own


def test_ingest_survives_the_loss_of_a_worker(kb, cluster, tmp_path, monkeypatch):
    write_collection(tmp_path / "in", 70)
    monkeypatch.chdir(tmp_path)
    with Client(cluster, set_as_default=False) as client:
        victims = list(client.run(os.getpid).values())[:1]

    def kill_a_worker(done, total):
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with on_cluster(cluster.scheduler_address):
        status = ingest("in", db="dask.sqlite", progress=kill_a_worker).status
    assert not victims
    assert status.checksum == ingest("in", db="local.sqlite", jobs=1).status.checksum
    printed = kb(
        "--db", "command.sqlite", "ingest", "in", "--scheduler", cluster.scheduler_address, "--json"
    ).stdout
    assert json.loads(printed)["status"]["checksum"] == status.checksum
    assert cluster.scheduler.n_tasks >= 10
