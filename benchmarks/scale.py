"""A mirror ten times the usual size: load, queries, sync, Dask, a large cull, and kills at random moments.

Its entries are the real ones under new ids. Each copy has its residue names permuted, which makes
new sequences with the redundancy of the original.
"""

import argparse
import csv
import gzip
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from common import KB, data_folder, report, timed
from isal import igzip
from store import INGEST, query_seconds, wall

from kb.errors import StoreError
from kb.parallel import on_cluster, parallel_map
from kb.store.database import Database
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.chemistry import AMINO_ACIDS
from loaders.cull import REPRESENTATIVE, UNDECIDED, cull
from loaders.ingest import ingest
from loaders.maintenance import verify
from loaders.sync import sync

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from postgres_server import Cluster, postgres_server, scratch_database
from synthetic import write_collection

WHOLE_PDB_FILES, WHOLE_PDB_SIZE_FACTOR = 240_000, 4
"""Rough: an average entry has about four times the atoms of a file here."""


def entry_path(mirror, number):
    pdb_id = f"pdb_1{number:07}"
    return mirror / f"data/entries/{pdb_id[-3:-1]}/{pdb_id}/structures/{pdb_id}.pdb.gz"


def write_copies(mirror, copies, count, source):
    number, path, resolution = source
    text = gzip.decompress(path.read_bytes())
    if resolution:
        text = (
            f"EXPDTA    X-RAY DIFFRACTION\nREMARK   2 RESOLUTION.    {resolution} ANGSTROMS.\n".encode()
            + text
        )
    for copy in copies:
        names = [name.encode() for name in AMINO_ACIDS if name != "GLY"]
        renamed = dict(zip(names, random.Random(copy).sample(names, len(names)), strict=True))
        lines = (
            line[:17] + renamed.get(line[17:20], line[17:20]) + line[20:]
            if line.startswith(b"ATOM")
            else line
            for line in text.split(b"\n")
        )
        target = entry_path(mirror, copy * count + number)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(igzip.compress(b"\n".join(lines), 1))


def sources():
    with (data_folder("chains") / "index.tsv").open() as file:
        chains = [
            (data_folder("chains") / r["file"], r["resolution"]) for r in csv.DictReader(file, delimiter="\t")
        ]
    whole = [(path, None) for path in sorted(data_folder("mirror").rglob("*.ent.gz"))]
    return [(number, *source) for number, source in enumerate(whole + chains)]


def change_one_percent(mirror, originals):
    """A third each are added, revised and removed."""
    count, rng = len(originals), random.Random(0)
    third = count // 30
    for source in rng.sample(originals, third):
        write_copies(mirror, [10], count, source)
    touched = rng.sample(range(10 * count), 2 * third)
    for number in touched[:third]:
        write_copies(mirror, [11], count, originals[number % count])
        entry_path(mirror, 11 * count + number % count).replace(entry_path(mirror, number))
    for number in touched[third:]:
        entry_path(mirror, number).unlink()


def checksum(db):
    with KnowledgeBase(db) as knowledge:
        return knowledge.status().checksum


def dask_load_losing_a_worker(mirror, db):
    import os

    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        victim = next(iter(client.run(os.getpid).values()))
        with on_cluster(cluster.scheduler_address):
            ingest(mirror, db=db, progress=lambda done, _: done == 5000 and os.kill(victim, signal.SIGKILL))


