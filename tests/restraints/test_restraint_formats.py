import gzip
import math

import numpy as np
import pytest
from nmr_samples import (
    WRITERS,
    as_cns,
    atom,
    contacts,
    named_pairs,
    nef_atoms,
    nef_distances,
    nef_system,
    star_frame,
    villin,
)

from kb.errors import InputError
from kb.formats.sequences import structure_of_sequences
from kb.structure.chemistry import sequence_of
from kb.structure.topology import complete_structure
from kb.tasks.restraints import read_start

NOE = "assign (resid 2 and name HA) (resid 3 and name HN) 4.0 2.2 1.0\n"


def bounds(restraints):
    return list(zip(restraints.distances.lower.tolist(), restraints.distances.upper.tolist(), strict=True))


def arcs(restraints):
    return np.degrees([restraints.dihedrals.centre, restraints.dihedrals.half_width]).T.round(6).tolist()


SAVED_AS = {
    "plain": str.encode,
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "tabs and empty lines": lambda text: text.replace("  ", "\t").replace("\n", "\n\n").encode(),
    "latin-1 comment": lambda text: text.encode() + "# 5 Å\n".encode("latin-1"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("saved", SAVED_AS)
def test_each_format_gives_the_pairs_that_were_written(load, name, saved):
    rows = contacts(villin())
    restraints = load(SAVED_AS[saved](WRITERS[name](villin(), rows)))
    found = sorted(
        zip(map(tuple, restraints.distances.pairs.tolist()), restraints.distances.upper, strict=True)
    )
    assert [pair for pair, _ in found] == [(a, b) for a, b, _ in rows]
    assert [upper for _, upper in found] == pytest.approx([d for _, _, d in rows], abs=0.006)
    assert restraints.files[0].format.startswith(name)
    assert not restraints.warnings


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("resid 1 and name HB1", "HB3"),
        ("resid 1 and name HB2", "HB2"),
        ("resid 1 and name 1HB", "HB2"),
        ("resid 1 and name hb#", "HB2 HB3"),
        ("resid 1 and name HB", "HB2 HB3"),
        ("resid 1 and name HB+", "HB2 HB3"),
        ("resid 1 and name QB", "HB2 HB3"),
        ("resid 1 and name HD%1", "HD11 HD21"),
        ("resid 1 and name HD*", "HD11 HD12 HD13 HD21 HD22 HD23"),
        ("resid 1 and name QQD", "HD11 HD12 HD13 HD21 HD22 HD23"),
        ("resid 1 and name MD2", "HD21 HD22 HD23"),
        ("resid 1 and name HD* and not name HD2*", "HD11 HD12 HD13"),
        ("resid 1 and name HN", "H1 H2 H3"),
        ("resid 1 and name HT2", "H2"),
        ("resid 6 and name QR", "HD1 HD2 HE1 HE2 HZ"),
        ("resid 8 and name HB1", "HB1"),
        ("resid 11 and name HA1", "HA3"),
        ("resid 13 and name HG#", "HG1 HG21 HG22 HG23"),
        ("residue 1 and (name HA or name HG)", "HA HG"),
        ("(resi 1 and name HA) or resi 1 and name HG", "HA HG"),
        ('segid "    " and resname LEU and resid 1 and nameHA', "HA"),
        ("atom A 1 HA", "HA"),
        ("resid 1:2 and name CA", "CA CA"),
    ],
)
def test_cns_selections(load, selection, expected):
    restraints = load(f"assign ({selection}) (resid 30 and name HA) 4 1 1")
    assert sorted(villin().atom_name[restraints.distances.pairs[:, 0]]) == expected.split()


def test_an_noe_to_one_proton_of_a_rotor_means_all_of_them(load):
    restraints = load("assign (resid 1 and name HD11) (resid 6 and name HE2) 4 2.2 1")
    assert named_pairs(villin(), restraints) == {f"A1.HD1{a} A6.HE{b}" for a in "123" for b in "12"}


def test_cns_comments_commands_and_aria_clauses(load):
    restraints = load(
        f"""remarks {NOE}set echo=off end
        noe nres=100 class all {{ outer {{ {NOE} }} still ! a comment }}
        ! {NOE}ASSI {{  1}} (( segid "A" and resid 2 and name HA )) (( resid 4 and name HN ))
           3.0 1.1 1.1 peak 1 spectrum 1 weight 0.1E+01 volume 0.2E-02 ppm1 4.1 ppm2 8.2
        OR {{ 1}} (resid 2 and name HA) (resid 5 and name HN)
        end"""
    )
    assert named_pairs(villin(), restraints) == {"A2.HA A4.H", "A2.HA A5.H"}
    assert bounds(restraints) == [(1.9, 4.1)]
    assert restraints.distance_sources[0].endswith("file0, line 6")
    assert not restraints.warnings


