import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from nmr_samples import as_cns, atom, contacts, renumbered, villin
from scipy.spatial.transform import Rotation

from kb.formats.coordinate_writer import write_models
from kb.refine.validation_clashes import ClashFinder
from kb.refine.validation_ensemble import ordered_residues
from kb.refine.validation_ramachandran import ALLOWED, CASES, FAVOURED, OUTLIER
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.topology import build_topology
from kb.tasks.validate import ramachandran_maps, validate, validate_models


@pytest.fixture(scope="module")
def knowledge():
    with KnowledgeBase("bundled") as bundled:
        yield bundled


def turned(degrees, number=31):
    """Villin with phi of one residue changed, which swings the rest of the chain."""
    structure = villin()
    xyz = structure.xyz.copy()
    n, ca, h = (atom(structure, number, name) for name in ("N", "CA", "H"))
    moving = (structure.residue >= number - 1) & ~np.isin(np.arange(len(xyz)), [n, h])
    axis = (xyz[ca] - xyz[n]) / np.linalg.norm(xyz[ca] - xyz[n])
    xyz[moving] = Rotation.from_rotvec(np.radians(degrees) * axis).apply(xyz[moving] - xyz[ca]) + xyz[ca]
    return structure.moved_to(xyz)


@pytest.fixture
def folder(tmp_path):
    """Four models, of which the last breaks one distance restraint and one dihedral restraint."""
    structure = villin()
    write_models(tmp_path / "models.pdb", [structure, structure, structure, turned(120)])
    write_models(
        tmp_path / "crystal.cif", [renumbered(structure.take_atoms(structure.element != "H"), 41, "X")]
    )
    ends = atom(structure, 10, "HA"), atom(structure, 34, "HA")
    rows = [row for row in contacts(structure) if structure.residue[row[1]] < 30]
    rows.append((*ends, np.linalg.norm(np.subtract(*structure.xyz[list(ends)]))))
    (tmp_path / "noe.tbl").write_text(
        as_cns(structure, rows) + "assign (resid 70 and name HA) (resid 3 and name HN) 4 2 1"
    )
    (tmp_path / "angles.aco").write_text("31 GLU PHI -110 -30\n")
    return tmp_path


def options(folder):
    return folder / "models.pdb", "-r", folder / "noe.tbl", "-r", folder / "angles.aco"


def test_the_json_report(kb, folder):
    result = kb("validate", *options(folder), "--reference", folder / "crystal.cif", "--json")
    report = json.loads(result.stdout)
    stated = (folder / "noe.tbl").read_text().count("assign")
    assert [report["restraints"][name] for name in ("distance", "dihedral", "unmatched")] == [
        stated - 1,
        1,
        1,
    ]
    assert "no residue 70" in result.stderr
    assert report["acceptance_rate"] == 0.75
    assert [model["accepted"] for model in report["per_model"]] == [True, True, True, False]

    (broken,) = report["distance_violations"]["violated"]
    ends = [atom(villin(), 10, "HA"), atom(villin(), 34, "HA")]
    excess = np.linalg.norm(np.subtract(*turned(120).xyz[ends])) - broken["upper"]
    assert (broken["atoms"], broken["models"]) == ("A:PHE 10 HA - A:LEU 34 HA", 1)
    assert [broken["largest"], broken["mean"]] == pytest.approx([excess, excess / 4], abs=0.01)
    assert [r["number"] for r in report["per_residue"] if r["violations"]] == [10, 34]

    phi = report["per_residue"][30]["phi"]
    assert phi[3] - phi[0] == pytest.approx(120, abs=0.2)
    assert report["dihedral_violations"]["largest"] == pytest.approx(phi[3] + 30, abs=0.1)

    assert [r["number"] for r in report["per_residue"] if not r["ordered"]] == [32, 33, 34, 35]
    assert report["spread"]["ordered_backbone"]["mean"] < 0.2 < report["spread"]["backbone"]["mean"]
    assert report["reference"]["ordered_rmsd"]["mean"] < 0.01 < report["reference"]["rmsd"]["mean"]
    assert [model["reference"]["gdt_ha"] == 1 for model in report["per_model"]] == [True, True, True, False]

    energy = {name: value["mean"] for name, value in report["energy"].items()}
    assert energy.pop("total") == pytest.approx(sum(energy.values()))
    assert min(energy["distance restraints"], energy["dihedral restraints"], energy["bonds"]) > 0
    assert report["statistics"]["source"] == "bundled"


def test_distances_outside_the_bounds_against_single_queries(knowledge):
    structure = turned(120)
    report = validate_models(build_topology(structure), structure.xyz[None], knowledge)
    worst = report.bounds.persistent[0]
    (first, m, a), (second, n, b) = (end[2:].split() for end in worst.atoms.split(" - "))
    via = structure.residue_name[int(m) : int(n) - 1].tolist()
    single = knowledge.query(f"{first}:{a}", f"{second}:{b}", via=via)
    distance = np.linalg.norm(
        structure.xyz[atom(structure, int(m), a)] - structure.xyz[atom(structure, int(n), b)]
    )
    assert [worst.lower, worst.upper, worst.value] == pytest.approx(
        [single.lower, single.upper, distance], abs=0.02
    )
    assert not worst.lower <= distance <= worst.upper
    assert sum(residue.outside_bounds for residue in report.per_residue) == 2 * report.bounds.outside.mean


