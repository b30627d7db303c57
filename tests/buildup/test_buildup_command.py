import gzip
import json
from dataclasses import replace
from importlib.resources import files

import gemmi
import numpy as np
import pytest
from buildup_cases import centred, close_pairs, cloud, error, lengths

from kb.errors import InputError
from kb.formats.bounds_table import NAMED_COLUMNS, read_bounds
from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.formats.sequences import protein_of_sequence
from kb.structure.chemistry import CA, CB, C, N, sequence_of
from kb.structure.superposition import rmsd
from kb.structure.topology import complete_structure
from kb.tasks.buildup import build_up

HEADER = "\t".join(NAMED_COLUMNS)


@pytest.fixture(scope="module")
def villin():
    whole = read_structure(files("openmm") / "app/data/test.pdb")
    protein = complete_structure(whole.take_residues(whole.is_amino_acid))
    return replace(
        protein, chain=np.full(len(protein.number), "A"), number=np.arange(len(protein.number)) + 1
    )


@pytest.fixture(scope="module")
def heavy(villin):
    atoms = villin.take_atoms(villin.element != "H")
    return replace(atoms, b_factor=np.random.default_rng(0).uniform(5, 60, len(atoms.xyz)).round(2))


def write(path, text):
    path.write_text(text)
    return path


def numbered(bounds):
    rows = zip((bounds.pairs + 1).tolist(), bounds.lower.tolist(), bounds.upper.tolist(), strict=True)
    return "".join(f"{i} {j} {lower} {upper}\n" for (i, j), lower, upper in rows)


def named(structure, pairs, lower, upper, *, residue_names=False):
    lines = [HEADER + "\tresname1\tresname2" * residue_names]
    for pair, low, high in zip(pairs, lower, upper, strict=True):
        residues = structure.residue[pair]
        ends = [
            f"A\t{structure.residue_id(r)}\t{name}"
            for r, name in zip(residues, structure.atom_name[pair], strict=True)
        ]
        lines.append(
            "\t".join(
                [*ends, str(low), str(high), *(structure.residue_name[residues] if residue_names else ())]
            )
        )
    return "\n".join(lines) + "\n"


def noes(structure):
    protons = np.flatnonzero(structure.element == "H")
    pairs = protons[close_pairs(structure.xyz[protons], 4.2)]
    pairs = pairs[structure.residue[pairs[:, 0]] != structure.residue[pairs[:, 1]]][::2]
    return pairs, np.full(len(pairs), 1.8), np.ceil(lengths(structure.xyz, pairs) + 0.3)


def left_handed(structure):
    n, c, cb = (structure.positions(slot) - structure.positions(CA) for slot in (N, C, CB))
    return (np.nan_to_num((n * np.cross(c, cb)).sum(axis=1), nan=1.0) > 0).all()


def test_numbered_bounds_to_a_table(kb, tmp_path):
    true = cloud((3, 3, 3))
    radii = np.linspace(0.05, 0.1, 27)
    text = numbered(centred(true, close_pairs(true, 7.0), radii)) + "1 29 2.9 3.1\n"
    (tmp_path / "in.gz").write_bytes(gzip.compress(text.encode()))
    result = kb("buildup", tmp_path / "in.gz", "-o", tmp_path / "out.tsv", "--json")
    assert (tmp_path / "out.tsv").read_text().startswith("atom\tx\ty\tz\tradius\tdetermined\n")
    table = np.loadtxt(tmp_path / "out.tsv", skiprows=1)
    assert table[:, 0].tolist() == list(range(1, 30))
    assert table[:, 5].tolist() == [1] * 27 + [0, 0]
    assert error(table[:27, 1:4], true) < 1e-12
    np.testing.assert_allclose(table[:27, 4], radii, atol=1e-9)
    report = json.loads(result.stdout)
    assert (report["undetermined"], report["pieces"], report["violations"]["violated"]) == (
        ["28", "29"],
        2,
        0,
    )
    assert "28, 29" in result.stderr and "disconnected" in result.stderr

    kb("buildup", tmp_path / "in.gz", "-o", tmp_path / "out.pdb")
    atoms = {
        site.residue.seqid.num: site.atom.occ
        for site in gemmi.read_structure(str(tmp_path / "out.pdb"))[0].all()
    }
    assert atoms == dict.fromkeys(range(1, 28), 1) | {29: 0}