def test_summed_distance_against_a_sum_by_hand(load):
    structure = villin()
    restraints = load("assign (resid 1 and name HB#) (resid 11 and name HA#) 4 2.2 1")
    ends = [
        [structure.xyz[atom(structure, n, f"{stem}{k}")] for k in (2, 3)]
        for n, stem in ((1, "HB"), (11, "HA"))
    ]
    expected = sum(math.dist(a, b) ** -6 for a in ends[0] for b in ends[1]) ** (-1 / 6)
    assert restraints.distances.violations(structure.xyz) == pytest.approx([expected - 5])


def test_dihedrals_agree_across_formats(load):
    phi = [(4, "C"), (5, "N"), (5, "CA"), (5, "C")]
    cns = "assign " + " ".join(f"(resid {n} and name {name})" for n, name in phi) + " 1.0 -170 30 2"
    row = "1 A 4 GLU C A 5 ASP N A 5 ASP CA A 5 ASP C 160 -140"
    loops = {"nef_dihedral_restraint": (f"restraint_id {nef_atoms(4)} lower_limit upper_limit", [row])}
    nef = "data_x\n" + star_frame("angles", "nef_dihedral_restraint_list", loops)
    restraints = load(cns, "5 ASP- PHI -200.0 -140.0", nef)
    assert restraints.dihedrals.atoms.tolist() == [[atom(villin(), *label) for label in phi]] * 3
    assert arcs(restraints) == [[-170, 30]] * 3


def test_cyana_angles(load):
    restraints = load(
        "7 LYS CHI3 160 200\n13 THR CHI1 -90 -30\n21 PRO OMEGA -10 10\n"
        "9 VAL CHI1 150 210 type=2 OR\n9 VAL CHI1 -90 -30 type=2\n"
        "8 ALA PHI -90 -30 OR\n8 ALA PSI 0 50\n2 SER CHI2 0 10\n1 LEU PHI -90 -30\n"
    )
    names = [" ".join(names) for names in villin().atom_name[restraints.dihedrals.atoms]]
    assert names == ["CB CG CD CE", "N CA CB OG1", "CA C N CA", "N CA CB CG1"]
    assert arcs(restraints)[3] == [-120, 90]
    assert restraints.cis_peptides == (20,)
    assert sum(restraints.files[0].unused.values()) == 2
    assert [entry.reason for entry in restraints.unmatched] == ["no residue is bonded before A:LEU 1"]


def test_cyana_continuations_and_the_compact_layout(load):
    restraints = load(
        "2 SER HA 4 GLU- HN 4.5 1.0E+00\n2 SER HA 5 ASP- HN 0.00\n"
        "  11 GLY\n    HA1 12 MET HN 3.0\n    HA2 13 THR HN 3.5\n"
    )
    pairs = [named_pairs(villin(), restraints, n) for n in range(3)]
    assert pairs == [{"A2.HA A4.H", "A2.HA A5.H"}, {"A11.HA2 A12.H"}, {"A11.HA3 A13.H"}]
    assert restraints.files[0].dialect == "DYANA"


BOND = "3 ASP O 7 LYS H {}\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("x.lol", BOND.format(1.8), [(1.8, math.inf)]),
        ("hbond_lower.txt", BOND.format(1.8), [(1.8, math.inf)]),
        ("x.upl", BOND.format(1.8), [(0, 1.8)]),
        ("x.mr", BOND.format(2.0) + BOND.format(1.8), [(0, 2.0), (1.8, math.inf)]),
        ("x.mr", "# Lower limits\n" + BOND.format(1.8), [(1.8, math.inf)]),
        ("x.mr", "3 ASP HA 7 LYS H 1.8\n", [(1.8, math.inf)]),
        ("x.upl", "3 ASP HA 7 LYS H 1.8 5.0\n", [(1.8, 5.0)]),
    ],
)
def test_cyana_lower_limits(load, name, text, expected):
    assert bounds(load(text, names=[name])) == expected


