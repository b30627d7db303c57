"""Restraints of several files as arrays over the atoms of one structure, with an account of the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, chain

import numpy as np

from kb.errors import InputError
from kb.formats.restraints.labels import AtomIndex, LabelMap, Placement, UnmatchedError
from kb.formats.restraints.names import is_pseudoatom
from kb.formats.restraints.numbering import Numbering, Offsets
from kb.formats.restraints.records import Dihedral, Distance, Records, Selection
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA
from kb.structure.restraints import DihedralRestraints, DistanceRestraints

MAX_PAIRS = 10_000
"""The most atom pairs in one restraint."""
MAX_TOTAL_PAIRS = 10_000_000

NOE, HYDROGEN_BOND, DISULFIDE = "NOE", "hydrogen bond", "disulfide"

_CONTACT = 2.0
"""A lower limit up to this (angstrom) says only that the atoms do not overlap."""
_GROUP_RADIUS = {2: 0.89, 3: 1.03}
"""By number of protons, their distance from the pseudoatom; rings and isopropyl groups are wider."""
_WIDE_GROUP_RADIUS = 2.5


@dataclass(frozen=True)
class Unmatched:
    source: str
    reason: str


@dataclass(frozen=True)
class FileSummary:
    """What became of one file."""

    file: str
    format: str
    dialect: str
    numbering: tuple[Placement, ...]
    distance: int
    dihedral: int
    unmatched: int
    unused: dict[str, int]


@dataclass(frozen=True, eq=False)
class Restraints:
    """Restraints over the atom indices of one structure."""

    distances: DistanceRestraints
    dihedrals: DihedralRestraints
    distance_sources: tuple[str, ...]
    """Where each restraint is stated, such as `noe.tbl, line 12`."""
    dihedral_sources: tuple[str, ...]
    kinds: np.ndarray
    """For each distance: `NOE` (which stands for any other contact too), `HYDROGEN_BOND` or `DISULFIDE`."""
    disulfides: tuple[tuple[int, int], ...]
    """Pairs of residue indices, declared as links or restrained to a bond's length."""
    cis_peptides: tuple[int, ...]
    """Residues whose bond to the preceding one is declared or restrained to be cis."""
    unmatched: tuple[Unmatched, ...]
    files: tuple[FileSummary, ...]
    warnings: tuple[str, ...]


@dataclass
class _Found:
    """The restraints of all files so far, as lists."""

    pairs: list[list[tuple[int, int]]] = field(default_factory=list)
    total_pairs: int = 0
    bounds: list[tuple[float, float]] = field(default_factory=list)
    distance_sources: list[str] = field(default_factory=list)
    torsions: list[list[int]] = field(default_factory=list)
    arcs: list[tuple[float, float]] = field(default_factory=list)
    dihedral_sources: list[str] = field(default_factory=list)
    disulfides: set[tuple[int, int]] = field(default_factory=set)
    cis_peptides: set[int] = field(default_factory=set)
    unmatched: list[Unmatched] = field(default_factory=list)


def match_restraints(
    files: Sequence[tuple[str, Records]], structure: Structure, *, offset: Offsets = None
) -> Restraints:
    """Match the records of each named file. One that mostly does not match is an error."""
    index = AtomIndex(structure)
    numbering = Numbering(structure, np.array(index.kinds), offset)
    maps = [(name, LabelMap(records, index)) for name, records in files]
    # The file with the most telling names goes first: its numbering guides those of backbone atoms alone.
    for name, labels in sorted(maps, key=lambda item: -sum(map(numbering.information, item[1].groups))):
        try:
            labels.place(numbering)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    found = _Found()
    summaries = [
        _FileMatcher(name, records, labels, found).run()
        for (name, records), (_, labels) in zip(files, maps, strict=True)
    ]
    return _as_arrays(found, summaries, structure)


