"""Residue templates: every atom of one residue with its IUPAC name, its bonds and ideal coordinates."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from kb.structure import ideal_geometry as ideal
from kb.structure.geometry import dihedral, unit

CONTEXT = ("-C", "-O", "+N")
"""The atoms of the neighbouring residues that follow a template's own."""
_BOND_TOLERANCE = 0.4
_DOUBLE_BOND_LIMIT = 1.40


@dataclass(frozen=True, eq=False)
class Terms:
    """Covalent terms of one kind: atom indices, a row a term, and ideal values in angstrom or radians."""

    atoms: np.ndarray
    ideal: np.ndarray

    @classmethod
    def measured(cls, atoms: list[tuple[int, ...]], width: int, xyz: np.ndarray) -> "Terms":
        """Terms of `width` atoms each, whose ideal values are those in `xyz`."""
        rows = np.array(atoms, int).reshape(-1, width)
        return cls(rows, measure(xyz, rows))

    def __len__(self) -> int:
        return len(self.ideal)


def measure(xyz: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """The lengths, angles or torsions that rows of two, three or four atom indices define."""
    points = [xyz[..., column, :] for column in atoms.T]
    if len(points) == 2:
        return np.linalg.norm(points[0] - points[1], axis=-1)
    if len(points) == 3:
        cosine = (unit(points[0] - points[1]) * unit(points[2] - points[1])).sum(-1)
        return np.arccos(np.clip(cosine, -1, 1))
    return dihedral(*points)


def are_bonded(distance: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Are atoms of these elements (broadcast against `distance`) close enough for a covalent bond?"""
    radius = np.vectorize(lambda element: ideal.COVALENT_RADIUS.get(element, ideal.METAL_RADIUS), [float])
    reach = radius(first) + radius(second) + _BOND_TOLERANCE
    return (distance < reach) & (distance > 0.5) & ((first != "H") | (second != "H"))


@dataclass(frozen=True, eq=False)
class Template:
    """One residue. `xyz` has three more rows than `names`, for `CONTEXT`; NaN where there is no neighbour."""

    names: tuple[str, ...]
    elements: tuple[str, ...]
    xyz: np.ndarray
    standard: bool
    """False for a ligand or non-standard residue, whose template is its own input geometry."""

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: row for row, name in enumerate((*self.names, *CONTEXT))}

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """Per row of `xyz`, the rows that are bonded to it, ascending."""
        elements = np.array([*self.elements, "C", "O", "N"])
        distance = np.linalg.norm(self.xyz[:, None] - self.xyz, axis=-1)
        return [np.flatnonzero(row).tolist() for row in are_bonded(distance, elements[:, None], elements)]

    @cached_property
    def hydrogens(self) -> dict[int, list[int]]:
        """The hydrogens of each atom that has some."""
        light = {row for row, element in enumerate(self.elements) if element == "H"}
        found = {row: [n for n in near if n in light] for row, near in enumerate(self.neighbours)}
        return {row: rows for row, rows in found.items() if rows}

    @cached_property
    def bonds(self) -> Terms:
        """The peptide bond belongs to the residue of its nitrogen."""
        last = self.index["-C"]
        pairs = [(a, b) for a in range(len(self.names)) for b in self.neighbours[a] if a < b <= last]
        return Terms.measured([*pairs], 2, self.xyz)

    @cached_property
    def angles(self) -> Terms:
        own = range(len(self.names))
        triples = [(a, b, c) for b in own for a, c in combinations(self.neighbours[b], 2)]
        return Terms.measured([*triples], 3, self.xyz)

    @cached_property
    def impropers(self) -> Terms:
        """Torsions that keep centres planar or of the right hand, and double bonds and flat rings flat."""
        quadruples: list[tuple[int, ...]] = []
        for centre in range(len(self.names)):
            near = self.neighbours[centre]
            if len(near) >= 3 and len(self.hydrogens.get(centre, ())) < 3:
                quadruples.append((near[0], near[1], centre, near[2]))
        for b, c in self._inner_bonds():
            if not self._can_twist(b, c):
                a, d = (next(n for n in self.neighbours[x] if n != y) for x, y in ((b, c), (c, b)))
                quadruples.append((a, b, c, d))
        rows = np.array(quadruples, int).reshape(-1, 4)
        bent = np.sin(measure(self.xyz, rows[:, :3])) * np.sin(measure(self.xyz, rows[:, 1:])) > 0.2
        return Terms(rows[bent], measure(self.xyz, rows[bent]))

    @cached_property
    def rotatable(self) -> np.ndarray:
        """Shape (bonds, 2): the single bonds outside rings."""
        free = [(b, c) for b, c in self._inner_bonds() if self._can_twist(b, c) and not self._in_ring(b, c)]
        return np.array(free, int).reshape(-1, 2)

    def _inner_bonds(self) -> list[tuple[int, int]]:
        inner = [len(near) > 1 for near in self.neighbours[: len(self.names)]]
        return [(b, c) for b, c in self.bonds.atoms.tolist() if c < len(inner) and inner[b] and inner[c]]

    def _can_twist(self, b: int, c: int) -> bool:
        ends = [self.neighbours[b], self.neighbours[c]]
        if any(self.elements[x] == "O" and x in self.hydrogens for x in (b, c)) or max(map(len, ends)) > 3:
            return self.standard or not self._in_ring(b, c)
        return not self._in_ring(b, c) and math.dist(self.xyz[b], self.xyz[c]) > _DOUBLE_BOND_LIMIT

    def _in_ring(self, b: int, c: int) -> bool:
        seen, front = {b}, [n for n in self.neighbours[b] if n != c]
        while front and c not in seen:
            seen.add(atom := front.pop())
            front += [n for n in self.neighbours[atom] if n not in seen]
        return c in seen


@cache
def amino_acid_template(
    name: str,
    *,
    first: bool = False,
    last: bool = False,
    cis: bool = False,
    extra_hydrogens: tuple[tuple[str, int], ...] = (),
) -> Template:
    """A standard residue, or selenomethionine, in an extended conformation.

    `first` and `last` add the charged termini. `extra_hydrogens` gives atoms more hydrogens than usual, or
    fewer: (("SG", -1),) is a cystine.
    """
    backbone = ideal.BACKBONE.format(tau=ideal.N_CA_C_ANGLE.get(name, ideal.USUAL_N_CA_C_ANGLE)).split(";")
    rows = [*backbone[: 1 if last else 3], *(ideal.CARBOXYLATE.split(";") if last else [])]
    rows += ideal.SIDE_CHAINS[name].split(";")
    if not first:
        anchor, torsion = ("CD", 180) if name == "PRO" else ("C", -120)
        bend, twist = (127.0, 180) if cis else (121.3, 0)
        rows += ideal.PEPTIDE.format(anchor=anchor, angle=bend, torsion=torsion, twist=twist).split(";")
    xyz = {".": np.array([0.0, 1.0, 0.0]), "N": np.zeros(3), "CA": np.array([ideal.N_CA_LENGTH, 0.0, 0.0])}
    bonded = {"N": ["CA"], "CA": ["N"]}
    counts = {"N": (3 if first else 1) - (name == "PRO"), "CA": 2 if name == "GLY" else 1}
    for atom, parent, second, third, *numbers, count in (row.split() for row in rows if row):
        xyz[atom] = _placed(xyz[parent], xyz[second], xyz[third], *map(float, numbers))
        counts[atom], bonded[atom] = int(count), [parent]
        bonded[parent].append(atom)
    for a, b in combinations(bonded, 2):  # ring closures
        if b not in bonded[a] and np.linalg.norm(xyz[a] - xyz[b]) < 1.6:
            bonded[a].append(b)
            bonded[b].append(a)
    for atom, change in extra_hydrogens:
        counts[atom] = max(counts[atom] + change, 0)
    names = sorted((atom for atom in bonded if atom not in CONTEXT), key=lambda atom: atom == "OXT")
    elements = [atom if atom == "SE" else atom[0] for atom in names]
    for atom in [atom for atom in names if counts[atom]]:
        near = bonded[atom][::-1] if (name, atom) == ("PRO", "N") else bonded[atom]
        beyond = next((n for n in bonded[near[0]] if n != atom), ".")
        places = _hydrogen_places(atom, counts[atom], xyz[atom], [xyz[n] for n in near], xyz[beyond])
        hydrogens = dict(zip(_hydrogen_names(atom, counts[atom], len(near)), places, strict=True))
        xyz |= hydrogens
        names += hydrogens
        elements += ["H"] * len(hydrogens)
    table = np.array([xyz.get(atom, np.full(3, np.nan)) for atom in (*names, *CONTEXT)])
    return Template(tuple(names), tuple(elements), table, standard=True)


def _hydrogen_names(atom: str, count: int, heavy_neighbours: int) -> list[str]:
    stem, start = "H" + atom[1:], 2 if heavy_neighbours == 2 else 1
    if count == 1 and atom == "ND2":  # glycosylated asparagine
        return ["HD21"]
    return [stem] if count == 1 else [f"{stem}{start + n}" for n in range(count)]


def _hydrogen_places(
    atom: str, count: int, centre: np.ndarray, near: list[np.ndarray], beyond: np.ndarray
) -> list[np.ndarray]:
    length = ideal.HYDROGEN_LENGTH[atom[0]]
    if len(near) == 1:
        if count == 2 and atom not in ("N", "NZ"):
            return [_placed(centre, near[0], beyond, length, 120.0, torsion) for torsion in (0, 180)]
        angle = 97.0 if atom == "SG" else 109.5
        return [_placed(centre, near[0], beyond, length, angle, turn) for turn in (180, 60, -60)[:count]]
    bonds = unit(np.array(near) - centre)
    outward = -unit(bonds.sum(0))
    if len(near) == 3:
        normal = unit(np.cross(bonds[1] - bonds[0], bonds[2] - bonds[0]))
        return [centre + length * normal * np.sign(normal @ outward)]
    if count == 1:
        return [centre + length * outward]
    across, half = unit(np.cross(bonds[1], bonds[0])), np.radians(107.8 / 2)
    return [centre + length * (np.cos(half) * outward + side * np.sin(half) * across) for side in (1, -1)]


def _placed(
    parent: np.ndarray, second: np.ndarray, third: np.ndarray, length: float, angle: float, torsion: float
) -> np.ndarray:
    bend, twist = np.radians([angle, torsion])
    local = np.array([np.cos(bend), np.sin(bend) * np.cos(twist), -np.sin(bend) * np.sin(twist)])
    return parent + length * local @ local_axes(parent, second, third)


def local_axes(origin: np.ndarray, along: np.ndarray, in_plane: np.ndarray) -> np.ndarray:
    """Shape (..., 3, 3): right-handed unit axes as rows, the first towards `along`."""
    first = unit(along - origin)
    third = unit(np.cross(first, in_plane - origin))
    return np.stack([first, np.cross(third, first), third], axis=-2)
