import gzip
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import PRODY, hessian, lattice, trace_of, tumbled, villin, written

from kb.analysis import pca
from kb.analysis.pca import principal_components
from kb.errors import InputError
from kb.structure.chemistry import sequence_of
from kb.structure.superposition import superpose
from kb.tasks.analyze_pca import analyze_pca

SEQUENCE = sequence_of(villin().types)
LENGTH = len(SEQUENCE)


def in_blocks(conformers):
    return lambda: iter(np.array_split(conformers, 3))


def dimers(count, *, seed=0):
    """A nearly symmetric dimer that moves along two directions; chain B alone has a bent end."""
    rng, ca = np.random.default_rng(seed), villin().positions(1)
    ca = ca - ca.mean(axis=0) + [9, 0, 0]
    whole = np.vstack([ca, ca * [-1, -1, 1]])
    whole[-3:] += 1.5
    return whole + np.tensordot(
        rng.normal(0, [0.12, 0.05], (count, 2)), rng.normal(size=(2, *whole.shape)), 1
    )


def dimer(xyz):
    return trace_of(xyz, A=SEQUENCE, B=SEQUENCE)


def test_agrees_with_prody():
    rng = np.random.default_rng(0)
    conformers = np.array([PRODY["conformers"][0], *(tumbled(xyz, rng) for xyz in PRODY["conformers"][1:])])
    found = principal_components(in_blocks(conformers), modes=5)
    np.testing.assert_allclose(found.modes.variances, PRODY["pca_variances"], rtol=1e-6)
    np.testing.assert_allclose(np.abs(found.modes.flat @ PRODY["pca_vectors"].T), np.eye(5), atol=1e-4)
    np.testing.assert_allclose(found.rmsf, PRODY["pca_rmsf"], rtol=1e-5)