class _FileMatcher:
    def __init__(self, name: str, records: Records, labels: LabelMap, found: _Found) -> None:
        self._name, self._records, self._labels, self._found = name, records, labels, found
        self._select, self._select_equivalents = cache(self._atoms), cache(self._equivalent_atoms)

    def run(self) -> FileSummary:
        records, found = self._records, self._found
        before = len(found.bounds), len(found.arcs), len(found.unmatched)
        found.unmatched += [
            Unmatched(f"{self._name}, {where}", reason) for where, reason in records.unreadable
        ]
        stated: list[Distance | Dihedral] = [*records.distances, *records.dihedrals]
        for copy in range(len(self._labels.copies) + 1):
            for restraint in stated:
                source = f"{self._name}, {restraint.where}"
                try:
                    if isinstance(restraint, Distance):
                        self._add_distance(restraint, source, copy)
                    else:
                        self._add_dihedral(restraint, source, copy)
                except UnmatchedError as error:
                    found.unmatched.append(Unmatched(source, str(error)))
        distance, dihedral = len(found.bounds) - before[0], len(found.arcs) - before[1]
        self._check(distance + dihedral, found.unmatched[before[2] :])
        self._add_declarations()
        labels, unmatched = self._labels, len(found.unmatched) - before[2]
        counts = distance, dihedral, unmatched, dict(records.unused)
        return FileSummary(self._name, records.format, labels.dialect, labels.placements, *counts)

    def _check(self, matched: int, unmatched: list[Unmatched]) -> None:
        wrong, telling = self._labels.contradictions()
        if len(unmatched) > matched:
            problem = f"{len(unmatched)} of {matched + len(unmatched)} restraints do not match the structure"
        elif wrong >= 5 and 3 * wrong > telling:
            problem = f"by their names, {wrong} of {telling} residues are not those of the structure"
        else:
            return
        example = (
            f" ({unmatched[0].source.removeprefix(f'{self._name}, ')}: {unmatched[0].reason})"
            if unmatched
            else ""
        )
        raise InputError(
            f"{self._name}: {problem}{example}; check that the file is for this protein, "
            "or give its numbering with --offset"
        )

    def _atoms(self, selection: Selection, copy: int) -> list[int]:
        return [atom for label in selection for atom in self._labels.atoms(label, copy)]

    def _equivalent_atoms(self, selection: Selection, copy: int) -> list[int]:
        atoms = self._select(selection, copy)
        return list({other for atom in atoms for other in self._labels.index.with_equivalents(atom)})

    def _no_atoms(self, selections: Sequence[Selection], copy: int) -> UnmatchedError:
        for selection in selections:
            if not self._select(selection, copy):
                return (
                    self._labels.missing(selection[0])
                    if selection
                    else UnmatchedError("a selection is empty")
                )
        return UnmatchedError("both ends are the same atom")

    def _add_distance(self, restraint: Distance, source: str, copy: int) -> None:
        _, alternatives, lower, upper = restraint
        # An NOE cannot tell equivalent protons apart; a real lower limit is meant for the atom that it names.
        select = self._select_equivalents if lower <= _CONTACT and upper < math.inf else self._select
        pairs: set[tuple[int, int]] = set()
        for one, other in alternatives:
            first, second = select(one, copy), select(other, copy)
            if copies := len(self._labels.copies):  # the partner may be in any of the identical chains
                second = [atom for n in range(copies + 1) for atom in select(other, n)]
            if len(pairs) + len(first) * len(second) > MAX_PAIRS:
                raise InputError(f"{source}: more than the limit of {MAX_PAIRS:,} atom pairs in a restraint")
            pairs.update([(a, b) if a < b else (b, a) for a in first for b in second if a != b])
        if not pairs:
            raise self._no_atoms(alternatives[0], copy)
        if self._records.centroids and len(alternatives) == 1:
            lower, upper = self._bounds_on_sum(alternatives[0], lower, upper)
        found = self._found
        found.total_pairs += len(pairs)
        if found.total_pairs > MAX_TOTAL_PAIRS:
            raise InputError(f"{source}: more than the limit of {MAX_TOTAL_PAIRS:,} atom pairs in all")
        found.pairs.append(sorted(pairs))
        found.bounds.append((lower, upper))
        found.distance_sources.append(source)

    def _bounds_on_sum(
        self, ends: tuple[Selection, Selection], lower: float, upper: float
    ) -> tuple[float, float]:
        """The bounds that a distance between centroids implies for the r^-6 sum over their protons."""
        groups = [end for end in ends if is_pseudoatom(end[0].name)]
        if not groups:
            return lower, upper
        sizes = [len(self._select(group, 0)) for group in groups]
        radii = [
            _WIDE_GROUP_RADIUS if self._labels.spans_branches(group[0]) else _GROUP_RADIUS.get(size, 0.0)
            for group, size in zip(groups, sizes, strict=True)
        ]
        shrink = math.prod(sizes) ** (-1 / 6)
        return max(lower - sum(radii), 0.0) * shrink, math.hypot(upper, *radii) * shrink

    def _add_dihedral(self, restraint: Dihedral, source: str, copy: int) -> None:
        atoms = [self._select(selection, copy) for selection in restraint.atoms]
        if not all(atoms):
            raise self._no_atoms(restraint.atoms, copy)
        if any(len(group) > 1 for group in atoms) or len({group[0] for group in atoms}) < 4:
            raise UnmatchedError("a dihedral needs four single, different atoms")
        self._found.torsions.append([group[0] for group in atoms])
        self._found.arcs.append((restraint.lower, restraint.upper))
        self._found.dihedral_sources.append(source)

    def _add_declarations(self) -> None:
        labels, found = self._labels, self._found
        declared = [*self._records.disulfides, *((residue,) for residue in self._records.cis_peptides)]
        for residues in declared:
            try:
                indices = [labels.residue(residue) for residue in residues]
            except UnmatchedError as error:
                kind = "disulfide" if len(residues) == 2 else "cis peptide"
                found.unmatched.append(Unmatched(f"{self._name}, {kind} at {residues[0]}", str(error)))
                continue
            for copy in [{}, *labels.copies]:
                first, *rest = sorted(copy.get(index, index) for index in indices)
                if rest:
                    found.disulfides.add((first, rest[0]))
                else:
                    found.cis_peptides.add(first)


