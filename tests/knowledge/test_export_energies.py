"""The energy of an exported file, in the real program where there is one, against our own."""

import os
import re
import runpy
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import openmm
import pytest
from openmm import app, unit
from synthetic import write_entry

from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.formats.exports.base import BoundsRequest
from kb.statistics.potentials import POPULATED
from kb.store.knowledge_base import KnowledgeBase
from kb.tasks.export import Scope, export_bounds, export_potentials

VILLIN = Path(app.__file__).parent / "data" / "test.pdb"
both_kinds = pytest.mark.parametrize("export", [export_bounds, export_potentials])


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") and what == "GROMACS" else pytest.skip)(
            f"{what} is not available"
        )


def exported(export, protein, path, **options):
    tight = {"k": 1.0, "force_constant": 3.0} if export is export_bounds else {"weight": 0.7}
    result = export(protein, path, KnowledgeBase(), **tight, **options)
    result.write()
    return result


def lengths(request, xyz):
    return np.linalg.norm(xyz[request.pairs[:, 0]] - xyz[request.pairs[:, 1]], axis=1)


def our_energies(request, xyz):
    r = lengths(request, xyz)
    if isinstance(request, BoundsRequest):
        return request.force_constant * (r - np.clip(r, request.lower, request.upper)) ** 2
    return request.potentials.evaluate(request.rows, r)[0]


def populated(request, xyz):
    if isinstance(request, BoundsRequest):
        return np.ones(len(request.pairs), bool)
    return request.potentials.probability[request.rows, (lengths(request, xyz) * 10).astype(int)] >= POPULATED


@pytest.fixture(scope="module")
def helix(tmp_path_factory):
    """Ten residues of villin, heavy atoms only."""
    structure, path = read_structure(VILLIN), tmp_path_factory.mktemp("helix") / "helix.pdb"
    write_models(path, [structure.take_atoms((structure.residue < 10) & (structure.element != "H"))])
    return path


@both_kinds
@pytest.mark.parametrize("scale", [1.0, 0.4, 3.0])
def test_openmm(export, scale, helix, tmp_path):
    result = exported(export, helix, tmp_path / "restraints.py")
    topology, system = app.PDBFile(str(helix)).topology, openmm.System()
    for _ in topology.atoms():
        system.addParticle(12)
    exec("\n".join(result.instructions).replace("restraints.py", str(tmp_path / "restraints.py")))
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    xyz = scale * result.request.structure.xyz
    context.setPositions(xyz * unit.angstrom)
    state = context.getState(getEnergy=True, getForces=True)
    ours = our_energies(result.request, xyz).sum()
    assert state.getPotentialEnergy().value_in_unit(unit.kilocalorie_per_mole) == pytest.approx(ours, 2e-3)
    step = np.random.default_rng(0).normal(0, 1e-6, xyz.shape)
    forces = state.getForces(asNumpy=True).value_in_unit(unit.kilocalorie_per_mole / unit.angstrom)
    assert -(forces * step).sum() == pytest.approx(
        our_energies(result.request, xyz + step).sum() - ours, 2e-2
    )


def test_openmm_names_an_atom_that_the_topology_lacks(helix, tmp_path):
    exported(export_bounds, write_entry(tmp_path / "in.pdb", "1abc", "AA", first=70), tmp_path / "other.py")
    with pytest.raises(ValueError, match="residue 70"):
        runpy.run_path(str(tmp_path / "other.py"))["make_force"](app.PDBFile(str(helix)).topology)


@both_kinds
@pytest.mark.parametrize("chains", ["AAAAAAAAAA", "AAAABBBBBB"])
def test_gromacs(export, chains, helix, tmp_path):
    require(shutil.which("gmx"), "GROMACS")
    write_models(tmp_path / "in.pdb", [replace(read_structure(helix), chain=np.array(list(chains)))])

    def gmx(command, text=""):
        done = subprocess.run(command, shell=True, cwd=tmp_path, input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]

    gmx("gmx pdb2gmx -f in.pdb -o conf.pdb -ff oplsaa -water none")
    gmx("gmx editconf -f conf.pdb -o box.pdb -box 9")
    result = exported(export, tmp_path / "conf.pdb", tmp_path / "kb.itp")
    include, mark = (
        [line for line in result.instructions if line[0] == "#"],
        "; Include Position restraint file",
    )
    for file in list(tmp_path.glob("topol_*.itp")) or [tmp_path / "topol.top"]:
        lines = "\n".join([*include, mark]).replace("CHAIN_X", f"CHAIN_{file.stem[-1]}")
        file.write_text(file.read_text().replace(mark, lines))
    (tmp_path / "run.mdp").write_text("nsteps = 0\ncontinuation = yes\n")
    run = result.instructions[-1] if export is export_potentials else "gmx mdrun"
    gmx(f"gmx grompp -f run.mdp -c box.pdb && {run} -nt 1")
    gmx("gmx energy", "Tab.-Bonds-NC\n" if export is export_potentials else "Restraint-Pot.\n")
    energy = float((tmp_path / "energy.xvg").read_text().split()[-1]) / 4.184
    assert result.warnings == []
    assert energy == pytest.approx(our_energies(result.request, result.request.structure.xyz).sum(), 2e-3)