@pytest.mark.parametrize("suffix", ["pdb", "cif"])
def test_structure_comes_back_with_its_b_factors(kb, tmp_path, heavy, suffix):
    write_models(tmp_path / "in.pdb", [heavy])
    output, plot = tmp_path / f"out.{suffix}", tmp_path / "radii.svg"
    result = kb(
        "buildup",
        "--from-structure",
        tmp_path / "in.pdb",
        "--cutoff",
        6,
        "-o",
        output,
        "--plot",
        plot,
        "--json",
    )
    report, written = json.loads(result.stdout), read_structure(output)
    assert report["rmsd"] < 1e-9 and report["radius_correlation"] > 0.9999
    np.testing.assert_allclose(written.xyz, heavy.xyz, atol=2e-3)
    np.testing.assert_allclose(written.b_factor, heavy.b_factor, atol=0.011)
    assert "<svg" in plot.read_text()


@pytest.mark.parametrize("seed", range(4))
def test_named_atoms_get_their_hand_order_and_residue_names(tmp_path, heavy, seed):
    coded = replace(
        heavy, number=np.maximum(heavy.number - 1, 1), insertion=np.where(heavy.number == 2, "A", "")
    )
    generator = np.random.default_rng(seed)
    pairs = close_pairs(heavy.xyz, 6.0)
    bounds = centred(heavy.xyz, pairs[generator.random(len(pairs)) < 0.9])
    result = build_up(write(tmp_path / "b.tsv", named(coded, bounds.pairs, bounds.lower, bounds.upper)))
    assert result.hand == "L-amino acids"
    assert result.structure.residue_label(1) == coded.residue_label(1)
    assert (result.structure.types == heavy.types).all()
    assert rmsd(result.structure.positions(CA), heavy.positions(CA)) < 1e-9


@pytest.mark.parametrize("cutoff", [11, 12, 13, 14])
def test_helices_give_the_hand_of_a_ca_trace(tmp_path, heavy, cutoff):
    trace = heavy.take_atoms(heavy.atom_name == "CA")
    bounds = centred(trace.xyz, close_pairs(trace.xyz, cutoff))
    result = build_up(write(tmp_path / "b.tsv", named(trace, bounds.pairs, bounds.lower, bounds.upper)))
    assert rmsd(result.xyz, trace.xyz) < 1e-9


def test_noes_and_a_sequence_give_the_fold(kb, tmp_path, villin):
    ends = [
        f"(resid {villin.number[r]} and name {name})"
        for r, name in zip(villin.residue, villin.atom_name, strict=True)
    ]
    lines = [
        f"assign {ends[i]} {ends[j]} {high} {high - low} 0"
        for (i, j), low, high in zip(*noes(villin), strict=True)
    ]
    path, output = write(tmp_path / "noe.tbl", "\n".join(lines)), tmp_path / "out.pdb"
    assert "--sequence" in kb("buildup", path, status=1).stderr
    report = json.loads(
        kb("buildup", path, "--sequence", sequence_of(villin.types), "-o", output, "--json").stdout
    )
    model = read_structure(output)
    assert report["statistics"]["source"] == "bundled"
    assert rmsd(model.positions(CA), villin.positions(CA)) < 1.5
    assert left_handed(model) and model.linked[:-1].all()
    assert report["violations"]["largest"] < 0.5


def test_a_loose_chain_changes_nothing_and_unnamed_copies_are_refused(kb, tmp_path, villin):
    short, pairs = villin.take_residues(np.arange(12)), [(n, n + 3) for n in range(1, 9)]
    text = "".join(f"assign (resid {i} and name HA) (resid {j} and name HN) 4 2 0\n" for i, j in pairs)
    path, sequence = write(tmp_path / "noe.tbl", text), sequence_of(short.types)
    alone, both = (build_up(path, protein=protein_of_sequence(own)) for own in (sequence, f"{sequence}/GS"))
    assert both.piece.max() == 1 and rmsd(both.xyz[both.piece == 0], alone.xyz) < 0.01
    assert "name their chains" in kb("buildup", path, "--sequence", f"{sequence}/{sequence}", status=1).stderr
    assert "name of a file" in kb("buildup", path, "--sequence", "my/protein.seq", status=1).stderr


@pytest.mark.parametrize("text", ["i,j,lower,upper\n1,2,1.9,\n2,3,1.9,\n", "i j upper\n1 2 1.9\n2 3 1.9\n"])
def test_one_bound_is_not_taken_for_an_exact_distance(tmp_path, text):
    with pytest.raises(InputError, match="one distance"):
        read_bounds(write(tmp_path / "bounds.csv", text))


def test_a_protein_with_only_local_restraints_is_mostly_undetermined(tmp_path, villin):
    pairs = np.column_stack([villin.slots[:-1, CA], villin.slots[1:, N]])
    text = named(villin, pairs, np.zeros(len(pairs)), np.full(len(pairs), 5.0), residue_names=True)
    result = build_up(write(tmp_path / "b.tsv", text))
    assert result.method == "protein embedding" and left_handed(result.structure)
    assert result.determined.mean() < 0.3


