"""Ingest beside Biopython's bare parse, queries beside SELECT 1, and an export beside bare imports.

PostgreSQL is found as the tests find it.
"""

import gzip
import itertools
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from Bio.PDB import PDBParser
from common import KB, data_folder, report, timed

from kb.store.database import Database
from kb.store.knowledge_base import KnowledgeBase

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from postgres_server import postgres_server, scratch_database

SOURCES = [data_folder("mirror"), data_folder("chains")]
INGEST = ["ingest", *SOURCES, "--index", data_folder("chains") / "index.tsv"]
RESIDUES = "ARNDCQEHILKMFPSTWYV"


def wall(*command):
    with timed() as clock:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return clock.wall


def biopython_parse():
    with timed() as clock:
        for path in (path for source in SOURCES for path in source.rglob("*.gz")):
            with gzip.open(path, "rt") as file:
                PDBParser(QUIET=True).get_structure("", file)
    return clock.wall


def median_seconds(calls):
    seconds = []
    for call in calls:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def query_seconds(db):
    """The median over types that differ, so that no answer is asked for twice."""
    types = list(itertools.product(RESIDUES, repeat=3))
    chosen = [types[n] for n in np.random.default_rng(0).permutation(len(types))[:1500]]
    with KnowledgeBase(db) as knowledge:
        calls = [
            lambda a=a, via=via, b=b: knowledge.query(f"{a}:CA", f"{b}:CB", via=via) for a, via, b in chosen
        ]
        median_seconds(calls[:500])
        return median_seconds(calls[500:])


def queries(label, db):
    with Database(db) as database, database.connect() as connection:
        select = sa.text("SELECT 1")
        bare = median_seconds([lambda: connection.execute(select).scalar()] * 1000)
    seconds = query_seconds(db)
    report(f"{label}: warm query, microseconds", 1e6 * seconds)
    report(f"{label}: warm query over SELECT 1", seconds / bare, "<= 10")


def export(label, db, folder):
    sequence = "".join(np.random.default_rng(0).choice(list(f"{RESIDUES}G"), 300))
    command = [*KB, "--db", db, "export", "bounds", "--sequence", sequence, "-o", folder / "bounds.tbl"]
    imports = [sys.executable, "-c", "import numpy, sqlalchemy, gemmi, click"]
    ours, bare = np.median([(wall(*command), wall(*imports)) for _ in range(7)], axis=0)
    report(f"{label}: export of 300 residues, seconds", ours)
    report(f"{label}: export over bare imports", ours / bare, "<= 2")


def main():
    with postgres_server() as server, tempfile.TemporaryDirectory() as name:
        folder, runs = Path(name), []
        sqlite = folder / "kb.sqlite"
        report("ingest into SQLite, seconds", wall(*KB, "--db", sqlite, *INGEST))
        for run in range(3):
            with scratch_database(server) as db:
                runs.append(wall(*KB, "--db", db, *INGEST))
                if run == 2:
                    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
                    queries("PostgreSQL", db)
                    export("PostgreSQL", db, folder)
        queries("SQLite", sqlite)
        export("SQLite", sqlite, folder)
        export("bundled", "bundled", folder)
    peer = biopython_parse()
    report("ingest into PostgreSQL, seconds (median of 3)", statistics.median(runs))
    report("its largest process, MB", peak, "< 2000")
    report("Biopython's bare parse, seconds", peer)
    report("ingest over that parse", statistics.median(runs) / peer, "<= 0.2")


if __name__ == "__main__":
    main()
