import gzip
import io
import json
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from synthetic import write_entry

from kb.formats.exports import BOUNDS_FORMATS, FORMATS, POTENTIAL_FORMATS
from kb.service.settings import MAX_BODY_BYTES, MAX_HEAD_BYTES, MAX_UNPACKED_BYTES, MAX_URL_BYTES

SEQUENCE = "MKGPW"
BOUNDS = f"/api/v1/bounds?sequence={SEQUENCE}&format=tsv"


def test_health_and_status(service, kb):
    assert service.get("/health").json() == {"status": "ok"}
    assert service.get("/api/v1/status").json() == json.loads(kb("status", "--json").stdout)


@pytest.mark.parametrize(
    ("query", "arguments"),
    [
        ("first=ALA:CA&second=TRP:CB&via=GLY", "ALA:CA TRP:CB --via GLY"),
        ("first=a:o&second=x:n&separation=4&ss=Helix&k=1.5", "A:O X:N --separation 4 --ss helix -k 1.5"),
        ("first=G:N&second=P:C&temperature=350&weight=2", "G:N P:C --temperature 350 --weight 2"),
        ("first=GLY:N&second=PRO:C&raw=true", "GLY:N PRO:C --raw"),
        ("first=W:N&second=P:C&via=P&ss=strand&raw=1", "W:N P:C --via P --ss strand --raw"),
    ],
)
def test_a_distribution_is_that_of_the_command(service, kb, query, arguments):
    expected = json.loads(kb("query", *arguments.split(), "--json").stdout)
    for _ in ("computed", "kept"):
        found = service.get(f"/api/v1/distribution?{query}").json()
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            assert found[name] == pytest.approx(value), name


@pytest.mark.parametrize("definition", ["centroid", "cb"])
def test_contact_laws_and_potential_are_those_of_the_commands(service, kb, definition):
    for name in ("potential", "laws"):
        expected = json.loads(kb("contacts", name, "--definition", definition, "--json").stdout)
        found = service.get(f"/api/v1/contacts/{name}", params={"definition": definition}).json()
        assert {key: found[key] for key in expected} == expected
    lengths, totals = found["observed"]["total"].values()
    assert totals == pytest.approx([found["slope"] * n + found["intercept"] for n in lengths], rel=0.25)


@pytest.mark.parametrize(
    ("kind", "format"),
    [*(("bounds", name) for name in BOUNDS_FORMATS), *(("potentials", name) for name in POTENTIAL_FORMATS)],
)
def test_every_format_downloads_as_the_command_writes_it(service, kb, tmp_path, kind, format):
    structure, folder = write_entry(tmp_path / "in.pdb", "1abc", "AGS"), tmp_path / "out"
    output = folder / (kind + FORMATS[format].extension)
    report = json.loads(kb("export", kind, structure, "--format", format, "-o", output, "--json").stdout)
    expected = {Path(name).relative_to(folder).as_posix(): Path(name).read_text() for name in report["files"]}
    response = service.post(f"/api/v1/{kind}?format={format}", content=structure.read_bytes())
    if len(expected) == 1:
        assert response.headers["content-disposition"] == f'attachment; filename="{output.name}"'
        found = {output.name: response.text}
    else:
        archive = zipfile.ZipFile(io.BytesIO(response.content))
        found = {name: archive.read(name).decode() for name in archive.namelist()}
    if format == "nef":  # it carries the time of writing
        found, expected = (
            files[output.name].partition("save_nef_molecular")[2] for files in (found, expected)
        )
    assert found and found == expected
    assert json.loads(response.headers["kb-instructions"]) == report["instructions"]
    assert json.loads(response.headers["kb-warnings"]) == report["warnings"]
    assert int(response.headers["kb-distances"]) == report["distances"]
    assert response.headers["kb-checksum"] == report["statistics"]["checksum"]


@pytest.mark.parametrize(
    ("kind", "query", "arguments"),
    [
        ("bounds", "k=1&interval=density&force_constant=3", "-k 1 --interval density --force-constant 3"),
        ("bounds", "separations=1-3,5&residues=2-9&cis=4", "--separations 1-3,5 --residues 2-9 --cis 4"),
        ("bounds", "ss=CHHHHHHCC&segments=A=PROA", "--ss CHHHHHHCC --segment A=PROA"),
        (
            "potentials",
            "residues=1-2&temperature=350&weight=2",
            "--residues 1-2 --temperature 350 --weight 2",
        ),
    ],
)
def test_download_options_are_those_of_the_command(service, kb, tmp_path, kind, query, arguments):
    output = tmp_path / f"{kind}.str"
    kb("export", kind, "--sequence", "MKGPWALEV", "-o", output, *arguments.split())
    assert service.get(f"/api/v1/{kind}?sequence=MKGPWALEV&format=CHARMM&{query}").text == output.read_text()


@pytest.mark.parametrize(
    "content",
    [
        b"mkg pw\r\n",
        b"MET LYS GLY PRO TRP",
        b">sp|P1/2-6 ATOM  test\r\nMKG\r\nPW\r\n",
        b"\xef\xbb\xbf>one\nMKGPW",
        b"\xef\xbb\xbfMKGPW",
        gzip.compress(b">one\nMKGPW\n", mtime=0),
    ],
)
def test_a_sequence_may_be_sent_in_any_usual_form(service, content):
    assert service.post("/api/v1/bounds?format=tsv", content=content).text == service.get(BOUNDS).text