def test_one_model_without_hydrogens_restraints_or_reference(kb, folder):
    report = json.loads(kb("validate", folder / "crystal.cif", "--json").stdout)
    assert [report[name] for name in ("acceptance_rate", "spread", "reference")] == [None] * 3
    assert report["restraints"]["distance"] == 0
    assert report["ramachandran"]["all"]["favoured"] > 0.9
    assert "X:LEU 42" in kb("validate", folder / "crystal.cif", "--all").stdout


def test_without_statistics():
    report = validate_models(build_topology(villin()), villin().xyz[None], None)
    assert (report.bounds, report.ramachandran, report.statistics) == (None, None, None)


def test_stubs_of_residues_are_left_out_with_a_warning(knowledge, tmp_path):
    structure = villin()
    write_models(
        tmp_path / "a.pdb", [structure.take_atoms((structure.residue < 34) | (structure.atom_name == "N"))]
    )
    report = validate(tmp_path / "a.pdb", knowledge)
    assert report.residues == 34
    assert "A:PHE 35" in report.warnings[0]


def test_the_page_is_self_contained_and_keeps_names_as_text(kb, folder):
    hostile = (folder / "noe.tbl").rename(folder / "<script>alert(1)&.tbl")
    page, plot = folder / "report.html", folder / "plot.png"
    result = kb("validate", folder / "models.pdb", "-r", hostile, "--html", page, "--plot", plot)
    assert "75%" in result.stdout
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attrs: tags.append((tag, dict(attrs))),
        texts.append,
    )
    parser.feed(page.read_text())
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in tags}
    assert [attrs["src"][:22] for _, attrs in tags if "src" in attrs] == ["data:image/png;base64,"] * 2
    assert {str(hostile), "A:PHE 10 HA - A:LEU 34 HA"} <= set(texts)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_mistakes_get_a_message(kb, folder):
    assert "missing.pdb" in kb("validate", folder / "missing.pdb", status=1).stderr
    assert (
        "no restraints found"
        in kb("validate", folder / "models.pdb", "-r", folder / "crystal.cif", status=1).stderr
    )
    assert "do not match" in kb("validate", *options(folder), "--offset", "200", status=1).stderr
    assert "CHAIN:NUMBER" in kb("validate", *options(folder), "--offset", "A", status=2).stderr
    assert "-r" in kb("validate", folder / "models.pdb", "--offset", "A:1", status=2).stderr
    write_models(folder / "mixed.pdb", [villin(), villin().take_residues(np.arange(30))])
    assert "same residues" in kb("validate", folder / "mixed.pdb", status=1).stderr
    write_models(folder / "trace.pdb", [villin().take_atoms(villin().atom_name == "CA")])
    assert "N, CA and C" in kb("validate", folder / "trace.pdb", status=1).stderr


@pytest.mark.parametrize(
    ("case", "phi", "psi", "expected"),
    [
        ("general", -63, -42, FAVOURED),
        ("general", -120, 135, FAVOURED),
        ("general", 60, 40, FAVOURED),
        ("general", -120, -100, ALLOWED),
        ("general", 0, 0, OUTLIER),
        ("general", 120, -60, OUTLIER),
        ("Gly", 90, 0, FAVOURED),
        ("Pro", -65, 150, FAVOURED),
        ("Pro", -150, 150, OUTLIER),
        ("general", np.nan, 150, -1),
    ],
)
def test_well_known_places_in_the_ramachandran_plot(knowledge, case, phi, psi, expected):
    assert (
        ramachandran_maps(knowledge).classify(np.array(CASES.index(case)), np.array([phi, psi])) == expected
    )


@pytest.mark.skipif(not shutil.which("king-probe"), reason="Probe is not installed")
def test_clashes_against_probe(tmp_path):
    structure = turned(12, number=14)
    write_models(tmp_path / "a.pdb", [structure])
    command = ["king-probe", "-u", "-q", "-mc", "-once", "-CON", "-nuclear", "all", "all", tmp_path / "a.pdb"]
    rows = [line.split(":") for line in subprocess.check_output(command, text=True).splitlines()]

    def pairs(kept):
        return {
            frozenset(atom(structure, int(end[2:6]), end[11:15].strip()) for end in row[3:5]) for row in kept
        }

    theirs = pairs(r for r in rows if r[2] == "bo" and float(r[7]) <= -0.4) - pairs(
        r for r in rows if r[2] == "hb"
    )
    ours = set(map(frozenset, ClashFinder.of(build_topology(structure)).clashes(structure.xyz)[0].tolist()))
    assert len(theirs) >= 5
    assert len(ours & theirs) >= 0.75 * len(ours | theirs)


def test_ordered_residues_are_the_core_whatever_the_frames():
    random = np.random.default_rng(0)
    ca = (
        random.normal(0, 8, (50, 3))
        + random.normal(size=(12, 50, 3)) * np.repeat([0.2, 6], [35, 15])[:, None]
    )
    ca = np.array([Rotation.random(random_state=n).apply(model) for n, model in enumerate(ca)])
    ca[:, 3] = np.nan
    ordered, rmsf = ordered_residues(ca)
    assert np.flatnonzero(~ordered).tolist() == [3, *range(35, 50)]
    assert np.mean(rmsf[ordered]) == pytest.approx(0.2 * np.sqrt(3), rel=0.15)
