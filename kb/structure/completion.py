"""Coordinates for every atom of a list of templates: taken from a structure, or built."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kb.structure.atoms import Structure
from kb.structure.chemistry import ATOM_ALIASES
from kb.structure.templates import Template, local_axes, measure

_HYDROGEN_NAME = re.compile(r"\d?[HD]")
_PSEUDOATOM_NAME = re.compile(r"Q|M[ABGDEZ]|LP")
_SECOND_OXYGENS = ("OT2", "OC2", "O2", "OT", "O''", 'O"')
_HYDROGEN_REACH = 1.45
_PIECE_SPACING = 20.0
# Twin atoms that IUPAC names by geometry, and the torsion that tells them apart.
_TWINS = {
    "VAL": ("CG1", "CA", "CB", "CG2"),
    "LEU": ("CD1", "CB", "CG", "CD2"),
    "ARG": ("NH1", "CZ", "NE", "CD"),
}


@dataclass(frozen=True)
class GivenAtoms:
    """What a structure holds of one standard residue, as atom indices."""

    heavy: dict[str, int]
    """By IUPAC name."""
    hydrogens: dict[str, list[int]]
    """By the name of the heavy atom that they are bonded to, whatever their own names."""


def given_atoms(structure: Structure, atoms: range, residue_name: str) -> GivenAtoms:
    """Sort the atoms of a standard residue; pseudoatoms and stray hydrogens are left out."""
    heavy: dict[str, int] = {}
    light = []
    for atom, name in zip(atoms, structure.atom_name[atoms.start : atoms.stop].tolist(), strict=True):
        if _HYDROGEN_NAME.match(name):
            light.append(atom)
        elif not _PSEUDOATOM_NAME.match(name):
            if residue_name == "MSE":
                name = "SE" if name == "SD" else name
            else:
                name = ATOM_ALIASES.get((residue_name, name), "O" if name == "O'" else name)
            heavy.setdefault("OXT" if name in _SECOND_OXYGENS else name, atom)
    hydrogens = defaultdict(list)
    if light and heavy:
        names = list(heavy)
        distance = np.linalg.norm(structure.xyz[light, None] - structure.xyz[list(heavy.values())], axis=-1)
        for atom, nearest, gap in zip(light, distance.argmin(1), distance.min(1), strict=True):
            if gap < _HYDROGEN_REACH:
                hydrogens[names[nearest]].append(atom)
    return GivenAtoms(heavy, dict(hydrogens))


def real_atoms(structure: Structure, atoms: range) -> list[int]:
    """The atoms of a ligand or non-standard residue, without pseudoatoms."""
    return [atom for atom in atoms if not structure.atom_name[atom].startswith("Q")]


@dataclass(frozen=True, eq=False)
class Layout:
    """The templates of all residues, and the residues that peptide bonds join to each (-1 for none)."""

    templates: list[Template]
    before: np.ndarray
    after: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        """Residue `n` owns the atoms from `starts[n]` up to `starts[n + 1]`."""
        return np.cumsum([0, *(len(template.names) for template in self.templates)])

    def atom(self, residue: int, name: str) -> int:
        """The index of a residue's atom, or -1 if either does not exist."""
        row = self.templates[residue].index.get(name) if residue >= 0 else None
        return -1 if row is None else int(self.starts[residue]) + row

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """Per residue, the atom index of each row of its template's coordinates; -1 for absent context."""
        return [
            np.array(
                [*range(start, end), self.atom(before, "C"), self.atom(before, "O"), self.atom(after, "N")]
            )
            for start, end, before, after in zip(
                self.starts[:-1], self.starts[1:], self.before, self.after, strict=True
            )
        ]

    @cached_property
    def groups(self) -> dict[Template, np.ndarray]:
        """Per distinct template, the `rows` of the residues that use it, stacked."""
        members = defaultdict(list)
        for template, rows in zip(self.templates, self.rows, strict=True):
            members[template].append(rows)
        return {template: np.array(rows) for template, rows in members.items()}


