import json
from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import PRODY, VILLIN, hessian, kirchhoff, lattice, trace_of, tumbled, villin, written

from kb.analysis import elastic
from kb.analysis.elastic import anm, gnm, gnm_fluctuations
from kb.analysis.springs import Network
from kb.errors import InputError
from kb.formats.coordinates import read_models
from kb.tasks.analyze import analyze_anm, analyze_gnm

MODELS = {"gnm": (gnm, kirchhoff), "anm": (anm, hessian)}


@pytest.fixture(autouse=True)
def iterate_early(monkeypatch):
    """Networks small enough to check by dense algebra go the way of large ones."""
    monkeypatch.setattr(elastic, "_ALWAYS_DENSE", 300)


def assert_solves(model, xyz, cutoff, count=20):
    solve, build = MODELS[model]
    found, matrix = solve(xyz, cutoff=cutoff, modes=count), build(xyz, cutoff)
    values = np.linalg.eigvalsh(matrix)
    zeros = (values < 1e-11).sum()
    assert found.zero_modes == zeros
    np.testing.assert_allclose(found.eigenvalues, values[zeros:][:count], rtol=1e-8, atol=1e-12)
    vectors = found.modes.flat
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(len(vectors)), atol=1e-9)
    np.testing.assert_allclose(vectors @ matrix, found.eigenvalues[:, None] * vectors, atol=1e-4)
    return found


@pytest.mark.parametrize("model", MODELS)
def test_agrees_with_prody(model):
    found = MODELS[model][0](PRODY["xyz"], modes=6)
    np.testing.assert_allclose(found.eigenvalues, PRODY[f"{model}_eigenvalues"], rtol=1e-9)
    np.testing.assert_allclose(np.abs(found.modes.flat @ PRODY[f"{model}_vectors"].T), np.eye(6), atol=1e-5)
    np.testing.assert_allclose(found.modes.fluctuations(), PRODY[f"{model}_fluctuations"], rtol=1e-4)
    np.testing.assert_allclose(found.modes.collectivity(), PRODY[f"{model}_collectivity"], atol=1e-5)
    np.testing.assert_allclose(
        found.modes.cross_correlations()[::45], PRODY[f"{model}_correlations"], atol=1e-4
    )


@pytest.mark.parametrize(("model", "shape", "cutoff"), [("gnm", (9, 9, 9), 7.5), ("anm", (6, 6, 6), 11)])
@pytest.mark.parametrize("coarse", [False, True])
def test_finds_every_copy_of_a_repeated_eigenvalue(model, shape, cutoff, coarse, monkeypatch):
    monkeypatch.setattr(elastic, "_DIRECT_NUMBERS_PER_ROW", 0 if coarse else np.inf)
    found = assert_solves(model, lattice(shape, noise=0), cutoff, 15)
    assert np.isclose(found.eigenvalues[:-2], found.eigenvalues[2:], rtol=1e-9).any()


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_match_dense_algebra(seed):
    rng = np.random.default_rng(seed)
    xyz = np.cumsum(rng.normal(0, 2.2, (rng.integers(3, 260), 3)), axis=0)
    for model in MODELS:
        assert_solves(model, xyz, rng.uniform(5, 14), int(rng.integers(1, 12)))


def test_a_dangling_point_adds_two_zero_modes():
    body = lattice((8, 6, 5), noise=0.1)
    assert assert_solves("anm", np.vstack([body, body[0] - 5]), 9, 8).zero_modes == 8


def test_points_on_a_line_have_five_rigid_modes():
    found = assert_solves("anm", np.outer(range(4), [1, 2, 3.0]), 15)
    assert (found.rigid_modes, found.zero_modes, len(found.eigenvalues)) == (5, 9, 3)


def test_a_very_slow_mode_is_not_taken_for_zero():
    length = 5000
    found = gnm(np.outer(range(length), [3.0, 0, 0]), cutoff=3.0, modes=3)  # the cutoff itself is a contact
    np.testing.assert_allclose(found.eigenvalues, 2 - 2 * np.cos(np.pi * np.arange(1, 4) / length), rtol=1e-6)


def test_modes_do_not_depend_on_placement():
    xyz = lattice((5, 4, 3))
    moved = anm(tumbled(xyz, np.random.default_rng(0)))
    np.testing.assert_allclose(moved.modes.fluctuations(), anm(xyz).modes.fluctuations(), rtol=1e-8)


