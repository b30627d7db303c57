import json
from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import VILLIN, kirchhoff, lattice, trace_of, villin, written
from scipy.spatial.distance import cdist

from kb.analysis.matrices import KINDS
from kb.analysis.residues import protein_residues
from kb.analysis.spectrum import points_of_matrix, spectrum_of_points
from kb.errors import InputError
from kb.formats.coordinates import read_structure
from kb.formats.matrices import read_distance_matrix
from kb.structure.superposition import rmsd
from kb.tasks.analyze import analyze_matrix, analyze_spectrum


def test_distances_by_each_definition():
    protein = villin()
    heavy = [(protein.residue == n) & (protein.element != "H") for n in range(len(protein.number))]
    side = [atoms & ~np.isin(protein.atom_name, ["N", "CA", "C", "O", "OC1", "OC2"]) for atoms in heavy]
    ca = protein.xyz[protein.atom_name == "CA"]
    centres = [protein.xyz[atoms].mean(axis=0) if atoms.any() else ca[n] for n, atoms in enumerate(side)]
    closest = [[cdist(protein.xyz[a], protein.xyz[b]).min() for a in heavy] for b in heavy]
    for by, expected in {
        "ca": cdist(ca, ca),
        "side-chain": cdist(centres, centres),
        "heavy": closest,
    }.items():
        np.testing.assert_allclose(analyze_matrix(VILLIN, by=by).matrix, expected, atol=1e-9)


def test_every_kind_on_a_network_in_pieces():
    xyz = np.vstack([lattice((4, 3, 2)), lattice((2, 2, 2)) + 60, [[-50, 0, 0]]])
    squared, laplacian = cdist(xyz, xyz) ** 2, kirchhoff(xyz, 8)
    expected = {
        "squared": squared,
        "contact": laplacian < 0,
        "contact-laplacian": laplacian,
        "squared-laplacian": np.diag(squared.sum(axis=1)) - squared,
    }
    expected |= {f"{kind}-inverse": np.linalg.pinv(expected[kind], 1e-10) for kind in list(expected)[2:]}
    for kind, matrix in expected.items():
        found = analyze_matrix(trace_of(xyz), kind=kind, cutoff=8).matrix
        np.testing.assert_allclose(found, matrix, atol=1e-10 * np.abs(matrix).max())


def test_the_command_offers_every_kind(kb):
    assert "|".join(KINDS) in kb("analyze", "matrix", "--help").stdout


def test_a_trace_keeps_unknown_residues_but_not_calcium():
    trace = trace_of(np.outer(range(6), [3.8, 0, 0]))
    names = np.array(["ALA", "CSO", "GLY", "LYZ", "CA", "CA"])
    assert protein_residues(replace(trace, residue_name=names)).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("points", [3, 4, 5, 6, 80])
def test_spectrum_matches_dense_algebra(points):
    xyz = np.random.default_rng(points).normal(500, [9, 5, 3], (points, 3))
    values = np.linalg.eigvalsh(cdist(xyz, xyz) ** 2)
    spectrum = spectrum_of_points(xyz)
    np.testing.assert_allclose(spectrum.eigenvalues, sorted(values, key=abs)[::-1][:5], atol=1e-7)
    np.testing.assert_allclose(spectrum.distances(5), cdist(xyz, xyz), atol=1e-5)


@pytest.mark.parametrize(("shape", "tolerance"), [((7, 4, 3), 1e-6), ((14, 10, 8), 0.02)])
def test_errors_match_the_truncated_matrix(shape, tolerance):
    xyz = lattice(shape)
    distances = cdist(xyz, xyz)
    values, vectors = np.linalg.eigh(distances**2)
    order = np.argsort(-np.abs(values))
    guesses = [(vectors[:, order[:k]] * values[order[:k]]) @ vectors[:, order[:k]].T for k in range(1, 6)]
    r2 = ((xyz - xyz.mean(axis=0)) ** 2).sum(axis=1)
    misses = (np.sqrt(guess.clip(0)) - distances for guess in (*guesses, r2 + r2[:, None]))
    expected = [np.sqrt(np.mean(miss[np.triu_indices(len(xyz), 1)] ** 2)) for miss in misses]
    for source in trace_of(xyz), distances:
        errors = analyze_spectrum(source).errors
        np.testing.assert_allclose([*errors.by_terms, errors.from_r2], expected, rtol=tolerance, atol=1e-5)