def test_a_gzipped_mmcif_file_gives_what_a_pdb_file_does(service, tmp_path):
    files = (write_entry(tmp_path / name, "1abc", SEQUENCE) for name in ("a.pdb", "a.cif.gz"))
    first, second = (
        service.post("/api/v1/bounds?format=tsv&ss=structure", content=f.read_bytes()) for f in files
    )
    assert first.status_code == 200 and first.text == second.text


@pytest.mark.parametrize(
    ("url", "code", "cause"),
    [
        ("/api/v1/distribution?first=ALA:CA", 422, "second: Field required"),
        ("/api/v1/distribution?first=GLY:CB&second=A:CA", 422, "GLY has no heavy atom 'CB'"),
        ("/api/v1/distribution?first=A:CA&second=A:CA&seperation=2", 422, "seperation: no such parameter"),
        ("/api/v1/distribution?first=A:CA&second=A:CA&k=nan", 422, "k: "),
        ("/api/v1/distribution?first=A:CA&second=A:CA&via=G&via=P", 422, "via: given more than once"),
        ("/api/v1/distribution?first=A:CA&second=A:CA&via=G&non_local=1", 422, "goes with none"),
        ("/api/v1/distribution?first=TRP:CZ2&second=A:CA", 409, "kb ingest"),
        ("/api/v1/potentials?sequence=AAA&format=nef", 422, "'charmm'"),
        ("/api/v1/bounds?sequence=AAA&format=gromacs", 422, "not a sequence"),
        ("/api/v1/bounds?sequence=AA!A&format=cns", 422, "position 3"),
        ("/api/v1/bounds?sequence=>x%0AAA!A&format=cns", 422, "the input: x has '!'"),
        pytest.param(
            f"/api/v1/bounds?sequence={'A' * 2001}&format=cns", 422, "limit of 2,000", id="residues"
        ),
        (f"{BOUNDS}&separations=6", 422, "from 1 to 5"),
        (f"{BOUNDS}&segments=PROA", 422, "CHAIN=NAME"),
        pytest.param(f"{BOUNDS}&ss={'C' * MAX_URL_BYTES}", 414, "POST", id="url"),
        ("/api/v1/nothing", 404, "Not Found"),
    ],
)
def test_a_mistake_is_named(service, url, code, cause):
    response = service.get(url)
    assert response.status_code == code and cause in response.json()["detail"]


def test_a_non_local_answer_is_the_commands(service, kb):
    answer = service.get("/api/v1/distribution?first=LEU:CD1&second=PHE:CZ&non_local=true").json()
    assert answer == json.loads(kb("query", "LEU:CD1", "PHE:CZ", "--non-local", "--json").stdout)


def test_secondary_structure_never_names_a_file_on_the_server(service, tmp_path):
    (tmp_path / "ss.txt").write_text("CCCCC")
    response = service.get(f"{BOUNDS}&ss={tmp_path / 'ss.txt'}")
    assert response.status_code == 422 and "a letter" in response.text


def test_nothing_can_be_written(service):
    assert {service.request(verb, "/api/v1/status").status_code for verb in ("POST", "PUT", "DELETE")} == {
        405
    }


def test_large_bodies_are_refused(service):
    url, block = "/api/v1/bounds?format=tsv", b"A" * (1 << 20)
    assert service.post(url, content=b"A" * (MAX_BODY_BYTES + 1)).status_code == 413
    assert service.post(url, content=iter([block] * (1 + (MAX_BODY_BYTES >> 20)))).status_code == 413
    assert "256 kB for sequences" in service.post(url, content=b"/".join([block[:99_000]] * 60)).text
    packed = gzip.compress(block) * (8 + (MAX_UNPACKED_BYTES >> 20))
    assert service.post(url, content=packed).json() == {"detail": "the input: larger than the limit of 64 MB"}


def test_a_header_without_end_is_refused(service):
    with socket.create_connection((service.base_url.host, service.base_url.port), timeout=60) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nLong: ".ljust(MAX_HEAD_BYTES + 1, b"a"))
        assert connection.recv(1000).startswith(b"HTTP/1.1 400")


def test_a_port_in_use_is_explained(service, kb):
    assert (
        "already in use; see --host and --port"
        in kb("serve", "--port", service.base_url.port, status=1).output
    )


def test_a_missing_database_is_an_error(kb, tmp_path):
    assert "does not exist" in kb("--db", tmp_path / "none.sqlite", "serve", "--port", 0, status=1).output
    assert not list(tmp_path.iterdir())


def test_without_the_extra_the_command_says_how_to_install_it(kb, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "pip install '.[service]'" in kb("serve", status=1).output


def test_schemathesis_finds_no_fault(service, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.base_url}openapi.json"]
    options = ["--checks", checks, "--phases", "examples,fuzzing", "--max-examples", "15", "--seed", "1"]
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
