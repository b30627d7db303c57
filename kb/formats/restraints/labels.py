"""The atoms of a structure that the labels of one restraint file stand for."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kb.formats.restraints.names import equivalent_protons, find_dialect, resolve, standard_name
from kb.formats.restraints.numbering import Group, Misfit, Numbering
from kb.formats.restraints.records import Key, Label, Records, Residue, Selection
from kb.structure.atoms import Structure
from kb.structure.chemistry import AMINO_ACIDS, OTHER, residue_types
from kb.structure.geometry import dihedral

_PROBES = 300
"""Restraints of each sort that judge how well a numbering fits the coordinates."""


class UnmatchedError(ValueError):
    """A restraint names something that the structure lacks."""


class AtomIndex:
    """A structure's atoms by name. Residues of one *kind* have the same name and the same atoms."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        bounds = np.searchsorted(structure.residue, np.arange(len(structure.number) + 1)).tolist()
        atoms = structure.atom_name.tolist()
        names = [standard_name(name) for name in structure.residue_name.tolist()]
        known: dict[tuple[str, tuple[str, ...]], int] = {}
        self.kinds = [
            known.setdefault((name, tuple(atoms[start:end])), len(known))
            for name, start, end in zip(names, bounds, bounds[1:], strict=False)
        ]
        self.templates = list(known)
        self.first_atom = bounds[:-1]
        alone = (np.diff(bounds) == 1) & ~structure.is_amino_acid
        self.ions: dict[str, list[int]] = defaultdict(list)
        for atom in np.array(self.first_atom)[alone].tolist():
            if (symbol := _element_of(atoms[atom])) not in ("O", "OW", "OH"):
                self.ions[symbol].append(atom)

    def name(self, residue: int) -> str:
        return self.templates[self.kinds[residue]][0]

    def find(self, residue: int, name: str) -> list[int]:
        first = self.first_atom[residue]
        return [first + position for position in resolve(name, *self.templates[self.kinds[residue]])]

    def with_equivalents(self, atom: int) -> list[int]:
        residue = int(self.structure.residue[atom])
        name = str(self.structure.atom_name[atom])
        wildcard = equivalent_protons(self.name(residue), name)
        return [atom] if wildcard == name else self.find(residue, wildcard)


def _element_of(ion: str) -> str:
    return ion.rstrip("+-0123456789")


@dataclass(frozen=True)
class Placement:
    """Where residues of a file lie in the structure."""

    file_chain: str
    chain: str
    offset: int
    """Added to the file's residue numbers, it gives the structure's."""


class _Clues(NamedTuple):
    """What a file says of one residue."""

    names: set[str]
    atoms: set[str]


def _gather_clues(records: Records, labels: set[Label]) -> dict[Key, _Clues]:
    clues: dict[Key, _Clues] = defaultdict(lambda: _Clues(set(), set()))
    linked = [residue for pair in records.disulfides for residue in pair]
    for residue in {*records.sequence, *records.cis_peptides, *linked, *(label.residue for label in labels)}:
        if residue.number is not None:
            clues[residue.key].names.add(standard_name(residue.name))
    for residue, name, step, _ in labels:
        if residue.number is not None and not step:
            clues[residue.key].atoms.add(name)
    return dict(sorted(clues.items()))


def _may_be_ion(key: Key, clues: dict[Key, _Clues], index: AtomIndex) -> bool:
    """Is its one atom an element of which the structure has ions? A CA beside a residue is not calcium."""
    names, atoms = clues[key]
    symbols = set(map(_element_of, atoms))
    if names & set(AMINO_ACIDS) or len(symbols) != 1 or not symbols <= index.ions.keys():
        return "ION" in names
    beside = (clues.get((key[0], key[1] + step, "")) for step in (-1, 1))
    return symbols != {"CA"} or all(other is None or other.atoms == atoms for other in beside)


def _make_groups(clues: dict[Key, _Clues], ions: set[Key], index: AtomIndex) -> list[Group]:
    has_atom = {
        name: np.array([bool(resolve(name, *template)) for template in index.templates])
        for name in {name for _, atoms in clues.values() for name in atoms}
    }
    kind_names = np.array([name for name, _ in index.templates])
    modified, anything = ~np.isin(kind_names, AMINO_ACIDS), np.ones(len(kind_names), bool)

    def fits(names: set[str], atoms: set[str]) -> np.ndarray:
        if stated := names & set(AMINO_ACIDS):
            return (kind_names == min(stated)) | modified
        return np.logical_and.reduce([anything, *(has_atom[name] for name in atoms)])

    # A nameless CA stays with the chain that it is listed in: it is an ion only if no residue has its number.
    with_protein = {key[0] for key in clues.keys() - ions} or {key[0] for key in clues}
    chains: dict[str, list[Key]] = defaultdict(list)
    for key, clue in clues.items():
        if key not in ions or (clue == ({""}, {"CA"}) and key[0] in with_protein):
            chains[key[0]].append(key)
    return [
        Group(
            chain,
            [key[1:] for key in keys],
            residue_types(np.array([max(clues[key].names) for key in keys])),
            np.array([fits(*clues[key]) for key in keys]),
        )
        for chain, keys in chains.items()
    ]


