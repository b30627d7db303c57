from dataclasses import replace

import numpy as np
import pytest
from nmr_samples import (
    WRITERS,
    as_cns,
    as_cyana,
    as_nef,
    atom,
    contacts,
    dimer,
    joined,
    named_pairs,
    renumbered,
    unfolded,
    villin,
)

from kb.errors import InputError
from kb.formats.sequences import structure_of_sequences
from kb.structure.topology import complete_structure


def pairs_of(restraints):
    return sorted(map(tuple, restraints.distances.pairs.tolist()))


def expected(rows):
    return sorted((a, b) for a, b, _ in rows)


def backbone_rows():
    """Restraints whose names fit almost any residue."""
    structure = villin()
    ca = structure.slots[8:28, 1].tolist()
    distance = lambda a, b: np.linalg.norm(structure.xyz[a] - structure.xyz[b])  # noqa: E731
    return [(a, b, distance(a, b)) for a in ca for b in ca if a < b and 6 < distance(a, b) < 11]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(4))
def test_any_offset_is_found_from_names_alone(load, name, seed):
    shift = [1, -1, *np.random.default_rng(seed).integers(-30, 900, 2).tolist()][seed]
    rows = contacts(villin(), 250, seed)
    restraints = load(WRITERS[name](renumbered(villin(), shift), rows), structure=unfolded(villin()))
    assert pairs_of(restraints) == expected(rows)
    assert {place.offset for place in restraints.files[0].numbering} == {-shift}
    assert f"{-shift:+d}" in restraints.warnings[0]


@pytest.mark.parametrize("shift", [100, 3])
def test_the_fit_decides_where_names_cannot(load, shift):
    rows = backbone_rows()
    assert pairs_of(load(as_cns(renumbered(villin(), shift), rows))) == expected(rows)


def test_an_ambiguous_offset_names_the_option_that_settles_it(load):
    rows = backbone_rows()
    text, structure = as_cns(renumbered(villin(), 100), rows), unfolded(villin())
    with pytest.raises(InputError, match=r"file0: .* ways .* --offset"):
        load(text, structure=structure)
    assert pairs_of(load(text, structure=structure, offset=-100)) == expected(rows)


def test_a_file_that_says_little_follows_one_that_says_more(load):
    shifted, weak, strong = renumbered(villin(), 3), backbone_rows(), contacts(villin(), 250)
    restraints = load(as_cns(shifted, weak), as_cns(shifted, strong), structure=unfolded(villin()))
    assert pairs_of(restraints) == expected(weak + strong)


def test_files_may_each_have_their_own_numbering(load):
    one, other = backbone_rows(), contacts(villin())
    texts = as_cns(villin(), one), as_cyana(renumbered(villin(), 200), other)
    assert pairs_of(load(*texts, structure=unfolded(villin()))) == expected(one + other)


def test_one_wrong_name_in_a_short_file_does_not_move_it(load):
    restraints = load(
        "assign (resid 2 and name HA) (resid 3 and name HN) 4 2 1\n" * 2
        + "assign (resid 4 and name HA) (resid 11 and name HB#) 4 2 1\n"
    )
    assert (named_pairs(villin(), restraints), len(restraints.unmatched)) == ({"A2.HA A3.H"}, 1)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_for_another_protein_is_an_error(load, name):
    other = complete_structure(structure_of_sequences(["GVTGIAPGTVAGIGTPVGAITGVAGPTIVGAGTIVGPAG"]))
    with pytest.raises(InputError, match="check that the file is for this protein"):
        load(WRITERS[name](villin(), contacts(villin(), 250)), structure=other)


def test_restraints_on_missing_residues_and_mutations_are_unmatched(load):
    rows = contacts(villin())
    part = villin().take_residues(np.arange(4, 35))
    part = replace(part, residue_name=np.where(part.number == 20, "ILE", part.residue_name))
    lost = sum(bool({*villin().number[villin().residue[[a, b]]]} & {1, 2, 3, 4, 20}) for a, b, _ in rows)
    restraints = load(as_nef(villin(), rows), structure=part)
    assert (len(restraints.distances), len(restraints.unmatched)) == (len(rows) - lost, lost)


@pytest.mark.parametrize("skips", ["file", "structure"])
def test_numbers_that_skip_on_one_side(load, skips):
    skipping = replace(villin(), number=villin().number + 7 * (villin().number > 17))
    source, target = (skipping, villin()) if skips == "file" else (villin(), skipping)
    rows = contacts(villin())
    assert pairs_of(load(as_nef(source, rows), structure=target)) == expected(rows)