@both_kinds
def test_cns(export, tmp_path):
    """A bare structure file is enough for the noe term. Each distance is tried alone, by its table lines."""
    require(os.environ.get("CNS_EXE"), "CNS_EXE")
    file = write_entry(tmp_path / "in.pdb", "1abc", ["AGS", "LPV"], first=-1)
    result = exported(export, file, tmp_path / "kb.tbl", scope=Scope(segments={"B": "PROB"}))
    structure, request = result.request.structure, result.request
    script = ["set echo=off message=off end", "topology mass X 12 residue RES"]
    script += [f"atom {name} type=X charge=0 end" for name in ("N", "CA", "C", "O", "CB", "OG")] + ["end end"]
    for segment in ("A", "PROB"):
        script += [f'segment name="{segment}" molecule name=RES number=3 end end']
    script += ["do (resid=encode(decode(resid)-2)) (all)", "do (x=0) (all) do (y=0) (all) do (z=0) (all)"]
    for residue, name, xyz in zip(structure.residue, structure.atom_name, structure.xyz, strict=True):
        where = f'(segid "{request.segment(residue)}" and resid {structure.number[residue]} and name {name})'
        script += [f"do ({axis}={value}) {where}" for axis, value in zip("xyz", xyz, strict=True)]
    script += ["flags exclude * include noe end"]
    statements = re.findall(r"assign .*\n.*\n", (tmp_path / "kb.tbl").read_text())
    by_pair = {}
    for statement in statements:
        by_pair.setdefault(statement.rpartition(")")[0], []).append(statement)
    for number, own in enumerate([*by_pair.values(), None]):
        if own:
            (tmp_path / f"{number}.tbl").write_text("".join(own))
        include = "\n".join(result.instructions).replace("kb.tbl", f"{number}.tbl" if own else "kb.tbl")
        script += ["noe reset nrestraints=5000 end", include, "energy end", "display FOUND $noe"]
    log = subprocess.check_output(
        os.environ["CNS_EXE"], input="\n".join([*script, "stop\n"]), cwd=tmp_path, text=True
    )
    assert not re.search(r"^ ?%", log, re.MULTILINE), log[-3000:]
    *each, total = map(float, re.findall(r"^ ?FOUND\s+(\S+)", log, re.MULTILINE))
    offsets = [own.offset for own in request.as_harmonic_terms()[0]] if export is export_potentials else 0
    error = np.abs(np.add(each, offsets) - our_energies(request, structure.xyz))
    assert error[populated(request, structure.xyz)].max() <= (0.05 if export is export_potentials else 0.01)
    assert total == pytest.approx(sum(each), 1e-4) and abs(total) > 1


@both_kinds
def test_charmm_by_its_documented_formula(export, helix, tmp_path):
    request = exported(export, helix, tmp_path / "kb.str").request
    xyz, text = request.structure.xyz, (tmp_path / "kb.str").read_text()
    distance = dict(
        zip(
            request.labels(request.structure.residue_id, "{residue} {atom}"),
            lengths(request, xyz),
            strict=True,
        )
    )
    energy = dict.fromkeys(distance, 0.0)
    atom, limits = r"SELE ATOM \w+ (\S+ \S+) END", r"KMIN (\S+) RMIN (\S+) KMAX (\S+) RMAX (\S+)"
    for first, second, *numbers in re.findall(rf"ASSIGN {atom} {atom} -\s+{limits}", text):
        (k_min, r_min, k_max, r_max), r = map(float, numbers), distance[first, second]
        energy[first, second] += (k_min * max(r_min - r, 0) ** 2 + k_max * max(r - r_max, 0) ** 2) / 2
    offsets = [own.offset for own in request.as_harmonic_terms()[0]] if export is export_potentials else 0
    error = np.abs(np.add(list(energy.values()), offsets) - our_energies(request, xyz))
    assert error[populated(request, xyz)].max() <= 0.05
    assert max(map(len, text.splitlines())) <= 80 and "RESET" not in text