def completed_coordinates(
    layout: Layout, structure: Structure, given: list[GivenAtoms]
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates for the layout's atoms, and the atom of `structure` behind each (-1 if it was built).

    An atom that cannot be built from those around it stays NaN.
    """
    source = np.full(layout.starts[-1] + 1, -1)  # the spare last row stands for absent context
    padded = np.vstack([structure.xyz, np.full(3, np.nan)])
    for residue, (template, atoms) in enumerate(zip(layout.templates, given, strict=True)):
        start = layout.starts[residue]
        source[start : start + len(template.names)] = [atoms.heavy.get(name, -1) for name in template.names]
        if twins := _TWINS.get(structure.residue_name[residue]) if template.standard else None:
            _name_twins(source[start:], template, twins, padded)
    xyz = padded[source]
    _build_missing(layout, xyz, hydrogens=False)
    built = xyz.copy()
    _build_missing(layout, built, hydrogens=True)
    for template, atoms, start in zip(layout.templates, given, layout.starts, strict=False):
        if atoms.hydrogens:
            _adopt_hydrogens(source[start:], template, atoms, structure, built[start:])
    return np.where(source[:, None] >= 0, padded[source], built)[:-1], source[:-1]


def _name_twins(source: np.ndarray, template: Template, names: tuple[str, ...], xyz: np.ndarray) -> None:
    rows = np.array([[template.index[name] for name in names]])
    if np.cos(measure(xyz, source[rows]) - measure(template.xyz, rows))[0] < 0:
        twins = [template.index[names[0]], template.index[names[0][:-1] + "2"]]
        source[twins] = source[twins[::-1]]


def _adopt_hydrogens(
    source: np.ndarray, template: Template, atoms: GivenAtoms, structure: Structure, built: np.ndarray
) -> None:
    """Use the given hydrogens of each atom that has its full number. Pairs are named by their places."""
    name_of = {atom: name for name, atom in atoms.heavy.items()}
    for parent, rows in template.hydrogens.items():
        found = atoms.hydrogens.get(name_of.get(source[parent], ""), [])
        if len(found) != len(rows):
            continue
        if len(found) == 2:
            along = (structure.xyz[found[0]] - structure.xyz[found[1]]) @ (built[rows[0]] - built[rows[1]])
            found = found if along >= 0 else found[::-1]
        elif len(found) == 3:
            found = sorted(found, key=structure.atom_name.__getitem__)
        source[rows] = found


def _build_missing(layout: Layout, xyz: np.ndarray, *, hydrogens: bool) -> None:
    """Residues that have the same template and lack the same atoms are built together."""
    for template, rows in layout.groups.items():
        wanted = [row for row, element in enumerate(template.elements) if hydrogens or element != "H"]
        patterns, pattern = np.unique(np.isfinite(xyz[rows, 0]), axis=0, return_inverse=True)
        for number, placed in enumerate(patterns):
            members = rows[pattern.ravel() == number]
            for frame, atoms in _building_plan(template, placed.tolist(), wanted):
                local = (template.xyz[atoms] - template.xyz[frame[0]]) @ local_axes(*template.xyz[frame]).T
                points = xyz[members[:, frame].T]
                xyz[members[:, atoms]] = points[0][:, None] + local @ local_axes(*points)


def _building_plan(
    template: Template, placed: list[bool], wanted: list[int]
) -> list[tuple[list[int], list[int]]]:
    """Steps of three placed atoms and the new atoms that are bonded to the first of them."""
    steps = []
    parents = [row for row in range(len(placed)) if placed[row]]
    for parent in parents:  # grows as atoms are placed
        near = template.neighbours[parent]
        new = [atom for atom in near if not placed[atom] and atom in wanted]
        frame = [parent, *(atom for atom in near if placed[atom])][:3]
        if new and len(frame) == 2:
            frame += [atom for atom in template.neighbours[frame[1]] if placed[atom] and atom != parent][:1]
        if new and len(frame) == 3:
            steps.append((frame, new))
            parents += new
            for atom in new:
                placed[atom] = True
    return steps


def extended_coordinates(layout: Layout) -> np.ndarray:
    """The templates joined end to end; pieces that no peptide bond joins lie side by side."""
    placed: list[np.ndarray] = []
    pieces = 0
    for residue, template in enumerate(layout.templates):
        if residue == 0 or layout.before[residue] != residue - 1:
            placed.append(template.xyz - template.xyz[0] + [0.0, 0.0, _PIECE_SPACING * pieces])
            pieces += 1
            continue
        own = template.xyz[[template.index[name] for name in ("N", "-C", "-O")]]
        previous = layout.templates[residue - 1].index
        joint = placed[-1][[previous["+N"], previous["C"], previous["O"]]]
        placed.append((template.xyz - own[0]) @ local_axes(*own).T @ local_axes(*joint) + joint[0])
    return np.vstack([xyz[:-3] for xyz in placed])
