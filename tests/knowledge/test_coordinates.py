import shutil
import subprocess

import numpy as np
import pytest
from synthetic import atom_lines

from kb.errors import InputError
from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import CoordinateFile, read_models, read_structure
from kb.structure.chain import protein_chains
from kb.structure.neighbours import pairs_within
from kb.structure.superposition import rmsd

LINES = atom_lines(np.random.default_rng(0), "AMSGL")


@pytest.fixture
def read(tmp_path):
    def parse(lines, end="\n", **options):
        (tmp_path / "in.pdb").write_bytes(end.join(lines).encode())
        return CoordinateFile(tmp_path / "in.pdb").models(**options)[0]

    return parse


def conformer(line, label, occupancy, shift=0.0):
    x = float(line[30:38]) + shift
    return f"{line[:16]}{label}{line[17:30]}{x:8.3f}{line[38:54]}{occupancy:6.2f}{line[60:]}"


@pytest.mark.parametrize(
    ("change", "end"),
    [
        (lambda line: line, "\r\n"),
        (lambda line: line, "\r"),
        (lambda line: line[:54], "\n"),
        (lambda line: line[:66] + "\t" + line[66:], "\n"),
        (lambda line: line[:72] + "1ABC 123", "\n"),
        (lambda line: line[:12] + line[13:16] + " " + line[16:66], "\n"),
        (
            lambda line: line.replace("ATOM  ", "HETATM").replace("MET", "MSE") if "MET" in line else line,
            "\n",
        ),
    ],
)
def test_files_as_programs_write_them(read, change, end):
    clean, changed = read(LINES), read(map(change, LINES), end)
    assert (changed.xyz == clean.xyz).all() and changed.element.tolist() == clean.element.tolist()
    assert protein_chains(changed)["A"].sequence == "AMSGL"


def test_the_most_occupied_conformer_is_kept_whole(read):
    serine = [line for line in LINES if "SER" in line]
    split = [
        own
        for line in serine
        for own in (conformer(line.replace("SER", "CYS"), "A", 0.3, 0.4), conformer(line, "B", 0.7))
    ]
    start = LINES.index(serine[0])
    structure = read([*LINES[:start], *split, *LINES[start + len(serine) :]])
    assert (structure.xyz == read(LINES).xyz).all() and structure.residue_name[2] == "SER"


def test_atoms_of_zero_occupancy_were_not_observed(read):
    lines = [conformer(line, " ", 0) if "CB  LEU" in line else line for line in LINES]
    assert len(read(lines, observed_only=True).xyz) == len(read(lines).xyz) - 1


@pytest.mark.parametrize(
    "lines", [[], ["no coordinates"], ["data_x", "loop_"], [LINES[0][:30] + "   ?.???" + LINES[0][38:]]]
)
def test_unreadable_files_are_named(read, lines):
    with pytest.raises(InputError, match=r"in\.pdb"):
        read(lines)


@pytest.mark.parametrize("name", ["out.pdb", "out.cif.gz"])
def test_models_survive_writing(read, tmp_path, name):
    first = read(LINES)
    write_models(tmp_path / name, [first, first.moved_to(first.xyz + 1)], remarks=["a\nATOM"])
    models = read_models(tmp_path / name)
    assert models[1].xyz == pytest.approx(first.xyz + 1) and (models[0].atom_name == first.atom_name).all()


def test_binary_cif_equals_its_twin(data):
    for name in ("1dix", "1o1z", "3o5r"):
        binary, text = (CoordinateFile(data / "awkward" / f"{name}.{ending}") for ending in ("bcif", "cif"))
        assert (binary.header.method, binary.header.resolution) == (
            text.header.method,
            text.header.resolution,
        )
        assert binary.models()[0].xyz == pytest.approx(text.models()[0].xyz)


def test_secondary_structure_agrees_with_dssp(data, tmp_path):
    if not shutil.which("mkdssp"):
        pytest.skip("mkdssp is not installed")
    from kb.formats.secondary_structure import read_secondary_structure

    for name in ("1ubq", "1pgb"):
        path = next((data / "named").glob(f"{name}*"))
        subprocess.run(["mkdssp", "--output-format", "dssp", path, tmp_path / "out.dssp"], check=True)
        ours = protein_chains(read_structure(path))["A"].secondary.tobytes().decode()
        assert ours == read_secondary_structure(tmp_path / "out.dssp").letters


@pytest.mark.parametrize("seed", range(5))
def test_neighbours_and_superposition_against_plain_formulas(seed):
    from scipy.spatial.distance import pdist, squareform
    from scipy.spatial.transform import Rotation

    rng = np.random.default_rng(seed)
    xyz = rng.normal(0, 10.0**seed / 10, (200, 3))
    cutoff = np.quantile(pdist(xyz), 0.3 / (seed + 1)) * 1.0001
    expected = np.argwhere(np.triu(squareform(pdist(xyz)) < cutoff, 1))
    assert sorted(pairs_within(xyz, cutoff).tolist()) == expected.tolist()
    other = Rotation.random(random_state=seed).apply(
        xyz * [1, 1, (-1) ** seed] + rng.normal(0, 0.1, xyz.shape)
    )
    residual = Rotation.align_vectors(xyz - xyz.mean(0), other - other.mean(0))[1]
    assert rmsd(other, xyz) == pytest.approx(residual / 200**0.5, 1e-4)