def test_nef_alternatives_partners_and_targets(load):
    rows = [
        "1 . A 1 LEU HBx A 4 GLU H 4 .",
        "2 . A 1 LEU HDy% A 4 GLU H 4 0.5",
        "3 . A 2 SER HA A 4 GLU H 5 .",
        "3 . A 2 SER HA A 5 ASP H 5 .",
        "4 1 A 3 ASP HA A 4 GLU H 3 .",
        "4 1 A 3 ASP HA A 5 ASP H 3.5 .",
    ]
    restraints = load("data_x\n" + nef_distances(rows, "target_value target_value_uncertainty"))
    assert np.diff(restraints.distances.starts).tolist() == [2, 6, 2, 1, 1]
    assert bounds(restraints) == [(0, 4), (3.5, 4.5), (0, 5), (0, 3), (0, 3.5)]


def test_pdbstat_writes_stereospecific_names_as_x_and_y(load):
    meta = star_frame("meta", "nef_nmr_meta_data", {}, " _nef_nmr_meta_data.program_name PDBStat\n")
    restraints = load(f"data_x\n{meta}" + nef_distances(["1 . A 1 LEU HBy A 19 ASN HBx 1.8 5"]))
    assert named_pairs(villin(), restraints) == {"A1.HB3 A19.HB2"}


@pytest.mark.parametrize(
    ("residue", "name", "protons"), [("1 LEU", "QB", "HB2 HB3"), ("6 PHE", "QD", "HD1 HD2")]
)
def test_a_model_that_meets_a_nef_centroid_bound_meets_what_is_made_of_it(load, residue, name, protons):
    structure = villin()
    centre = np.mean([structure.xyz[atom(structure, int(residue[0]), p)] for p in protons.split()], axis=0)
    rows = []
    for number in range(2, 11):
        d = math.dist(centre, structure.xyz[atom(structure, number, "HA")])
        rows.append(
            f"{number} . A {residue} {name} A {number} {structure.residue_name[number - 1]} HA {d} {d}"
        )
    distances = load("data_x\n" + nef_distances(rows)).distances
    assert distances.violations(structure.xyz).max() < 0.01


def test_the_older_nmrstar_layout_with_the_authors_labels(load):
    columns = (
        "Tree_node_member_constraint_ID Tree_node_member_node_ID Constraint_tree_node_member_ID "
        "Auth_seq_ID Auth_atom_ID"
    )
    loops = {
        "Dist_constraint": (columns, ["1 2 1 1 HB#", "1 2 2 3 HN", "1 3 1 2 HA", "1 3 2 4 HN"]),
        "Dist_constraint_value": (
            "Constraint_ID Distance_lower_bound_val Distance_upper_bound_val",
            ["1 1.8 5"],
        ),
    }
    restraints = load("data_x\n" + star_frame("noe", "Distance_constraint_list", loops))
    assert named_pairs(villin(), restraints) == {"A1.HB2 A3.H", "A1.HB3 A3.H", "A2.HA A4.H"}


def test_a_broken_frame_matters_only_if_it_holds_restraints(load):
    broken = star_frame("meta", "nef_nmr_meta_data", {"nef_program_script": ("a b", ["1 2 3"])})
    assert len(load(f"data_x\n{broken}" + nef_distances(["1 . A 2 SER HA A 4 GLU H . 5"])).distances) == 1
    with pytest.raises(InputError, match="save frame at line 2"):
        load("data_x\n" + nef_distances(["1 . A 2 SER HA A 4 GLU H 5"]))