def _as_arrays(found: _Found, summaries: list[FileSummary], structure: Structure) -> Restraints:
    pairs = np.fromiter(chain.from_iterable(chain.from_iterable(found.pairs)), np.int64).reshape(-1, 2)
    starts = np.array([0, *accumulate(map(len, found.pairs))])
    distances = DistanceRestraints(pairs, starts, *np.array(found.bounds).reshape(-1, 2).T.copy())
    low, high = np.radians(np.array(found.arcs).reshape(-1, 2)).T
    centre = ((low + high) / 2 + np.pi) % (2 * np.pi) - np.pi
    torsions = np.array(found.torsions, np.int64).reshape(-1, 4)
    dihedrals = DihedralRestraints(torsions, centre, np.minimum((high - low) / 2, np.pi))
    kinds = _kinds(distances, structure)
    sulfurs = (structure.atom_name[pairs[starts[:-1]]] == "SG").all(axis=1)
    bonded = (kinds == DISULFIDE) & sulfurs & (np.diff(starts) == 1) & (distances.upper < 3.0)
    disulfides = found.disulfides | {
        (a, b) for a, b in structure.residue[pairs[starts[:-1][bonded]]].tolist()
    }
    return Restraints(
        distances=distances,
        dihedrals=dihedrals,
        distance_sources=tuple(found.distance_sources),
        dihedral_sources=tuple(found.dihedral_sources),
        kinds=kinds,
        disulfides=tuple(sorted(disulfides)),
        cis_peptides=tuple(sorted(found.cis_peptides | _restrained_cis(dihedrals, structure))),
        unmatched=tuple(found.unmatched),
        files=tuple(summaries),
        warnings=(*_warnings(summaries, found.unmatched), *_misfits(distances, found, structure)),
    )


def _kinds(distances: DistanceRestraints, structure: Structure) -> np.ndarray:
    """By the atoms, since most formats do not say and the same restraint should be the same in all."""
    ends = distances.pairs[distances.starts[:-1]]
    names, elements = np.sort(structure.atom_name[ends]), structure.element[ends]
    separation = np.abs(np.diff(structure.residue[ends])[:, 0])
    short = (distances.upper < 4.0) | (np.isinf(distances.upper) & (distances.lower < 3.5))
    polar = np.isin(elements, ["N", "O", "H"]).all(axis=1) & (elements != "H").any(axis=1)
    acceptor = (elements == "O").any(axis=1) | (distances.upper < 2.8)
    backbone = np.isin(names, ["N", "O"]).all(axis=1)
    bridge = (names[:, 1] == "SG") & np.isin(names[:, 0], ["CB", "SG"]) & (separation > 0)
    bridge &= (structure.residue_name[structure.residue[ends]].astype("U2") == "CY").all(axis=1)
    bond = polar & acceptor & (separation > np.where(backbone, 2, 0))
    return np.select([short & bridge, short & bond], [DISULFIDE, HYDROGEN_BOND], NOE)


def _restrained_cis(dihedrals: DihedralRestraints, structure: Structure) -> set[int]:
    names = structure.atom_name[dihedrals.atoms]
    omega = (names == ["CA", "C", "N", "CA"]).all(axis=1) | (names == ["CA", "N", "C", "CA"]).all(axis=1)
    cis = omega & (np.abs(dihedrals.centre) + dihedrals.half_width < np.pi / 2)
    return set(structure.residue[dihedrals.atoms[cis]].max(axis=1).tolist())


def _warnings(summaries: list[FileSummary], unmatched: list[Unmatched]) -> list[str]:
    lines = []
    for summary in summaries:
        moved = [place for place in summary.numbering if place.offset]
        if moved:
            shifts = ", ".join(f"{place.offset:+d} in chain {place.chain or '-'}" for place in moved[:8])
            lines.append(f"{summary.file}: residue numbers are shifted by {shifts} to match the structure")
        if summary.unused:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in summary.unused.items())
            lines.append(f"{summary.file}: not used: {kinds}")
    lines += [f"unmatched: {entry.source}: {entry.reason}" for entry in unmatched[:10]]
    if len(unmatched) > 10:
        lines.append(f"{len(unmatched) - 10:,} more restraints are unmatched; kb validate --json lists all")
    return lines


def _misfits(distances: DistanceRestraints, found: _Found, structure: Structure) -> list[str]:
    """Names can agree and the file still be wrong: shifted by its converter, or lower limits unmarked."""
    ca = structure.positions(CA)
    ca = ca[np.isfinite(ca[:, 0])]
    # A folded protein's radius of gyration is close to 2.2 N^0.38; an extended chain says nothing.
    if not len(ca) or np.sqrt(ca.var(axis=0).sum()) > 4 * len(ca) ** 0.38:
        return []
    far = np.flatnonzero(distances.violations(structure.xyz) > 3.0)
    if len(far) < max(20, 0.2 * len(distances)):
        return []
    return [
        f"{len(far):,} of {len(distances):,} distance restraints are violated by more than 3 A, from "
        f"{found.distance_sources[far[0]]} on; check their numbering, and that they are upper limits"
    ]