def test_a_restraint_that_the_chain_cannot_span_is_named(tmp_path, villin):
    short = villin.take_residues(np.arange(6))
    text = f"{HEADER}\nA\t1\tCA\tA\t3\tCA\t15\t16\n"
    with pytest.raises(InputError, match=r"A:LEU 1 CA - A:ASP 3 CA \[15, 16\]; A:LEU 1 CA - "):
        build_up(write(tmp_path / "b.tsv", text), protein=short)


@pytest.mark.parametrize(
    "text",
    [
        "1 2 1.5 2.5\r\n2 3 3 4\r\n",
        "My bounds\ni,j,lower,upper\n1,2,1.5,2.5\n,,,\n2,3,3,4",
        "1;2;1,5;2,5\n2;3;3;4\n",
        "\ufeff# note\n1\t2\t1,5\t2,5\n\n2\t3\t3\t4\t\n",
        '"1","2","1.5","2.5"\n"2","3","3","4"\n',
        "  1  2  0.15D+01  2.5  N  CA\n  2  3  3  4  CA  C ! last\n",
        "1.0e+00 2.0e+00 1.5 2.5\n2 2 0 0\n2 3 3 4\n",
    ],
)
def test_numbered_bounds_as_people_save_them(tmp_path, text):
    bounds = read_bounds(write(tmp_path / "b.txt", text))
    assert np.column_stack([bounds.pairs, bounds.lower, bounds.upper]).tolist() == [
        [0, 1, 1.5, 2.5],
        [1, 2, 3, 4],
    ]


def test_three_columns_are_exact_distances(tmp_path):
    bounds = read_bounds(write(tmp_path / "b.txt", "1 2 1.5\n2 3 3\n"))
    assert bounds.lower.tolist() == bounds.upper.tolist() == [1.5, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no restraints found"),
        ("1 2 1 2\n0 1 1 2\n", "line 2: atoms are numbered from 1"),
        ("1 99999999999 1 2\n", "line 1: atoms are numbered"),
        ("1 2 1 2\n\n2 3 1\n", "line 3: expected"),
        ("1 2 1 2\n2 3 x 2\n", "line 2: the bounds must be numbers"),
        ("1 2 x 2\n2 3 1 2\n", "line 1: the bounds must be numbers"),
        ("1 2 1 2\n2 3 nan 2\n", "line 2: the bounds must be numbers"),
        ("1 2 1 1e300\n", "line 1: bounds past"),
        ("1 2 3 2\n", "line 1: the lower bound exceeds the upper (1 2 3 2)"),
        ("2 2 1 2\n", "from itself"),
        ("1 2 1 2\n2 3 1 2\n1 3 5 6\n", "1 - 3 [5, 6]; 1 - 2 [1, 2]; 2 - 3 [1, 2]"),
        (f"{HEADER}\n", "no bounds under the header"),
        (HEADER.replace("upper", "max"), "see upper"),
        (f"{HEADER}\nA\tx\tN\tA\t1\tC\t1\t2\n", "line 2: 'x' is not a residue number"),
        (f"{HEADER}\nA\t1\tN\tA\t1\tC\t1\n", "line 2: expected 8 columns"),
        (f"{HEADER}\nA\t1\tN\tA\t1\tC\t1\t2\nA\t1\tC\tA\t1\tN\t3\t4\n", "A:UNK 1 C - A:UNK 1 N [3, 4]"),
    ],
)
def test_bad_bounds_are_explained_and_write_nothing(kb, tmp_path, text, message):
    result = kb("buildup", write(tmp_path / "b.txt", text), "-o", tmp_path / "out.tsv", status=1)
    assert message in result.stderr
    assert not (tmp_path / "out.tsv").exists()


@pytest.mark.parametrize(
    "arguments",
    [[], ["a", "--from-structure", "b"], ["a", "--cutoff", "4"], ["a.tsv", "-o", "a.tsv"]],
)
def test_wrong_usage(kb, arguments):
    assert "Usage" in kb("buildup", *arguments, status=2).stderr


def test_gb1_from_its_noes(data):
    folder = data / "nmr/2gb1"
    result, crystal = (
        build_up(folder / "protG_noe.tbl", protein=folder / "protG.seq"),
        read_structure(folder / "xray_1pgb.pdb"),
    )
    assert rmsd(result.structure.positions(CA), crystal.positions(CA)[:56]) < 2.5