def large_mirror():
    originals = sources()
    with postgres_server() as server, tempfile.TemporaryDirectory() as name:
        mirror = Path(name)
        list(parallel_map(partial(write_copies, mirror, range(10), len(originals)), originals, chunk=20))
        with scratch_database(server) as small, scratch_database(server) as large:
            usual, full = wall(*KB, "--db", small, *INGEST), wall(*KB, "--db", large, "ingest", mirror)
            report("usual load, seconds", usual)
            report("tenfold load, seconds", full)
            report("tenfold over usual", full / usual, "<= 12")
            report(
                "largest process, MB", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, "< 2000"
            )
            report("warm query, tenfold over usual", query_seconds(large) / query_seconds(small), "<= 1.5")
            with Database(large) as database, database.connect() as connection:
                size = connection.scalar(sa.text("SELECT pg_database_size(current_database())")) / 1e9
            report("tenfold database, GB", size)
            growth = WHOLE_PDB_FILES * WHOLE_PDB_SIZE_FACTOR / (10 * len(originals))
            report("whole PDB with no resolution limit, projected: minutes", growth * full / 60)
            report("whole PDB with no resolution limit, projected: GB", growth * size)
            change_one_percent(mirror, originals)
            seconds = wall(*KB, "--db", large, "sync", mirror)
            report("sync of 1%, seconds", seconds)
            report("sync of 1% over the full load", seconds / full, "<= 0.05")
            with scratch_database(server) as fresh:
                dask_load_losing_a_worker(mirror, fresh)
                report(
                    "its checksum equals a fresh Dask load's that lost a worker",
                    checksum(large) == checksum(fresh),
                )


def large_cull(count=200_000):
    """Families of five, with 0 to 20% of the residues changed."""
    rng, letters = np.random.default_rng(0), np.frombuffer(b"AAARNDDCQEEGGHIILLLKKMFPSSTTWYVV", np.uint8)
    sequences = []
    for _ in range(count // 5):
        parent = rng.choice(letters, rng.integers(60, 450))
        for _ in range(5):
            changed = rng.random(len(parent)) < rng.uniform(0, 0.2) ** 2 * 5
            own = np.where(changed, rng.choice(letters, len(parent)), parent)
            sequences.append(own[rng.integers(4) :].tobytes().decode())
    random.Random(0).shuffle(sequences)
    with timed() as clock:
        kept = cull(sequences, [UNDECIDED] * count, 0.9).count(REPRESENTATIVE)
    report(f"cull of {count:,} sequences to {kept:,}, CPU seconds", clock.cpu)


def kills(count=50):
    """Each run starts from the other of two mirrors, so it always has entries to add and to retract."""
    code = "import sys, kb, loaders.sync; print(flush=True); getattr(kb, sys.argv[1])(sys.argv[2], **%s)"
    rng, faults, interrupted = random.Random(0), 0, 0
    with Cluster() as cluster, tempfile.TemporaryDirectory() as name:
        files = write_collection(Path(name) / "all", 60)
        mirror, db = Path(name) / "mirror", cluster.url
        mirror.mkdir()
        for run in range(count + 3):
            for file in mirror.iterdir():
                file.unlink()
            for file in rng.sample(files, 30):
                (mirror / file.name).hardlink_to(file)
            job = "sync" if run % 2 else "ingest"
            options = {"db": db, "batch_residues": 200, "jobs": 1} | (
                {"force": True} if job == "sync" else {}
            )
            loader = subprocess.Popen(
                [sys.executable, "-c", code % repr(options), job, mirror],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            loader.stdout.readline()
            time.sleep(rng.uniform(0.2, 1.0))
            if run < count:
                loader.kill()
            else:
                cluster.stop()
                cluster.start()
            interrupted += loader.wait() != 0
            try:
                verify(db=db, jobs=1)
            except StoreError as error:
                faults += "holds no structures" not in str(error)
            finished = sync(mirror, db=db, force=True, jobs=1).status.checksum
            faults += finished != ingest(mirror, db=Path(name) / f"{run}.sqlite", jobs=1).status.checksum
    report(f"of {count} kills and 3 server stops, those that cut a run short", interrupted)
    report("sets left inconsistent, or unlike a fresh load after a rerun", faults, "0")


if __name__ == "__main__":
    parts = {"mirror": large_mirror, "cull": large_cull, "kills": kills}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    for part in parser.parse_args().parts or parts:
        parts[part]()
