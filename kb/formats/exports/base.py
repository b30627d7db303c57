"""What a writer is given and gives back, and the labels and comments that writers share."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import InputError
from kb.statistics.potentials import Potentials
from kb.structure.atoms import Structure
from kb.structure.chemistry import AMINO_ACIDS, OTHER

if TYPE_CHECKING:
    from kb.statistics.harmonic_terms import HarmonicTerms

KJ_PER_KCAL = 4.184
NM_PER_ANGSTROM = 0.1


@dataclass(frozen=True)
class Rendered:
    files: dict[Path, str]
    instructions: list[str]
    """The lines that bring the files into a run."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Request:
    structure: Structure
    pairs: np.ndarray
    path: Path
    description: str
    segments: Mapping[str, str]
    """By chain, the segment name that the user has asked for."""

    @property
    def file_name(self) -> str:
        """The output's name as it may stand in a script."""
        return script_name(self.path.name.removesuffix(".gz"))

    def header(self, mark: str, instructions: Sequence[str] = ()) -> str:
        """Comment lines. Text from the user is reduced to characters that no program acts on."""
        text = re.sub(r"[^A-Za-z0-9 .,:=/()_+^-]", "_", self.description)
        lines = [*textwrap.wrap(text, 76), *(["", "To use it:", *instructions] if instructions else [])]
        return "".join(f"{mark} {line}".rstrip() + "\n" for line in lines)

    def segment(self, residue: int) -> str:
        chain = str(self.structure.chain[residue])
        return self.segments.get(chain) or str(self.structure.segment[residue]) or chain

    def residue_name(self, residue: int) -> str:
        """The standard name for a protonation variant, and the file's own for anything else."""
        kind, name = self.structure.types[residue], str(self.structure.residue_name[residue])
        return name if kind == OTHER or name == "MSE" else AMINO_ACIDS[kind]

    def labels(self, residue_label: Callable[[int], str], form: str) -> list[tuple[str, str]]:
        """Per pair, `form` filled with each atom's `residue` label and `atom` name."""
        atoms = np.unique(self.pairs)
        residues = self.structure.residue[atoms].tolist()
        texts = {residue: residue_label(residue) for residue in dict.fromkeys(residues)}
        self._check_labels(texts)
        names = self.structure.atom_name[atoms].tolist()
        label = {
            atom: form.format(residue=texts[residue], atom=name)
            for atom, residue, name in zip(atoms.tolist(), residues, names, strict=True)
        }
        return [(label[first], label[second]) for first, second in self.pairs.tolist()]

    def _check_labels(self, texts: Mapping[int, str]) -> None:
        structure, uses = self.structure, Counter(texts.values())
        for residue, text in texts.items():
            if not re.fullmatch(
                r"\w*", f"{self.segment(residue)}{structure.insertion[residue]}", re.ASCII
            ) or (not re.fullmatch(r"\w*", structure.chain[residue], re.ASCII)):
                raise InputError(
                    f"{structure.residue_label(residue)!r}: chain, segment and insertion codes "
                    "must be letters or digits"
                )
            if uses[text] > 1:
                raise InputError(
                    f"{structure.residue_label(residue)} shares its label with another residue; "
                    "give each residue its own number, or choose one chain with --residues"
                )


@dataclass(frozen=True, eq=False)
class BoundsRequest(Request):
    lower: np.ndarray
    upper: np.ndarray
    force_constant: float
    """E = force_constant x excess^2, in kcal/mol and angstrom."""

    def labelled(
        self, residue_label: Callable[[int], str], form: str
    ) -> Iterator[tuple[str, str, float, float]]:
        limits = zip(self.labels(residue_label, form), self.lower.tolist(), self.upper.tolist(), strict=True)
        return ((first, second, lower, upper) for (first, second), lower, upper in limits)


@dataclass(frozen=True, eq=False)
class PotentialsRequest(Request):
    potentials: Potentials
    rows: np.ndarray
    """Each pair's curve."""

    @property
    def reach(self) -> float:
        """More than any of the distances can stretch to, in angstrom."""
        return 4.0 * float(np.diff(self.structure.residue[self.pairs]).max()) + 7.0

    def as_harmonic_terms(self) -> tuple[list["HarmonicTerms"], float]:
        """Each pair's terms, and the constant that their sum lacks."""
        from kb.parallel import threaded_map
        from kb.statistics.harmonic_terms import harmonic_terms

        fitted = threaded_map(partial(harmonic_terms, self.potentials), range(len(self.potentials)))
        terms = [fitted[row] for row in self.rows.tolist()]
        return terms, sum(own.offset for own in terms)


def script_name(name: str) -> str:
    return name if re.fullmatch(r"\w[\w.+-]{0,50}", name, re.ASCII) else "FILE"


def limits_of(terms: "HarmonicTerms") -> Iterator[tuple[float, float, float]]:
    """Lower limit, upper limit and weight, with 99 angstrom for no upper limit."""
    upper = np.minimum(terms.upper, np.maximum(terms.lower, 99.0))
    return zip(terms.lower.tolist(), upper.tolist(), terms.weight.tolist(), strict=True)
