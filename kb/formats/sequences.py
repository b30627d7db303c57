"""Protein sequences, typed or in FASTA files, and the inputs that may be a sequence or a structure."""

import re
import string

from kb.errors import InputError
from kb.files import PathLike, extension, read_text
from kb.formats import COORDINATE_EXTENSIONS
from kb.formats.coordinates import read_structure
from kb.structure.atoms import Structure
from kb.structure.chemistry import AMINO_ACIDS, LETTERS

MAX_RESIDUES = 100_000
SEQUENCE_EXTENSIONS = (".fasta", ".fa", ".faa", ".fas", ".fsa", ".fst", ".seq", ".txt")
_STRUCTURE_EXTENSIONS = (*COORDINATE_EXTENSIONS, ".bcif")
_CHAIN_NAMES = string.ascii_uppercase + string.ascii_lowercase + string.digits


def _refuse_file_name(text: str, where: str) -> None:
    if extension(text[-20:]) in (*SEQUENCE_EXTENSIONS, *_STRUCTURE_EXTENSIONS, ".a3m", ".nef"):
        raise InputError(f"{where} is the name of a file, but the residues' letters are needed here")


def parse_sequence(text: str, *, where: str = "the sequence") -> str:
    """Upper-case letters from one- or three-letter codes; spaces and position numbers are ignored."""
    _refuse_file_name(text, where)
    words = re.sub(r"[\d,;-]", " ", text.upper()).split()
    if len(words) > 1 and all(word in AMINO_ACIDS for word in words):
        words = [LETTERS[AMINO_ACIDS.index(word)] for word in words]
    sequence = "".join(words).removesuffix("*")
    if not sequence:
        raise InputError(f"{where} is empty")
    if len(sequence) > MAX_RESIDUES:
        raise InputError(f"{where} has more than the limit of {MAX_RESIDUES:,} residues")
    if wrong := re.search("[^A-Z]", sequence):
        raise InputError(f"{where} has {wrong[0]!r} at position {wrong.start() + 1}: not an amino acid")
    return re.sub("[BJOUZ]", "X", sequence)


def read_sequences(path: PathLike) -> list[tuple[str, str]]:
    """The id and sequence of each record of a FASTA file; a file without a `>` line is one sequence."""
    if extension(path) in _STRUCTURE_EXTENSIONS:
        raise InputError(f"{path} is a coordinate file, but a FASTA file is needed")
    lines = (line.strip() for line in read_text(path).splitlines())
    text = "\n".join(line for line in lines if not line.startswith(("#", ";")))
    records = [record.partition("\n") for record in f"\n{text}".split("\n>")[1:]] or [("", "", text)]
    names = [next(iter(title.split()), f"sequence{n}") for n, (title, _, _) in enumerate(records, start=1)]
    return [
        (name, parse_sequence(body, where=f"{path}: {name}"))
        for name, (_, _, body) in zip(names, records, strict=True)
    ]


def structure_of_sequences(sequences: list[str]) -> Structure:
    """A structure without coordinates, with one chain for each sequence: A, B and so on."""
    if len(sequences) > len(_CHAIN_NAMES):
        raise InputError(f"{len(sequences)} sequences are given, but at most {len(_CHAIN_NAMES)} chains fit")
    return Structure.from_sequences(dict(zip(_CHAIN_NAMES, sequences, strict=False)))


def protein_of_sequence(text: str) -> Structure:
    """A structure without coordinates from a typed sequence, in which `/` or `:` starts another chain."""
    _refuse_file_name(text, "the sequence")
    return structure_of_sequences([parse_sequence(part) for part in re.split("[/:]", text)])


def read_protein(path: PathLike) -> Structure:
    """The first model of a coordinate file, or the chains of a sequence file."""
    if extension(path) in SEQUENCE_EXTENSIONS:
        return structure_of_sequences([sequence for _, sequence in read_sequences(path)])
    return read_structure(path)