def test_nothing_is_dropped_silently(load):
    axes = "".join(f"(resid 500 and name {name})" for name in ("OO", "Z", "X", "Y"))
    text = (
        as_cns(villin(), contacts(villin(), 30))
        + f"assign {axes} (resid 5 and name N) (resid 5 and name HN) -3.2 0.1\n" * 3
        + "assign (resid 11 and name HB#) (resid 3 and name HN) 4 2 1\n"
        + "assign (resid 90 and name HA) (resid 3 and name HN) 4 2 1\n"
        + "assign (resid 3 and name HA) (resid 4 and name HN 4 2 1\n"
        + "5 ASP H 5 ASP N -8.4 0.5 1 1\n"
    )
    restraints = load(text, names=["entry.mr"])
    assert len(restraints.distances) == 30
    assert restraints.files[0].unused == {"RDCs": 4}
    reasons = {entry.source.split()[-1]: entry.reason for entry in restraints.unmatched}
    assert reasons.keys() == {"34", "35", "36"}
    assert reasons["34"] == "A:GLY 11 has no atom HB#"
    assert reasons["35"] == "the structure has no residue 90"
    assert len(restraints.warnings) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no restraints found"),
        ("ATOM      1  N   ALA A   1       1.329   0.000   0.000\n", "no restraints found"),
        (NOE + NOE.replace("4.0 2.2 1.0", "4,0 2,2 1,0"), "line 2: expected the numbers"),
        (NOE + NOE.replace("2.2", "$minus"), "line 2: expected the numbers"),
        (NOE + NOE.replace("assign", "asign"), "line 2: a selection outside"),
        (NOE.replace("HA)", "HA"), "line 1: parentheses are unbalanced"),
        (NOE.replace("resid 2", "chemical 2"), "'chemical' is not supported"),
        (NOE.replace("1.0", "-3.0"), "no distance lies between"),
        (NOE.strip() + " weight -2", "part of a potential"),
        (NOE + "{ open\n" + NOE, "line 2: the comment"),
        ("assign " + "(" * 100_000 + "name HA" + ")" * 100_000, "nested deeper than the limit of 20"),
        (NOE.replace("resid 2", "resid 1:99999"), "limit of 10,000 terms"),
        ("assign (all) (all) 4 2 1", "limit of 10,000 atom pairs"),
        ("2 SER HA 4 GLU H 4.5\n2 SER HA 5 ASP H 4,5\n", "line 2: expected two residues"),
        ("data_x\n" + nef_distances(["7 . A 2 SER HA A 4 GLU H . far"]), "noe 7: 'far' is not a number"),
        ("5 ASP H 5 ASP N -8.4 0.5 1 1\n", "no distance or dihedral restraints, only 1 RDCs"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_files_are_refused_with_their_place(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_kinds_and_declared_links(load):
    structure = complete_structure(structure_of_sequences(["ACAAPACAC"]))
    restraints = load(
        "2 CYSS SG 7 CYSS SG 2.1\n2 CYSS SG 7 CYSS CB 3.1\n3 ALA O 7 CYSS H 2.0\n3 ALA O 7 CYSS N 3.0\n"
        "3 ALA O 4 ALA N 2.3\n3 ALA HA 7 CYSS H 3.0\n7 CYSS SG 9 CYS SG 3.8\n",
        "ALA 1\nCYSS\nALA\nALA\ncPRO\nALA\nCYSS\nALA\nCYS\n",
        structure=structure,
    )
    assert restraints.kinds.tolist()[:6] == ["disulfide"] * 2 + ["hydrogen bond"] * 2 + ["NOE"] * 2
    assert restraints.disulfides == ((1, 6),)
    assert restraints.cis_peptides == (4,)


@pytest.mark.parametrize(
    ("name", "text", "numbers", "chains"),
    [
        ("a.seq", "ALA 11\nCYSS\ncPRO # cis\nCYSS 20\nlink SG 12 SG 20\n", [11, 12, 13, 20], "AAAA"),
        (
            "a.seq",
            "11 ALA\n12 CYSS\n13 cPRO\n14 PL\n15 LL2\n16 LP\n20 CYSS\nlink SG 12 SG 20",
            [11, 12, 13, 20],
            "AAAB",
        ),
        ("a.nef", None, [1, 2, 3, 4], "AAAA"),
    ],
)
def test_a_sequence_as_the_start(tmp_path, name, text, numbers, chains):
    nef = nef_system(structure_of_sequences(["ACPC"]), cis=[3], links=["A 2 CYS SG A 4 CYS SG"])
    (tmp_path / name).write_text(text or nef)
    start = read_start(tmp_path / name)
    (model,) = start.models
    assert (sequence_of(model.types), model.number.tolist(), "".join(model.chain)) == (
        "ACPC",
        numbers,
        chains,
    )
    assert (start.disulfides, start.cis_peptides, model.has_coordinates) == (((1, 3),), (2,), False)


def test_one_letter_sequences_and_ligands_in_a_start(tmp_path):
    (tmp_path / "a.seq").write_text("MET\nKLV\nAAG\n")
    assert sequence_of(read_start(tmp_path / "a.seq").models[0].types) == "METKLVAAG"
    (tmp_path / "b.seq").write_text("TRR 1\nALA 101\nGLY\nLEU\nSER\n")
    with pytest.raises(InputError, match="TRR 1"):
        read_start(tmp_path / "b.seq")
