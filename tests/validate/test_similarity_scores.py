import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from nmr_samples import dimer, joined, renumbered, villin
from scipy.spatial.transform import Rotation

from kb.errors import InputError
from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.formats.sequences import structure_of_sequences
from kb.structure.similarity import compare, matching_residues
from kb.structure.topology import complete_structure


def bent(seed):
    """Villin with a hinge, noise and a rigid motion."""
    random, structure = np.random.default_rng(seed), villin()
    xyz, tail = structure.xyz - structure.xyz.mean(axis=0), structure.residue > random.integers(12, 28)
    xyz[tail] = Rotation.from_rotvec(random.normal(0, 0.4, 3)).apply(xyz[tail])
    xyz += random.normal(0, 0.5, (35, 3))[structure.residue]
    return structure.moved_to((Rotation.random(random_state=seed).apply(xyz) + 5).round(3))


def test_a_moved_and_renumbered_copy_is_perfect():
    copy = renumbered(villin(), 40, "X").moved_to(Rotation.random(random_state=0).apply(villin().xyz))
    assert vars(compare(copy, villin())) == pytest.approx(
        {"residues": 35, "rmsd": 0, "tm_score": 1, "gdt_ts": 1, "gdt_ha": 1, "lddt": 1}, abs=1e-6
    )


@pytest.mark.skipif(not shutil.which("TMscore"), reason="TMscore is not installed")
@pytest.mark.parametrize("seed", range(8))
def test_against_tmscore(tmp_path, seed):
    paths = tmp_path / "model.pdb", tmp_path / "native.pdb"
    write_models(paths[0], [bent(seed).take_residues(np.arange(seed % 4, 35))])
    write_models(paths[1], [villin()])
    text = subprocess.run(["TMscore", *paths], capture_output=True, text=True, check=True).stdout
    names = ("RMSD of  the common residues", "TM-score", "GDT-TS-score", "GDT-HA-score")
    wanted = [float(re.search(rf"^{name} *= *([\d.]+)", text, re.MULTILINE)[1]) for name in names]
    found = compare(*map(read_structure, paths))
    assert [found.rmsd, found.tm_score, found.gdt_ts, found.gdt_ha] == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_against_biotite(seed):
    biotite = pytest.importorskip("biotite.structure")
    heavy = (villin().element != "H") & (villin().atom_name != "OXT")
    native = biotite.AtomArray(int(heavy.sum()))
    native.coord, native.res_id = villin().xyz[heavy], villin().residue[heavy]
    xyz = bent(seed).xyz[heavy]
    xyz[native.res_id < seed] = np.nan
    found = compare(bent(seed).take_residues(np.arange(seed, 35)), villin())
    assert found.lddt == pytest.approx(biotite.lddt(native, xyz), abs=1e-4)


def test_identical_chains_are_paired_by_position():
    first = villin().moved_to(bent(1).xyz - 30)
    reference = joined(first, renumbered(villin(), 0, "B"))
    swapped = joined(villin(), renumbered(first, 0, "B"))
    assert compare(swapped, reference).rmsd == pytest.approx(0, abs=1e-6)


def test_further_copies_in_the_reference_do_not_count():
    assert compare(villin(), dimer()).gdt_ha == 1


def test_numbers_settle_the_ends_of_a_gap():
    gapped = villin().take_residues(villin().number != 29)  # either of two lysines would align
    pairs = matching_residues(gapped, renumbered(villin(), 10))
    assert gapped.number[pairs[:, 0]].tolist() == villin().number[pairs[:, 1]].tolist()


def test_a_mutated_side_chain_is_not_compared():
    mutant = replace(villin(), residue_name=np.where(villin().number == 23, "ALA", villin().residue_name))
    assert compare(mutant, villin()).lddt == 1


def test_another_protein_is_refused():
    with pytest.raises(InputError, match="no chain with the sequence"):
        compare(villin(), complete_structure(structure_of_sequences(["GIYGCIGYCGIYGCIGYCGI"])))
