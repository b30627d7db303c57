"""Request rates of the distribution endpoint beside an empty FastAPI endpoint, at rest and during a load.

    KB_DATA=... python benchmarks/service.py [--db EMPTY_DATABASE] [--seconds 2] [--rounds 3]

Needs wrk, and Linux for the server's CPU time. One process serves both endpoints, and the empty one bypasses
the service's middleware. The runs alternate, so that both meet the same noise.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import re
import subprocess
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from common import data_folder, report
from fastapi import FastAPI

from kb.service.app import create_app
from kb.service.server import address_of, listen, run
from kb.service.settings import Settings
from kb.structure.chemistry import AMINO_ACIDS
from loaders.ingest import ingest

CLIENTS = 64
POPULAR = 400
BATCH_RESIDUES = 100_000
"""A fifteenth of the default, so that the load empties the service's cache several times."""
_IN_TURN = """
local requests, turn = {}, 0
function init(args) for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end end
function request() turn = turn % #requests + 1; return requests[turn] end
"""


@dataclass
class Total:
    requests: int = 0
    errors: int = 0
    seconds: float = 0.0
    cpu: float = 0.0


def serve(db, listener):
    service, bare = create_app(Settings(db=db)), FastAPI()

    @bare.get("/empty")
    async def empty():
        return None

    async def both(scope, receive, send):
        await (bare if scope.get("path") == "/empty" else service)(scope, receive, send)

    run(both, listener)


def distribution_paths():
    atoms = ("N", "CA", "C", "O")
    paths = [
        f"/api/v1/distribution?first={first}:{a}&second={last}:{b}&via={via}"
        for first, via, last, a, b in itertools.product(*[AMINO_ACIDS] * 3, atoms, atoms)
    ]
    random.Random(0).shuffle(paths)
    return paths


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Driver:
    def __init__(self, url, pid, folder, seconds):
        self.url, self.pid, self.seconds = url, pid, seconds
        self.script, self.list = folder / "in_turn.lua", folder / "paths.txt"
        self.script.write_text(_IN_TURN)

    def add_run(self, total, paths):
        self.list.write_text("\n".join(paths))
        command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{self.seconds}", "--timeout", "30", "-s", self.script]
        before = cpu_seconds(self.pid)
        text = subprocess.check_output([*command, self.url, self.list], text=True)
        total.cpu += cpu_seconds(self.pid) - before
        requests = int(re.search(r"(\d+) requests in", text)[1])
        total.requests += requests
        total.seconds += float(re.search(r"requests in ([\d.]+)s", text)[1])
        total.errors += sum(map(int, re.findall(r"(?:responses:|connect|read|write|timeout) (\d+)", text)))


def compare(name, own, empty, target="at least 0.5"):
    rate, base = own.requests / own.seconds, empty.requests / empty.seconds
    report(f"{name}: requests/s (empty endpoint: {base:.0f})", round(rate))
    report(f"{name}: ratio of rates", rate / base, target)
    report(f"{name}: ratio per server CPU second", own.requests / own.cpu / (empty.requests / empty.cpu))
    report(f"{name}: errors in {own.requests:,} requests", own.errors, "0")


def measure(driver, db, rounds):
    paths = distribution_paths()
    popular, unseen = paths[:POPULAR], paths[POPULAR:]
    for path in popular:
        urllib.request.urlopen(driver.url + path[1:]).read()
    empty, one, several, fresh = Total(), Total(), Total(), Total()
    for _ in range(rounds):
        driver.add_run(empty, ["/empty"])
        driver.add_run(one, popular[:1])
        driver.add_run(several, popular)
    for turn in range(rounds):
        driver.add_run(fresh, unseen[turn::rounds])
    compare("one type", one, empty)
    compare(f"{POPULAR} types", several, empty)
    compare("no type asked twice", fresh, empty, "")

    chains = data_folder("chains")
    options = {"db": db, "index": chains / "index.tsv", "jobs": 1, "batch_residues": BATCH_RESIDUES}
    loader = multiprocessing.Process(target=ingest, args=[chains], kwargs=options)
    loader.start()
    empty, several = Total(), Total()
    while loader.is_alive():
        driver.add_run(empty, ["/empty"])
        driver.add_run(several, popular)
    if loader.exitcode:
        raise SystemExit("The load failed.")
    compare(f"{POPULAR} types during a load", several, empty)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--db", help="An empty database. Default: a temporary SQLite file.")
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, listen("127.0.0.1", 0) as listener:
        db = arguments.db or f"{folder}/kb.sqlite"
        ingest(data_folder("mirror"), db=db, jobs=1)
        server = multiprocessing.Process(target=serve, args=(db, listener))
        server.start()
        try:
            measure(
                Driver(address_of(listener), server.pid, Path(folder), arguments.seconds),
                db,
                arguments.rounds,
            )
        finally:
            server.terminate()
            server.join()


if __name__ == "__main__":
    main()
