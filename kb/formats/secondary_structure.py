"""Secondary structure from PSIPRED (.ss2, .horiz) and DSSP files, or as plain letters."""

import re
from dataclasses import dataclass

import numpy as np

from kb.errors import InputError
from kb.files import PathLike, read_text
from kb.structure.atoms import Structure
from kb.structure.chemistry import sequence_of
from kb.structure.mapping import align_sequences, chain_residues

_LETTERS = re.compile(r"[HGIEBCTSPL~.-]+")
_PSIPRED_ROW = re.compile(r"^\s*\d+\s+([A-Z])\s+([HEC])((?:[ \t]+[\d.]+){3})?[ \t]*$", re.MULTILINE)
_MAX_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class SecondaryStructure:
    letters: str
    """H, G, I, E, B or C for each residue."""
    sequence: str | None = None
    probability: np.ndarray | None = None
    """Shape (residues, 3): coil, helix and strand, where the file has them."""

    def on(self, structure: Structure) -> np.ndarray:
        """Per residue the ASCII code of its letter, or 0 where nothing is known."""
        codes, result = (
            np.frombuffer(self.letters.encode(), np.uint8),
            np.zeros(len(structure.number), np.uint8),
        )
        chains = list(chain_residues(structure).values())
        if self.sequence is None:
            lengths = [len(residues) for residues in chains]
            if len(codes) != sum(lengths) and set(lengths) != {len(codes)}:
                raise InputError(
                    f"the secondary structure has {len(codes)} letters for {sum(lengths)} residues"
                )
            result[np.concatenate(chains)] = np.resize(codes, sum(lengths))
            return result
        for residues in chains:
            own = sequence_of(structure.types[residues])
            pairs = align_sequences(own, self.sequence)
            if sum(own[i] == self.sequence[j] for i, j in pairs) >= 0.8 * min(len(own), len(self.sequence)):
                result[residues[pairs[:, 0]]] = codes[pairs[:, 1]]
        if not result.any():
            raise InputError("the sequence in the secondary-structure file matches no chain of the protein")
        return result


def is_letters(text: str) -> bool:
    return bool(_LETTERS.fullmatch(text.upper()))


def parse_letters(text: str) -> str:
    """Turns, bends and the usual marks for coil become C."""
    return re.sub("[^HGIEB]", "C", text.upper())


def read_secondary_structure(path: PathLike) -> SecondaryStructure:
    lines = read_text(path, limit=_MAX_BYTES).splitlines()
    text = "\n".join(line for line in lines if line.strip()).upper()
    if "  #  RESIDUE AA STRUCTURE" in text:
        rows = [row for row in text.partition("  #  RESIDUE AA")[2].splitlines()[1:] if row[13:14].isalpha()]
        return SecondaryStructure(
            parse_letters("".join(row[16:17] or " " for row in rows)), "".join(r[13] for r in rows)
        )
    if table := _PSIPRED_ROW.findall(text):
        if len(table) != len(re.findall(r"^\s*\d+\s", text, re.MULTILINE)):
            raise InputError(f"{path}: some rows are not of the form 'number residue state' with H, E or C")
        residues, states, numbers = zip(*table, strict=True)
        try:
            probability = np.array([row.split() for row in numbers], float) if all(numbers) else None
        except ValueError:
            raise InputError(f"{path}: the probabilities are not numbers") from None
        return SecondaryStructure("".join(states), "".join(residues), probability)
    letters, sequence = (
        "".join(re.findall(rf"^\s*{tag}:[ \t]*(\S+)", text, re.MULTILINE)) for tag in ("PRED", "AA")
    )
    if not letters:
        letters = "".join(re.sub(r"^\s*[>#].*", "", text, flags=re.MULTILINE).split())
    if not is_letters(letters) or len(sequence) not in (0, len(letters)):
        raise InputError(f"{path}: not a PSIPRED or DSSP file, nor a line of the letters H, E and C")
    return SecondaryStructure(parse_letters(letters), sequence or None)