@pytest.mark.parametrize("name", ["d.tsv", "d.csv.gz", "d.npy", "d.npy.gz"])
def test_coordinates_come_back_in_the_right_hand(kb, tmp_path, name):
    kb("analyze", "matrix", VILLIN, "--kind", "squared", "-o", tmp_path / name)
    kb("analyze", "spectrum", tmp_path / name, "--squared", "-o", tmp_path / "back.pdb")
    assert rmsd(read_structure(tmp_path / "back.pdb").xyz, villin().positions(1)) < 0.002
    assert "say --squared" in kb("analyze", "spectrum", tmp_path / name).stderr


def test_real_proteins_come_back_in_the_right_hand(data):
    for path in sorted((data / "chains-test").glob("*.gz"))[:40]:
        ca = analyze_spectrum(path).coordinates
        assert rmsd(points_of_matrix(cdist(ca, ca)), ca) < 1e-4, path


def test_commands_print_and_plot(kb, tmp_path):
    ca = villin().positions(1)
    printed = np.loadtxt(kb("analyze", "matrix", VILLIN).stdout.splitlines())
    np.testing.assert_allclose(printed, cdist(ca, ca), atol=1e-5)
    result = json.loads(kb("analyze", "matrix", VILLIN, "--json", "--plot", tmp_path / "m.png").stdout)
    assert len(result["residues"]) == len(result["matrix"]) == len(ca)
    options = "--terms", 2, "-o", tmp_path / "two.npy", "--plot", tmp_path / "s.svg", "--json"
    errors = json.loads(kb("analyze", "spectrum", VILLIN, *options).stdout)["errors"]["by_terms"]
    squares = ((np.load(tmp_path / "two.npy") - printed) ** 2).sum()
    assert np.sqrt(squares / len(ca) / (len(ca) - 1)) == pytest.approx(errors[1])


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2.5\n1 0 3\n2.5 3 0",
        "Distances of 1abc\r\n\r\n0;1;2,5\r\n1;0;3\r\n;;\r\n2,5;3;0\r\n",
        ",0,1,2\n0,0,1,2.5\n1,1,0,3\n2,2.5,3,0\n",
        "1\t0\t1\t2.5\n2\t1\t0\t3\n3\t2.5\t3\t0\n",
        '"","A 1","A 2","A 3"\n"A 1",0,1,2.5\n"A 2",1,0,3\n"A 3",2.5,3,0\n',
    ],
)
def test_matrices_as_people_save_them(tmp_path, text):
    (tmp_path / "d.csv").write_text(text)
    assert read_distance_matrix(tmp_path / "d.csv").tolist() == [[0, 1, 2.5], [1, 0, 3], [2.5, 3, 0]]


def test_evenly_spaced_points_are_not_taken_for_labels(tmp_path):
    matrix = np.abs(np.arange(5) - np.arange(5)[:, None])
    np.savetxt(tmp_path / "d.txt", matrix, fmt="%d")
    assert (read_distance_matrix(tmp_path / "d.txt") == matrix).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found 0"),
        ("0 1 2\n1 0 x\n2.5 3 0", "line 2"),
        ("0\n1.5 0\n2.5 3 0", "line 1: 1 values"),
        ("0 1 2.5\n1 0 4\n2.5 3 0", "row 2, column 3 differs"),
        ("0 nan 2.5\n1 0 3\n2.5 3 0", "not a distance"),
        ("1 1 2.5\n1 0 3\n2.5 3 0", "diagonal"),
        ("1.5 2 3\n" * 9, "not square"),
    ],
)
def test_bad_matrices_are_named(tmp_path, text, message):
    (tmp_path / "d.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_distance_matrix(tmp_path / "d.txt")


def test_too_few_or_too_many_residues(kb, tmp_path):
    path = written(tmp_path / "two.pdb", trace_of(lattice((2, 1, 1))))
    assert "two.pdb: at least 3" in kb("analyze", "spectrum", path, status=1).stderr
    with pytest.raises(InputError, match="over the limit"):
        analyze_matrix(trace_of(lattice((30, 20, 20))))