@pytest.mark.parametrize("count", [100, 300], ids=["gram", "covariance"])
@pytest.mark.parametrize(
    "limits", [{}, {"_DIRECT": 0}, {"_MAX_HELD": 0}], ids=["direct", "iterated", "streamed"]
)
def test_every_route_matches_a_singular_value_decomposition(count, limits, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(pca, name, value)
    conformers = lattice((5, 4, 3)) + np.random.default_rng(0).normal(0, 0.5, (count, 60, 3))
    found = principal_components(in_blocks(conformers), modes=4)
    deviations = (superpose(conformers, found.mean) - found.mean).reshape(count, -1)
    left, sizes, _ = np.linalg.svd(deviations, full_matrices=False)
    np.testing.assert_allclose(found.modes.variances, sizes[:4] ** 2 / count, rtol=1e-6)
    np.testing.assert_allclose(np.abs(found.projections), np.abs(left[:, :4] * sizes[:4]), atol=2e-3)
    assert found.total_variance == pytest.approx((sizes**2).sum() / count)
    assert found.central == np.linalg.norm(deviations, axis=1).argmin()


def test_overlaps_with_network_modes(kb, tmp_path):
    xyz = lattice((5, 4, 2))
    modes = np.linalg.eigh(hessian(xyz, 15))[1].T[6:].reshape(-1, len(xyz), 3)
    models = [trace_of(xyz + size * (0.6 * modes[0] + 0.8 * modes[4])) for size in (-2, 0, 2)]
    path = written(tmp_path / "nmr.pdb", *models)
    options = "--json", "--plot", tmp_path / "p.png", "-o", tmp_path / "p.nmd"
    result = json.loads(kb("analyze", "pca", path, *options).stdout)
    assert result["anm_conformer"] == f"{path}:2"
    assert result["variances"][0] == pytest.approx(8 / 3, rel=1e-3)
    np.testing.assert_allclose(result["overlaps"][0][:5], [0.6, 0, 0, 0, 0.8], atol=0.01)
    np.testing.assert_allclose(result["cumulative_overlaps"][0][3:6], [0.6, 1, 1], atol=0.01)
    assert "20 modes" in kb("analyze", "pca", path).stdout


def test_mutants_swaps_renumbering_and_tethers_change_nothing(tmp_path):
    rng, conformers = np.random.default_rng(0), dimers(7)
    models = [dimer(tumbled(xyz, rng)) for xyz in conformers]
    models[1] = dimer(np.roll(models[1].xyz, LENGTH, axis=0))
    models[2] = trace_of(models[2].xyz, X=SEQUENCE[:9] + "W" + SEQUENCE[10:], Y=SEQUENCE)
    models[3] = replace(models[3], number=models[3].number + 100)
    linker = np.insert(models[4].xyz, LENGTH, lattice((3, 1, 1)), axis=0)
    models[4] = trace_of(linker, A=SEQUENCE + "GSG" + SEQUENCE)
    models[5] = trace_of(np.vstack([lattice((4, 1, 1)), models[5].xyz]), P="WWCW", A=SEQUENCE, B=SEQUENCE)
    models.append(trace_of(lattice((5, 3, 2)), A="CYHI" * 7 + "CY"))
    for index, model in enumerate(models):
        written(tmp_path / f"{index}.pdb", model)
    found, expected = analyze_pca(tmp_path, modes=2), principal_components(in_blocks(conformers), modes=2)
    assert [skipped.file for skipped in found.skipped] == [str(tmp_path / "7.pdb")]
    np.testing.assert_allclose(found.variances, expected.modes.variances, rtol=2e-3)
    named = analyze_pca([tmp_path / "0.pdb", tmp_path / "1.pdb"], chains_as_named=True)
    assert named.total_variance > 1.5 * analyze_pca([tmp_path / "0.pdb", tmp_path / "1.pdb"]).total_variance


def test_models_of_one_file_keep_their_chains(tmp_path):
    first = dimers(1)[0]
    conformers = np.array([first, np.roll(first, LENGTH, axis=0), first + dimers(1, seed=1)[0] / 50])
    names = dimer(first).residue_name.copy()
    names[5] = "CSO"
    path = written(tmp_path / "run.pdb", *(replace(dimer(xyz), residue_name=names) for xyz in conformers))
    expected = principal_components(in_blocks(conformers)).modes.variances
    np.testing.assert_allclose(analyze_pca(path).variances, expected, rtol=2e-3)


def test_missing_residues(tmp_path):
    conformers = dimers(12)
    lacking = {0: [10, 11, 12], 3: [0], 4: [0], 5: [0]}
    for index, xyz in enumerate(conformers):
        kept = np.delete(np.arange(2 * LENGTH), lacking.get(index, []))
        written(tmp_path / f"{index:02}.pdb", dimer(xyz).take_residues(kept))
    found = analyze_pca(tmp_path, modes=1)
    assert found.reference.endswith("01.pdb")
    assert len(found.residues) == 2 * LENGTH - 1
    assert "1 of the reference's" in found.warnings[0]
    whole = principal_components(in_blocks(conformers[:, 1:]), modes=1)
    assert found.variances[0] == pytest.approx(whole.modes.variances[0], rel=0.03)
    np.testing.assert_allclose(found.trace.xyz, superpose(whole.mean, found.trace.xyz), atol=0.1)


def test_ensembles_without_motion_are_refused(tmp_path):
    model = dimer(dimers(1)[0])
    with pytest.raises(InputError, match="at least two conformers"):
        analyze_pca(written(tmp_path / "one.pdb", model))
    with pytest.raises(InputError, match="all the same"):
        analyze_pca(written(tmp_path / "two.pdb", model, model))


def trajectory(path, frames, box=None):
    formats = pytest.importorskip("mdtraj.formats")
    if path.suffix == ".dcd":
        cell = [] if box is None else [np.tile(row, (len(frames), 1)) for row in box]
        with formats.DCDTrajectoryFile(str(path), "w") as file:
            file.write(np.float32(frames), *map(np.float32, cell))
    else:
        edges = None if box is None else np.float32(np.tile(edges_of(box), (len(frames), 1, 1)) / 10)
        with formats.XTCTrajectoryFile(str(path), "w") as file:
            file.write(np.float32(frames / 10), box=edges)
    return path


def edges_of(box):
    return np.array(pytest.importorskip("mdtraj.utils").lengths_and_angles_to_box_vectors(*box[0], *box[1]))


@pytest.mark.parametrize("name", ["t.dcd", "t.xtc"])
@pytest.mark.parametrize("box", [None, ([70.0, 70, 70], [60.0, 60, 90])], ids=["open", "periodic"])
def test_trajectories_are_read_and_made_whole(tmp_path, name, box):
    rng, conformers = np.random.default_rng(1), dimers(40)
    frames = np.array([tumbled(xyz, rng) for xyz in conformers])
    if box:
        frames = frames @ np.linalg.inv(edges_of(box)) % 1 @ edges_of(box)
    topology = written(tmp_path / "top.pdb", dimer(frames[0]))
    packed = tmp_path / f"{name}.gz"
    packed.write_bytes(gzip.compress(trajectory(tmp_path / name, frames[25:], box).read_bytes()))
    found = analyze_pca([trajectory(tmp_path / name, frames[:25], box), packed], reference=topology, modes=2)
    expected = principal_components(in_blocks(conformers), modes=2)
    np.testing.assert_allclose(found.variances, expected.modes.variances, rtol=5e-3)
    assert found.conformers[25] == f"{packed}:1"


def test_the_readers_chatter_stays_out_of_the_json(tmp_path):
    frames = dimers(9)
    path, topology = trajectory(tmp_path / "t.dcd", frames), written(tmp_path / "top.pdb", dimer(frames[0]))
    path.write_bytes(path.read_bytes()[:-100])
    command = [sys.executable, "-m", "kb", "analyze", "pca", topology, path, "--json"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(json.loads(run.stdout)["conformers"]) == 8
    assert "cut short" in run.stderr


def test_bad_trajectories_are_named(kb, tmp_path):
    frames = dimers(9)
    path, topology = trajectory(tmp_path / "t.xtc", frames), written(tmp_path / "top.pdb", dimer(frames[0]))
    half = written(tmp_path / "half.pdb", trace_of(frames[0, :LENGTH]))
    assert "exactly one PDB" in kb("analyze", "pca", path, status=1).stderr
    assert f"its topology has {LENGTH}" in kb("analyze", "pca", path, half, status=1).stderr
    assert "No such file" in kb("analyze", "pca", tmp_path / "no.dcd", topology, status=1).stderr
    path.write_bytes(path.read_bytes()[:-100])
    assert "cut short" in kb("analyze", "pca", path, topology, status=1).stderr


def test_protease_crystals_open_along_the_third_network_mode(data):
    found = analyze_pca(data / "ensembles" / "hiv1_protease_xray", modes=3, jobs=1)
    assert (len(found.conformers), len(found.residues)) == (232, 198)
    assert found.overlaps[0].argmax() == 2