def test_all_mode_fluctuations_are_the_pseudoinverse_diagonal():
    xyz = np.vstack([lattice((14, 6, 5)), lattice((3, 3, 2)) - 100, [[300, 0, 0]]])
    expected = np.diag(np.linalg.pinv(kirchhoff(xyz, 7.3), rcond=1e-10, hermitian=True))
    np.testing.assert_allclose(gnm_fluctuations(Network.within(xyz, 7.3)), expected, atol=1e-10)


def test_pieces_are_named(kb, tmp_path):
    xyz = np.vstack([lattice((3, 2, 2)), lattice((3, 3, 2)) + 100])
    path = written(tmp_path / "two.pdb", trace_of(xyz, A="A" * 12, B="G" * 18))
    run = kb("analyze", "anm", path, "--json")
    result = json.loads(run.stdout)
    assert (result["pieces"], result["zero_modes"]) == (["B:1-18", "A:1-12"], 12)
    assert "2 pieces (B:1-18; A:1-12)" in run.stderr
    assert analyze_anm(path, chains=["B"]).zero_modes == 6


def test_fitted_b_factors_recover_a_line():
    trace = trace_of(lattice((4, 3, 3)))
    plain = analyze_gnm(trace)
    assert plain.fitted_b_factors is plain.b_factor_correlation is None
    b_factors = 7 + 300 * plain.fluctuations
    fitted = analyze_gnm(replace(trace, b_factor=b_factors))
    np.testing.assert_allclose(fitted.fitted_b_factors, b_factors)
    assert fitted.b_factor_correlation == pytest.approx(1)


def test_command_writes_modes_animation_and_correlations(kb, tmp_path):
    nmd, movie, table, plot = (tmp_path / name for name in ("a [b].nmd", "a.pdb", "a.csv", "a.png"))
    options = "-o", nmd, "-o", movie, "--animate", 2, "--correlations", table, "--plot", plot
    result = json.loads(
        kb("analyze", "anm", VILLIN, "--modes", "all", "--json", "--vectors", *options).stdout
    )
    ca, vectors = villin().positions(1), np.array(result["vectors"])
    np.testing.assert_allclose(result["eigenvalues"], np.linalg.eigvalsh(hessian(ca, 15))[6:])

    lines = [line.split() for line in nmd.read_text().splitlines()]
    assert lines[0] == ["name", "a__b_"]
    second = np.array([line for line in lines if line[0] == "mode"][1][1:], float)
    np.testing.assert_allclose(second, [2, result["eigenvalues"][1] ** -0.5, *vectors[1].ravel()], atol=1e-6)

    swings = np.array([model.xyz - ca for model in read_models(movie)])
    np.testing.assert_allclose(swings[5], 2 * np.sqrt(len(ca)) * vectors[1], atol=1e-3)
    np.testing.assert_allclose(swings[15], -swings[5], atol=2e-3)

    covariance = np.einsum("iaja->ij", np.linalg.pinv(hessian(ca, 15), 1e-10).reshape(len(ca), 3, len(ca), 3))
    spread = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(
        np.loadtxt(table, delimiter=","), covariance / spread / spread[:, None], atol=1e-6
    )
    assert plot.stat().st_size


def test_gaussian_animation_swings_in_the_b_column(kb, tmp_path):
    kb("analyze", "gnm", VILLIN, "-o", tmp_path / "a.cif")
    widest, mode = read_models(tmp_path / "a.cif")[5], analyze_gnm(VILLIN).modes.flat[0]
    np.testing.assert_allclose(widest.b_factor, 99 * mode / mode.max(), atol=0.01)


def test_several_files_give_a_list(kb):
    assert len(json.loads(kb("analyze", "gnm", VILLIN, VILLIN, "--json").stdout)) == 2


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--cutoff", "1"], 1, "no springs"),
        (["--cutoff", "nan"], 2, "finite"),
        (["--modes", "0"], 2, "--modes"),
        (["--chain", "Q"], 1, "no protein chain 'Q'"),
        (["-o", "modes.xyz"], 1, "unknown format"),
        (["-o", "modes.pdb", "--animate", "21"], 1, "there are 20"),
        ([VILLIN, "-o", "modes.nmd"], 2, "single FILE"),
    ],
)
def test_mistakes_are_named(kb, options, status, message):
    assert message in kb("analyze", "anm", VILLIN, *options, status=status).stderr


def test_impossible_requests_are_refused_at_once():
    with pytest.raises(InputError, match="same place"):
        anm(np.zeros((4, 3)))
    with pytest.raises(InputError, match="springs; lower it"):
        gnm(lattice((30, 30, 30)), cutoff=500)
    with pytest.raises(InputError, match="ask for fewer"):
        gnm(lattice((30, 30, 30)), modes=None)