def test_insertion_codes(load):
    numbers = villin().number - (villin().number > 10)
    structure = replace(villin(), number=numbers, insertion=np.where(villin().number == 11, "A", ""))
    restraints = load("assign (resid 10A and name HA#) (resid 11 and name HN) 4 2 1", structure=structure)
    assert set(restraints.distances.pairs[:, 0]) == {atom(villin(), 11, "HA2"), atom(villin(), 11, "HA3")}


def dimer_rows():
    size = len(villin().xyz)
    first, second = contacts(villin(), 200), contacts(villin(), 260, seed=1)
    return [*first, *((a + size, b + size, d) for a, b, d in second), (first[0][0], first[5][1] + size, 5.0)]


@pytest.mark.parametrize("name", ["NEF", "NMR-STAR", "segid"])
@pytest.mark.parametrize("shift", [0, 35, 100])
def test_a_homodimer_with_chain_names(load, name, shift):
    rows = dimer_rows()
    text = as_cns(dimer(), rows, segid=True) if name == "segid" else WRITERS[name](dimer(), rows)
    text = text.replace("segid A", "segid PRO1").replace("segid B", "segid PRO2")
    assert pairs_of(load(text, structure=dimer(shift))) == expected(rows)


@pytest.mark.parametrize("name", ["CNS", "CYANA"])
@pytest.mark.parametrize(("in_file", "in_structure"), [(100, 0), (35, 0), (100, 100), (200, 35)])
def test_a_homodimer_told_apart_by_numbers(load, name, in_file, in_structure):
    rows = dimer_rows()
    text = WRITERS[name](dimer(in_file), rows)
    assert pairs_of(load(text, structure=dimer(in_structure))) == expected(rows)
    offsets = {"A": 0, "B": in_structure - in_file}
    assert pairs_of(load(text, structure=dimer(in_structure), offset=offsets)) == expected(rows)


def test_restraints_without_chains_hold_in_each_subunit(load):
    restraints = load("2 SER HA 30 LYS H 5.0\n5 ASP PHI -90 -30\n", structure=dimer())
    pairs = [named_pairs(dimer(), restraints, n) for n in range(2)]
    assert pairs == [{"A2.HA A30.H", "A2.HA B30.H"}, {"B2.HA B30.H", "A30.H B2.HA"}]
    assert dimer().chain[dimer().residue[restraints.dihedrals.atoms[:, 0]]].tolist() == ["A", "B"]


def test_a_dimers_restraints_are_not_folded_onto_a_monomer(load):
    rows = dimer_rows()[:300]
    restraints = load(as_nef(dimer(), rows))
    assert (len(restraints.distances), len(restraints.unmatched)) == (200, 100)


def test_ions_are_found_whatever_their_numbers(load):
    seed = villin().take_atoms(np.array([0]))
    labels = {"residue_name": np.array(["CA"]), "atom_name": np.array(["CA"]), "element": np.array(["CA"])}
    ions = [replace(renumbered(seed, 200 + n), **labels).moved_to(seed.xyz + 9 + n) for n in range(2)]
    structure = joined(villin(), *ions)
    text = as_cns(villin(), contacts(villin())) + "".join(
        f"assign (resid 3 and name OD1) (resid {number} and name CA) 3 3 0\n" for number in (202, 179)
    )
    restraints = load(text, structure=structure)
    assert named_pairs(structure, restraints, 150) == {"A3.OD1 A202.CA"}
    assert named_pairs(structure, restraints, 151) == {"A3.OD1 A201.CA", "A3.OD1 A202.CA"}
    sparse = load("assign (resid 3 and name OD1) (resid 20 and name CA) 9 9 0", structure=structure)
    assert named_pairs(structure, sparse) == {"A3.OD1 A20.CA"}


def test_restraints_that_the_fold_cannot_be_from_are_pointed_out(load):
    ca = villin().slots[:, 1].tolist()
    restraints = load(as_cyana(villin(), [(a, b, 4.0) for a, b in zip(ca, ca[9:], strict=False)]))
    assert "violated by more than 3 A" in restraints.warnings[-1]


def test_an_offset_for_a_chain_that_is_not_there(load):
    with pytest.raises(InputError, match="no chain 'Z'"):
        load("2 SER HA 30 LYS H 5.0\n", offset={"Z": 1})
