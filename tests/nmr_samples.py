"""A small protein, and restraints measured on it and written in each format."""

from dataclasses import replace
from functools import cache
from importlib.resources import files

import numpy as np

from kb.formats.coordinates import read_structure
from kb.structure.atoms import Structure
from kb.structure.chemistry import OTHER
from kb.structure.topology import complete_structure


@cache
def villin():
    """LSDEDFKAVFGMTRSAFANLPLWKQQHLKKEKGLF, chain A, numbered from 1."""
    solvated = read_structure(files("openmm.app") / "data" / "test.pdb")
    protein = solvated.take_residues(solvated.types != OTHER)
    return complete_structure(replace(protein, chain=np.full(35, "A"), number=np.arange(1, 36)))


def renumbered(structure, shift=0, chain="A"):
    return replace(structure, number=structure.number + shift, chain=np.full(len(structure.number), chain))


def unfolded(structure):
    return structure.moved_to(np.full_like(structure.xyz, np.nan))


def joined(*parts):
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in Structure.__annotations__
    }
    firsts = np.cumsum([0, *(len(part.number) for part in parts)])
    columns["residue"] = np.concatenate([part.residue + n for part, n in zip(parts, firsts, strict=False)])
    return Structure(**columns)


def dimer(shift=0):
    return joined(villin(), renumbered(villin(), shift, "B").moved_to(villin().xyz + 30))


def atom(structure, number, name, chain="A"):
    residues = (structure.number == number) & (structure.chain == chain)
    return int(np.flatnonzero(residues[structure.residue] & (structure.atom_name == name))[0])


def named_pairs(structure, restraints, index=0):
    """One restraint's pairs, such as {"A1.HA A2.H"}."""
    pairs = restraints.distances.take(np.array([index])).pairs
    residues = structure.residue
    name = lambda a: f"{structure.chain[residues[a]]}{structure.number[residues[a]]}.{structure.atom_name[a]}"  # noqa: E731
    return {f"{name(first)} {name(second)}" for first, second in pairs}


def contacts(structure, count=150, seed=0):
    """Close pairs of protons that are neither in methyl groups nor in rings, with their distances."""
    names, kinds = structure.atom_name, structure.residue_name[structure.residue]
    single = np.isin(names, ["H", "HA", "HB", "HA2", "HA3", "HB2", "HB3", "HG3"])
    protons = np.flatnonzero(single & ~((kinds == "ALA") & np.char.startswith(names, "HB")))
    distance = np.linalg.norm(structure.xyz[protons, None] - structure.xyz[protons], axis=-1)
    apart = structure.residue[protons, None] < structure.residue[protons]
    close = np.argwhere(apart & (distance < 4.5))
    chosen = close[np.sort(np.random.default_rng(seed).choice(len(close), count, replace=False))]
    return [(int(protons[a]), int(protons[b]), float(distance[a, b])) for a, b in chosen]


def _fields(structure, index):
    residue = structure.residue[index]
    return (
        structure.chain[residue],
        structure.number[residue],
        structure.residue_name[residue],
        structure.atom_name[index],
    )


def as_cns(structure, rows, segid=False):
    def selection(index):
        chain, number, _, name = _fields(structure, index)
        name = {"H": "HN", "HA3": "HA1", "HB3": "HB1", "HG3": "HG1"}.get(name, name)
        return f"({f'segid {chain} and ' if segid else ''}resid {number} and name {name})"

    return "".join(f"assign {selection(a)} {selection(b)} {d:.2f} {d:.2f} 0.0\n" for a, b, d in rows)


def as_cyana(structure, rows):
    side = lambda index: "{1:4} {2:4} {3:5}".format(*_fields(structure, index))  # noqa: E731
    return "".join(f"{side(a)} {side(b)} {max(d, 2.0):.2f}  #peak 1\n" for a, b, d in rows)


def star_frame(name, category, loops, tags=""):
    text = f"save_{name}\n _{category}.sf_category {category}\n _{category}.sf_framecode {name}\n{tags}"
    for prefix, (columns, rows) in loops.items():
        text += " loop_\n" + "".join(f"  _{prefix}.{column}\n" for column in columns.split())
        text += "".join(f"  {row}\n" for row in rows) + " stop_\n"
    return text + "save_\n"


def nef_atoms(sides):
    tags = ("chain_code", "sequence_code", "residue_name", "atom_name")
    return " ".join(f"{tag}_{side + 1}" for side in range(sides) for tag in tags)


def nef_distances(rows, values="lower_limit upper_limit"):
    columns = f"restraint_id restraint_combination_id {nef_atoms(2)} {values}"
    loops = {"nef_distance_restraint": (columns, rows)}
    return star_frame("nef_distance_restraint_list_noe", "nef_distance_restraint_list", loops)


def nef_system(structure, cis=(), links=()):
    residues = zip(structure.chain, structure.number, structure.residue_name, strict=True)
    rows = [f"{chain} {number} {name} {'true' if number in cis else '.'}" for chain, number, name in residues]
    loops = {"nef_sequence": ("chain_code sequence_code residue_name cis_peptide", rows)}
    loops |= {"nef_covalent_links": (nef_atoms(2), links)} if links else {}
    return "data_test\n" + star_frame("nef_molecular_system", "nef_molecular_system", loops)


def _star_rows(structure, rows):
    side = lambda index: " ".join(map(str, _fields(structure, index)))  # noqa: E731
    return [f"{n} . {side(a)} {side(b)} . {d:.2f}" for n, (a, b, d) in enumerate(rows, start=1)]


def as_nef(structure, rows):
    return nef_system(structure) + nef_distances(_star_rows(structure, rows))


def as_nmrstar(structure, rows):
    tags = ("Entity_assembly_ID", "Comp_index_ID", "Comp_ID", "Atom_ID")
    atoms = " ".join(f"{tag}_{side}" for side in (1, 2) for tag in tags)
    columns = f"ID Member_logic_code {atoms} Distance_lower_bound_val Distance_upper_bound_val"
    lines = [line.replace(" A ", " 1 ").replace(" B ", " 2 ") for line in _star_rows(structure, rows)]
    return "data_test\n" + star_frame(
        "noe", "Gen_dist_constraint_list", {"Gen_dist_constraint": (columns, lines)}
    )


def as_deposited(structure, rows):
    half = len(rows) // 2
    return (
        "*HEADER    TEST\n*TITLE     ASSIGN (NOTHING)\n"
        f"{as_cns(structure, rows[:half])}{as_cyana(structure, rows[half:])}"
        "  Entry H atom name         Submitted Coord H atom name\n"
        "    1    H1   LEU   1           1H       LEU   1   2.693  19.349  -4.073\n"
    )


WRITERS = {"CNS": as_cns, "CYANA": as_cyana, "NEF": as_nef, "NMR-STAR": as_nmrstar, "deposited": as_deposited}
