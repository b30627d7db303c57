"""Reading what an NMR calculation starts from: restraint files, and a structure or a sequence."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike as OsPathLike

import numpy as np

from kb.errors import InputError
from kb.files import PathLike, extension
from kb.formats.coordinates import read_models
from kb.formats.restraints.matching import Restraints, match_restraints
from kb.formats.restraints.names import standard_name
from kb.formats.restraints.numbering import Offsets
from kb.formats.restraints.records import Records
from kb.formats.restraints.registry import read_molecular_system, read_records
from kb.formats.sequences import MAX_RESIDUES, SEQUENCE_EXTENSIONS, read_protein
from kb.structure.atoms import Structure
from kb.structure.chemistry import AMINO_ACIDS, LETTERS

_RESTRAINT_EXTENSIONS = (".tbl", ".upl", ".lol", ".aco", ".mr")


@dataclass(frozen=True, eq=False)
class Start:
    """The models of a coordinate file, or one model without coordinates for a sequence."""

    models: list[Structure]
    disulfides: tuple[tuple[int, int], ...] = ()
    """Pairs of residue indices that a sequence file declares."""
    cis_peptides: tuple[int, ...] = ()


def load_restraints(
    paths: PathLike | Iterable[PathLike], structure: Structure, *, offset: Offsets = None
) -> Restraints:
    """The restraints of NEF, NMR-STAR, CNS, CYANA or deposited files, on the atoms of `structure`.

    The structure has hydrogens with IUPAC names, and may lack coordinates. `offset` is added to the files'
    residue numbers, in all chains or by the structure's chain name; by default it is found.
    """
    names = [str(paths)] if isinstance(paths, str | OsPathLike) else [str(path) for path in paths]
    files = [(name, read_records(name)) for name in dict.fromkeys(names)]
    restraints = match_restraints(files, structure, offset=offset)
    if files and not len(restraints.distances) + len(restraints.dihedrals):
        others = [f"{count:,} {kind}" for _, records in files for kind, count in records.unused.items()]
        only = f", only {', '.join(others)}" if others else ""
        raise InputError(f"{', '.join(names)}: no distance or dihedral restraints{only}")
    return restraints


def read_start(path: PathLike) -> Start:
    """A coordinate file, a FASTA file, or the sequence of a NEF, NMR-STAR or CYANA file in its numbering."""
    if records := read_molecular_system(path):
        return _start_of(records, path)
    if extension(path) in _RESTRAINT_EXTENSIONS:
        raise InputError(f"{path}: is a restraint file, but a structure or a sequence belongs here")
    return Start([read_protein(path)] if extension(path) in SEQUENCE_EXTENSIONS else read_models(path))


def _start_of(records: Records, path: PathLike) -> Start:
    chains = list(dict.fromkeys(residue.chain for residue in records.sequence))
    residues = sorted(records.sequence, key=lambda residue: chains.index(residue.chain))
    if not 0 < len(residues) <= MAX_RESIDUES:
        raise InputError(
            f"{path}: expected a sequence of 1 to {MAX_RESIDUES:,} residues, not {len(residues):,}"
        )
    index = {residue.key: n for n, residue in enumerate(residues)}
    for n, residue in enumerate(residues):
        if standard_name(residue.name) not in AMINO_ACIDS or residue.number is None:
            raise InputError(
                f"{path}: {residue} is not a numbered standard amino acid and cannot be built from a "
                "sequence; remove it, or start from coordinates"
            )
        if index[residue.key] != n:
            raise InputError(f"{path}: the number of {residue} is used twice")
    letters = "".join(LETTERS[AMINO_ACIDS.index(standard_name(residue.name))] for residue in residues)
    structure = replace(
        Structure.from_sequences({"": letters}),
        chain=np.array([residue.chain or "A" for residue in residues]),
        number=np.array([residue.number for residue in residues]),
        insertion=np.array([residue.insertion for residue in residues]),
    )
    try:
        links = [sorted((index[first.key], index[second.key])) for first, second in records.disulfides]
    except KeyError:
        raise InputError(f"{path}: a disulfide names a residue that is not in the sequence") from None
    cis_peptides = tuple(index[residue.key] for residue in records.cis_peptides)
    return Start([structure], tuple((first, second) for first, second in links), cis_peptides)
