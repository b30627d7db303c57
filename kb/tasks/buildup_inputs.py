"""What `kb buildup` reads, as bounds on the atoms of one structure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kb.errors import InputError
from kb.files import PathLike, extension
from kb.formats import COORDINATE_EXTENSIONS
from kb.formats.bounds_table import read_bounds
from kb.formats.restraints.records import Key, Label, Records
from kb.structure.atoms import Structure
from kb.structure.chemistry import AMINO_ACIDS, HEAVY_ATOMS, LETTERS, OTHER, atom_slots, residue_types
from kb.structure.restraints import DistanceRestraints

_PLAIN_NAME = re.compile(r"(?![QM][A-Z]?\d?$|QQ)[A-Z0-9'\"]+")
_RESIDUE_OF_ATOMS = {frozenset(atoms): name for name, atoms in zip(AMINO_ACIDS, HEAVY_ATOMS, strict=False)}


@dataclass(frozen=True, eq=False)
class Inputs:
    """Files hold either numbered atoms or named ones."""

    numbered: DistanceRestraints | None = None
    named: list[tuple[str, Records]] = field(default_factory=list)


def read_inputs(paths: Sequence[PathLike]) -> Inputs:
    numbered, named = [], []
    for path in dict.fromkeys(map(str, paths)):
        if extension(path) in COORDINATE_EXTENSIONS:
            raise InputError(f"{path} is a coordinate file; to derive bounds from it, use --from-structure")
        table = read_bounds(path)
        if isinstance(table, DistanceRestraints):
            numbered.append(table)
        else:
            named.append((path, table or _read_restraints(path)))
    if numbered and named:
        raise InputError(
            f"{named[0][0]} names its atoms but another file numbers them; give files of one kind"
        )
    if named or not numbered:
        return Inputs(named=named)
    columns = zip(*((table.pairs, table.lower, table.upper) for table in numbered), strict=True)
    return Inputs(DistanceRestraints.between(*map(np.concatenate, columns)))


def _read_restraints(path: str) -> Records:
    from kb.formats.restraints.registry import read_records

    try:
        return read_records(path)
    except InputError as error:
        if "no restraints found" in str(error):
            raise InputError(
                f"{error}, 'i j lower upper' lines, or a table headed 'chain1 res1 atom1 ...'"
            ) from None
        raise


def numbered_atoms(atoms: int) -> Structure:
    """Stand-ins for atoms without names: each is a residue that has the atom's number."""
    return Structure(
        chain=np.full(atoms, "A"),
        segment=np.full(atoms, ""),
        number=np.arange(1, atoms + 1),
        insertion=np.full(atoms, ""),
        residue_name=np.full(atoms, "UNK"),
        residue=np.arange(atoms),
        atom_name=np.full(atoms, "C"),
        element=np.full(atoms, "C"),
        b_factor=np.zeros(atoms),
        xyz=np.full((atoms, 3), np.nan),
    )


def plain_bounds(
    files: list[tuple[str, Records]], protein: Structure | None
) -> tuple[Structure, DistanceRestraints] | None:
    """The atoms that the files name and their bounds; None if a restraint is not on two single atoms.

    Atoms are sorted by chain, residue and the usual order within it. Residues that the files leave
    unnamed take their names from `protein`, or from their set of heavy atoms.
    """
    rows = [row for _, records in files for row in records.distances]
    if not rows or any(len(row.alternatives) > 1 or max(map(len, row.alternatives[0])) > 1 for row in rows):
        return None
    ends = [selection[0] for row in rows for selection in row.alternatives[0]]
    labels = set(ends)
    if any(label.step or label.residue.number is None for label in labels):
        return None
    if not all(_PLAIN_NAME.fullmatch(label.name) for label in labels):
        return None
    atoms_of: dict[Key, set[str]] = {}
    for label in labels:
        atoms_of.setdefault(label.residue.key, set()).add(label.name)
    keys, stated = sorted(atoms_of), _stated_names(labels)
    if protein is not None:
        own = zip(protein.chain.tolist(), protein.number.tolist(), protein.insertion.tolist(), strict=True)
        stated = dict(zip(own, protein.residue_name.tolist(), strict=True)) | stated
    spelled = {key: _name_by_atoms(atoms_of[key]) for key in keys}
    # A backbone with or without CB is glycine or alanine only where other residues show their side chains.
    if set(spelled.values()) <= {"GLY", "ALA", "UNK"}:
        spelled = dict.fromkeys(keys, "UNK")
    residue_name = np.array([stated.get(key) or spelled[key] for key in keys])
    residue = np.repeat(np.arange(len(keys)), [len(atoms_of[key]) for key in keys])
    names = np.array([name for key in keys for name in sorted(atoms_of[key])])
    slots = atom_slots(residue_types(residue_name)[residue], names)
    elements = np.array([_element(name) for name in names.tolist()])
    order = np.lexsort((slots, slots < 0, elements == "H", residue))
    chain, number, insertion = map(np.array, zip(*keys, strict=True))
    structure = Structure(
        chain=chain,
        segment=np.full(len(keys), ""),
        number=number,
        insertion=insertion,
        residue_name=residue_name,
        residue=residue,
        atom_name=names[order],
        element=elements[order],
        b_factor=np.zeros(len(names)),
        xyz=np.full((len(names), 3), np.nan),
    )
    index = {(keys[residue[atom]], name): atom for atom, name in enumerate(structure.atom_name.tolist())}
    of_label = {label: index[label.residue.key, label.name] for label in labels}
    pairs = np.array([of_label[label] for label in ends], np.int32).reshape(-1, 2)
    return structure, DistanceRestraints.between(pairs, *np.array([row[2:] for row in rows]).T.copy())


def implied_protein(files: list[tuple[str, Records]]) -> Structure | None:
    """The chains that the restraints' own residue names spell, if they leave no residue out."""
    rows = (row for _, records in files for row in records.distances)
    labels = {label for row in rows for pair in row.alternatives for selection in pair for label in selection}
    labels |= {
        label for _, records in files for row in records.dihedrals for atom in row.atoms for label in atom
    }
    stated = _stated_names({label for label in labels if label.residue.number is not None})
    if not stated or any(label.residue.key not in stated for label in labels):
        return None
    from kb.formats.restraints.names import standard_name

    keys = sorted(stated)
    chain, number, insertion = map(np.array, zip(*keys, strict=True))
    types = residue_types(np.array([standard_name(stated[key]) for key in keys]))
    if (types == OTHER).any() or ((np.diff(number) > 1) & (chain[1:] == chain[:-1])).any():
        return None
    built = Structure.from_sequences({"": "".join(LETTERS[kind] for kind in types)})
    return replace(built, chain=np.where(chain == "", "A", chain), number=number, insertion=insertion)


def _stated_names(labels: set[Label]) -> dict[Key, str]:
    names: dict[Key, str] = {}
    for residue in sorted({label.residue for label in labels if label.residue.name}):
        if names.setdefault(residue.key, residue.name)[:3] != residue.name[:3]:
            raise InputError(f"residue {residue} is also called {names[residue.key]}; give it one name")
    return names


def _name_by_atoms(atoms: set[str]) -> str:
    heavy = frozenset(name for name in atoms if _element(name) != "H" and name != "OXT")
    return _RESIDUE_OF_ATOMS.get(heavy, "UNK")


def _element(name: str) -> str:
    return "SE" if name == "SE" else name.lstrip("0123456789")[:1] or "X"
