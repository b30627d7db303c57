"""Downloads, from a server on loopback that misbehaves on request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from synthetic import write_entry

from loaders import download

OLD = "data/structures/divided/mmCIF/ab/1abc.cif.gz"
NEW = "data/entries/xy/pdb_10009xyz/structures/pdb_10009xyz.cif.gz"


@pytest.fixture
def site(tmp_path, monkeypatch):
    state = SimpleNamespace(faults=[], ranges=[], root=tmp_path / "site", cache=tmp_path / "cache")
    write_entry(state.root / OLD, "1abc", ["ACDEFGHIKL", "MNPQRSTVWY"])
    write_entry(state.root / NEW, "pdb_10009xyz", "AAGGSSLLKK")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            file = state.root / self.path.removeprefix("/pub/")
            fault = state.faults.pop(0) if state.faults else None
            state.ranges.append(self.headers["Range"])
            if fault == "busy" or not file.exists():
                return self.send_error(503 if fault else 404)
            start = int((self.headers["Range"] or "bytes=0-")[6:-1])
            body = {"page": b"<html>", "garbled": file.read_bytes()[:-9] + bytes(9)}.get(
                fault, file.read_bytes()[start:]
            )
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:500] if fault == "cut" else body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("KB_PDB_SITE", f"http://127.0.0.1:{server.server_port}/pub/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "_FIRST_PAUSE", 0)
        yield state
        server.shutdown()


def test_a_list_is_fetched_once_and_its_chains_are_loaded(kb, site, tmp_path):
    (tmp_path / "list").write_text("PDBchain len method resol rfac freerfac\n1ABCB 10 XRAY 1.5 0.1 0.2\n")
    command = "fetch", "PDB_10009XYZ", "--index", tmp_path / "list", "--cache", site.cache, "--json"
    first, second = (json.loads(kb(*command).stdout) for _ in range(2))
    assert (first["loaded"], first["status"]["chains"], second["cached"], len(site.ranges)) == (2, 2, 2, 2)


@pytest.mark.parametrize("faults", [["cut", "busy", "cut"], ["page"], ["garbled"]])
def test_faults_are_retried_and_cut_downloads_resumed(site, faults):
    site.faults += faults
    (file,) = download.download(["1abc"], cache=site.cache).files
    assert file.read_bytes() == (site.root / OLD).read_bytes()
    assert site.ranges[-1] == ("bytes=1000-" if "cut" in faults else None)


def test_retries_are_bounded_and_failures_named(kb, site):
    site.faults += ["busy"] * 9
    assert "503" in kb("fetch", "1abc", "--cache", site.cache, status=1).stderr
    assert len(site.ranges) == download.ATTEMPTS
    site.faults.clear()
    result = kb("fetch", "1abc,2abc", "--cache", site.cache, "--no-load", status=1)
    assert "pdb_00002abc: not at" in result.stderr and result.stdout == f"{site.cache / OLD}\n"
    assert "not a PDB id" in kb("fetch", "../x", status=1).stderr
    assert "s3cret" not in kb("fetch", "1abc", "--site", "http://me:s3cret@127.0.0.1", status=1).output