class LabelMap:
    """The numbering and the dialect of one file."""

    def __init__(self, records: Records, index: AtomIndex) -> None:
        self._records, self.index = records, index
        selections = {
            side for restraint in records.distances for pair in restraint.alternatives for side in pair
        }
        selections.update(side for restraint in records.dihedrals for side in restraint.atoms)
        self._labels = {label for selection in selections for label in selection}
        clues = _gather_clues(records, self._labels)
        self._ion_keys = {key for key in clues if _may_be_ion(key, clues, index)}
        self.groups = _make_groups(clues, self._ion_keys, index)
        self._residues: dict[Key, int] = {}
        self.dialect = "IUPAC"
        self.copies: list[dict[int, int]] = []
        """For a file without chain names, each residue's twin in every further identical chain."""

    def place(self, numbering: Numbering) -> None:
        """Find the numbering, and with it the dialect."""
        taken: set[str] = set()
        for group in sorted(
            self.groups, key=lambda group: (not group.name, not numbering.has_chain(group.name))
        ):
            residues = numbering.place(group, taken if group.name else set(), self._misfit(group))
            for (number, insertion), residue in zip(group.ids, residues.tolist(), strict=True):
                if residue >= 0:
                    self._residues[group.name, number, insertion] = residue
            taken |= set(self.index.structure.chain[residues[residues >= 0]].tolist())
        if [group.name for group in self.groups] == [""] and len(taken) == 1:
            self.copies = self._find_copies(taken.pop())
        placed = ((self._residues.get(label.residue.key), label.name) for label in self._labels)
        names = {(self.index.name(residue), name) for residue, name in placed if residue is not None and name}
        self.dialect = find_dialect(names, cyana="CNS" not in self._records.format)

    def _find_copies(self, chain: str) -> list[dict[int, int]]:
        structure = self.index.structure
        chains: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)
        for residue in np.flatnonzero(structure.types != OTHER).tolist():
            chains[structure.chain[residue]][structure.residue_id(residue), structure.types[residue]] = (
                residue
            )
        own = chains.pop(chain, {})
        copies = [{own[key]: other[key] for key in own.keys() & other.keys()} for other in chains.values()]
        return [copy for copy in copies if len(copy) > 0.8 * len(own)]

    @cached_property
    def placements(self) -> tuple[Placement, ...]:
        structure = self.index.structure
        found = (
            Placement(chain, str(structure.chain[residue]), int(structure.number[residue]) - number)
            for copy in [{}, *self.copies]
            for (chain, number, _), own in self._residues.items()
            for residue in [copy.get(own, own)]
        )
        return tuple(dict.fromkeys(found))

    def contradictions(self) -> tuple[int, int]:
        """Of the placed residues whose names say something of their kind: those that do not fit, and all."""
        verdicts = [
            not fits[self.index.kinds[self._residues[key]]]
            for group in self.groups
            for key, fits in zip(((group.name, *id_) for id_ in group.ids), group.fits, strict=True)
            if key in self._residues and 0 < fits.mean() < 0.8
        ]
        return sum(verdicts), len(verdicts)

    def _misfit(self, group: Group) -> Misfit:
        """A rough measure, from one atom of each selection, that is cheap for any number of placements."""

        def measure(rows: np.ndarray) -> tuple[np.ndarray, int]:
            column = {(group.name, *id_): n for n, id_ in enumerate(group.ids)}
            xyz = np.vstack([self.index.structure.xyz, np.full(3, np.nan)])
            tables: dict[str, np.ndarray] = {}

            def position(selection: Selection) -> np.ndarray:
                label = selection[0] if selection else None
                if label is None or label.residue.key not in column:
                    return np.full((len(rows), 3), np.nan)
                if label.name not in tables:
                    found = (self.index.find(r, label.name) for r in range(len(self.index.kinds)))
                    tables[label.name] = np.array([*(atoms[0] if atoms else -1 for atoms in found), -1])
                residues = rows[:, column[label.residue.key]]
                return xyz[tables[label.name][np.where(residues < 0, -1, residues + label.step)]]

            plain = [restraint for restraint in self._records.distances if len(restraint.alternatives) == 1]
            excess = [
                np.linalg.norm(position(first) - position(second), axis=1) - upper - 1.5
                for _, ((first, second),), _, upper in plain[:: len(plain) // _PROBES + 1]
            ]
            dihedrals = self._records.dihedrals
            for _, atoms, lower, upper in dihedrals[:: len(dihedrals) // _PROBES + 1]:
                angle = np.degrees(dihedral(*map(position, atoms)))
                excess.append(
                    np.abs((angle - (lower + upper) / 2 + 180) % 360 - 180) - (upper - lower) / 2 - 15
                )
            table = np.array(excess).reshape(-1, len(rows))
            judged = np.isfinite(table).sum(axis=0)
            shares = np.where(2 * judged > judged.max(), (table > 0).sum(axis=0) / np.maximum(judged, 1), 1)
            return shares * judged.max(), int(judged.max())

        return measure

    def residue(self, residue: Residue) -> int:
        """The index of one residue of the file."""
        found = self._candidates(residue)
        if len(found) != 1:
            raise UnmatchedError(f"{residue} is not one residue")
        return found[0]

    def _candidates(self, residue: Residue) -> list[int]:
        structure, name = self.index.structure, standard_name(residue.name)
        if residue.number is None:
            chains = {place.chain for place in self.placements if place.file_chain == residue.chain}
            chosen = np.isin(structure.chain, list(chains or {residue.chain})) | (not residue.chain)
            found = [r for r in np.flatnonzero(chosen).tolist() if name in ("", self.index.name(r))]
        elif (index := self._residues.get(residue.key)) is None:
            found = self._ligands(residue, residue.number, name)
        elif name in ("", self.index.name(index)):
            found = [index]
        elif name in AMINO_ACIDS and self.index.name(index) in AMINO_ACIDS:
            raise UnmatchedError(f"{residue} is {structure.residue_label(index)} in the structure")
        else:  # a ligand with a residue's number, or a variant with a name of its own
            found = self._ligands(residue, residue.number, name) or [index]
        if not found:
            raise UnmatchedError(f"the structure has no residue {residue}")
        return found

    def _ligands(self, residue: Residue, number: int, name: str) -> list[int]:
        """A ligand is found by its number, with or without the chain's offset, or by a unique name."""
        structure = self.index.structure
        ligands = ~structure.is_amino_acid & ((structure.residue_name == name) | (not name))
        if not ligands.any():
            return []
        offsets = [0, *(place.offset for place in self.placements if place.file_chain == residue.chain)]
        numbered = ligands & np.isin(structure.number - number, offsets)
        for chosen in (numbered & (structure.chain == residue.chain), numbered, ligands & bool(name)):
            if chosen.sum() == 1:
                return np.flatnonzero(chosen).tolist()
        return []

    def atoms(self, label: Label, copy: int = 0) -> list[int]:
        """The atoms of a label, in the chain it was placed on or in a copy; empty for an unknown name."""
        try:
            residues = self._candidates(label.residue)
        except UnmatchedError:
            if label.residue.key in self._ion_keys and (ions := self._ions(label)):
                return ions
            raise
        found = []
        for own in residues:
            residue = self._shifted(own, label, copy)
            unwanted = {atom for name in label.without for atom in self.index.find(residue, name)}
            found += [atom for atom in self.index.find(residue, label.name) if atom not in unwanted]
        return found or self._ions(label)

    def _shifted(self, residue: int, label: Label, copy: int) -> int:
        structure = self.index.structure
        if copy and structure.types[residue] != OTHER:
            if residue not in self.copies[copy - 1]:
                raise UnmatchedError(f"a copy of the chain has no residue {label.residue}")
            residue = self.copies[copy - 1][residue]
        if label.step and not structure.linked[min(residue, residue + label.step)]:
            side = "before" if label.step < 0 else "after"
            raise UnmatchedError(f"no residue is bonded {side} {structure.residue_label(residue)}")
        return residue + label.step

    def _ions(self, label: Label) -> list[int]:
        """Ions are often renumbered. All those of the element stand in, and the sum picks the nearest."""
        ions = self.index.ions
        if label.residue.name == "ION" and len(ions) == 1:
            return next(iter(ions.values()))
        return ions.get(_element_of(label.name), [])

    def missing(self, label: Label) -> UnmatchedError:
        structure, (first, *others) = self.index.structure, self._candidates(label.residue)
        place = "the structure" if others else structure.residue_label(first + label.step)
        return UnmatchedError(f"{place} has no atom {label.name}")

    def spans_branches(self, label: Label) -> bool:
        """Does a pseudoatom stand for protons on more than one heavy atom, as in a ring?"""
        in_ring = self.index.name(self.residue(label.residue)) in ("PHE", "TYR") and label.name[1:] != "B"
        return in_ring or len(self.atoms(label)) > 3
