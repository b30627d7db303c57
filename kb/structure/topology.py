"""The covalent topology of a protein: all of its atoms, and the ideal geometry that joins them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from kb.errors import InputError
from kb.structure import ideal_geometry as ideal
from kb.structure.atoms import Structure
from kb.structure.chemistry import AMINO_ACIDS, CA, OTHER, C, N, O
from kb.structure.completion import (
    GivenAtoms,
    Layout,
    completed_coordinates,
    extended_coordinates,
    given_atoms,
    real_atoms,
)
from kb.structure.geometry import dihedral
from kb.structure.templates import Template, Terms, amino_acid_template, are_bonded, measure

_DISULFIDE_LIMIT = 2.6
_STRETCHED_PEPTIDE_LIMIT = 4.5
_CIS_LIMIT = np.radians(45)
_ACID_OXYGENS = {"ASP": ("OD2", "OD1"), "GLU": ("OE2", "OE1")}

Link = tuple[tuple[int, str], tuple[int, str]]
"""A bond between residues other than a peptide bond, as (residue, atom name) for each end."""


@dataclass(frozen=True, eq=False)
class Topology:
    """Residues are those of the input, in its order; atom indices refer to `structure`."""

    structure: Structure
    """All atoms, with IUPAC names and finite coordinates."""
    built: np.ndarray
    """Per atom: were its coordinates built, not given?"""
    bonds: Terms
    angles: Terms
    impropers: Terms
    """Torsions that keep centres planar or of the right hand, and double bonds and flat rings flat."""
    peptides: Terms
    """The torsion O-C-N-CA of each peptide bond: 0 if it is trans and pi if it is cis."""
    rotatable: np.ndarray
    """Shape (bonds, 2): single bonds outside rings, without the peptide bonds."""
    closures: np.ndarray
    """Shape (bonds, 2): those of `bonds` that cross-link residues, such as disulfides."""
    disulfides: tuple[tuple[int, int], ...]
    """Pairs of residue indices."""
    cis_peptides: tuple[int, ...]
    """Indices of the residues that follow a cis peptide bond."""
    layout: Layout

    @property
    def standard(self) -> np.ndarray:
        """Per residue: False for ligands, water and non-standard residues, which keep their own geometry."""
        return np.array([template.standard for template in self.layout.templates])

    @property
    def linked(self) -> np.ndarray:
        """Per residue: does a peptide bond join it to the next?"""
        return self.layout.after == np.arange(len(self.structure.number)) + 1

    def coordinates_of(self, model: Structure) -> np.ndarray:
        """Coordinates for this topology's atoms from another model of the same molecule."""
        ours = self.structure
        if len(model.number) != len(ours.number) or (model.types != ours.types).any():
            raise InputError("the models do not all have the same residues; give models of one molecule")
        given = [
            given_atoms(model, atoms, _parent_name(model, residue)) if standard else _as_given(model, atoms)
            for residue, (atoms, standard) in enumerate(zip(_atom_ranges(model), self.standard, strict=True))
        ]
        xyz, _ = completed_coordinates(self.layout, model, given)
        _require_placed(ours.moved_to(xyz))
        return xyz


def complete_structure(structure: Structure) -> Structure:
    """The structure with all atoms and IUPAC names. Given atoms stay where they are."""
    return build_topology(structure).structure


def build_topology(
    structure: Structure,
    *,
    disulfides: Collection[tuple[int, int]] = (),
    cis_peptides: Collection[int] = (),
    extended: bool = False,
) -> Topology:
    """Complete a structure, or a sequence, and list its covalent terms.

    `disulfides` and `cis_peptides` (residue indices) add to those that the coordinates show. With `extended`,
    or without coordinates, the chains are built extended and with ideal geometry.
    """
    extended = extended or not structure.has_coordinates
    sorted_atoms = [_sort_atoms(structure, *residue) for residue in enumerate(_atom_ranges(structure))]
    given, standard = [atoms for atoms, _ in sorted_atoms], np.array([known for _, known in sorted_atoms])
    before, after = _peptide_neighbours(structure, given, standard, extended)
    bridges = _disulfides(structure, given, disulfides)
    links: list[Link] = [((a, "SG"), (b, "SG")) for a, b in bridges]
    links += _other_links(structure, given, standard, before)
    cis = _cis_peptides(structure, before, cis_peptides)
    first, last = _termini(structure, before, after)
    templates = [
        amino_acid_template(
            _parent_name(structure, residue),
            first=bool(first[residue]),
            last=bool(last[residue] or (after[residue] < 0 and "OXT" in atoms.heavy)),
            cis=residue in cis,
            extra_hydrogens=_extra_hydrogens(structure, residue, atoms, links),
        )
        if standard[residue]
        else _own_template(structure, residue, given, before[residue], after[residue])
        for residue, atoms in enumerate(given)
    ]
    layout = Layout(templates, before, after)
    xyz, source = completed_coordinates(layout, structure, given)
    crossing = _link_terms(layout, links, xyz)
    if extended:
        xyz, source = extended_coordinates(layout), np.full(len(xyz), -1)
    complete = _all_atom_structure(structure, layout, xyz, source)
    _require_placed(complete)
    cyclic = [(layout.atom(before[n], "C"), layout.atom(n, "N")) for n in range(len(before)) if before[n] > n]
    return Topology(
        structure=complete,
        built=source < 0,
        bonds=_gathered(layout, "bonds", crossing[0]),
        angles=_gathered(layout, "angles", crossing[1]),
        impropers=_gathered(layout, "impropers"),
        peptides=_peptide_terms(layout, cis),
        rotatable=np.vstack([rows[:, t.rotatable].reshape(-1, 2) for t, rows in layout.groups.items()]),
        closures=np.vstack([crossing[0].atoms, np.array(cyclic, int).reshape(-1, 2)]),
        disulfides=bridges,
        cis_peptides=cis,
        layout=layout,
    )


def _atom_ranges(structure: Structure) -> list[range]:
    ends = np.cumsum(np.bincount(structure.residue)).tolist()
    return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def _parent_name(structure: Structure, residue: int) -> str:
    return "MSE" if structure.residue_name[residue] == "MSE" else AMINO_ACIDS[structure.types[residue]]


def _as_given(structure: Structure, atoms: range) -> GivenAtoms:
    """All atoms under their own names; a name that recurs gets a suffix, which is not written out."""
    named: dict[str, int] = {}
    for atom in real_atoms(structure, atoms) or atoms:
        name = str(structure.atom_name[atom])
        named[f"{name} {len(named)}" if name in named else name] = atom
    return GivenAtoms(named, {})


def _sort_atoms(structure: Structure, residue: int, atoms: range) -> tuple[GivenAtoms, bool]:
    """A residue's atoms, and whether a template has a place for all the heavy ones."""
    if structure.types[residue] != OTHER:
        name = _parent_name(structure, residue)
        found = given_atoms(structure, atoms, name)
        if found.heavy.keys() <= {*amino_acid_template(name).names, "OXT"}:
            return found, True
    if not np.isfinite(structure.xyz[atoms]).all():
        raise InputError(
            f"{structure.residue_label(residue)} is not a standard amino acid, so it cannot be built from a "
            "sequence; start from a structure that has it"
        )
    return _as_given(structure, atoms), False


def _peptide_neighbours(
    structure: Structure, given: list[GivenAtoms], standard: np.ndarray, extended: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Consecutive numbers also join residues whose bond is stretched, or whose coordinates do not count."""
    carbon, nitrogen = structure.positions(C), structure.positions(N)
    gap = np.linalg.norm(carbon[:-1] - nitrogen[1:], axis=1)
    same_chain = structure.chain[:-1] == structure.chain[1:]
    consecutive = same_chain & standard[:-1] & standard[1:] & np.isin(np.diff(structure.number), (0, 1))
    joined = structure.linked[:-1] | (consecutive & (extended | ~(gap > _STRETCHED_PEPTIDE_LIMIT)))
    joined &= standard[:-1] | np.array(["O" in atoms.heavy for atoms in given[:-1]], bool)
    index = np.arange(len(standard))
    before, after = np.where([False, *joined], index - 1, -1), np.where([*joined, False], index + 1, -1)
    for head, tail in zip(index[before < 0], index[after < 0], strict=True):
        if tail > head + 2 and np.linalg.norm(carbon[tail] - nitrogen[head]) < 1.7:  # a cyclic peptide
            before[head], after[tail] = tail, head
    return before, after


def _termini(structure: Structure, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each chain are charged; those at a gap within it are not."""
    residues = np.flatnonzero(structure.is_amino_acid)
    changes = structure.chain[residues][1:] != structure.chain[residues][:-1]
    first, last = np.zeros((2, len(before)), bool)
    if len(residues):
        first[residues], last[residues] = [True, *changes], [*changes, True]
    return first & (before < 0), last & (after < 0)


def _disulfides(
    structure: Structure, given: list[GivenAtoms], declared: Collection[tuple[int, int]]
) -> tuple[tuple[int, int], ...]:
    is_cysteine = structure.types == AMINO_ACIDS.index("CYS")
    bridges = {(int(min(pair)), int(max(pair))) for pair in declared}
    for residue, count in Counter(residue for pair in bridges for residue in pair).items():
        if not is_cysteine[residue] or count > 1:
            reason = "is in more than one" if is_cysteine[residue] else "is not a cysteine"
            raise InputError(f"cannot make a disulfide: {structure.residue_label(residue)} {reason}")
    residues = [n for n in np.flatnonzero(is_cysteine).tolist() if "SG" in given[n].heavy]
    sulfur = structure.xyz[[given[n].heavy["SG"] for n in residues]]
    distance = np.linalg.norm(sulfur[:, None] - sulfur, axis=-1)
    for a, b in sorted(
        np.argwhere(np.triu((distance < _DISULFIDE_LIMIT) & (distance > 1), 1)), key=lambda ab: distance[*ab]
    ):
        if not any({residues[a], residues[b]} & set(pair) for pair in bridges):
            bridges.add((residues[a], residues[b]))
    return tuple(sorted(bridges))


def _other_links(
    structure: Structure, given: list[GivenAtoms], standard: np.ndarray, before: np.ndarray
) -> list[Link]:
    """Covalent bonds that join a ligand or non-standard residue to another residue; metals make none."""
    if standard.all():
        return []
    from kb.structure.neighbours import pairs_within

    bonding = np.isin(structure.element, [element for element in ideal.COVALENT_RADIUS if element != "H"])
    bonding &= (np.bincount(structure.residue, bonding) > 1)[structure.residue]  # not water or an ion
    ends = [(n, name) for n, atoms in enumerate(given) for name, atom in atoms.heavy.items() if bonding[atom]]
    atoms = np.array([given[residue].heavy[name] for residue, name in ends], int)
    pairs = pairs_within(structure.xyz[atoms], 2.6)
    first, second = structure.residue[atoms[pairs]].T
    pairs = pairs[(first != second) & ~(standard[first] & standard[second])]
    bonded = are_bonded(measure(structure.xyz, atoms[pairs]), *structure.element[atoms[pairs]].T)
    peptide = {frozenset([(int(c), "C"), (n, "N")]) for n, c in enumerate(before)}
    return [(ends[a], ends[b]) for a, b in pairs[bonded] if {ends[a], ends[b]} not in peptide]


def _cis_peptides(structure: Structure, before: np.ndarray, declared: Collection[int]) -> tuple[int, ...]:
    for residue in declared:
        if before[residue] < 0:
            raise InputError(f"{structure.residue_label(residue)} has no peptide bond before it to make cis")
    xyz = structure.positions(slice(O))
    omega = dihedral(xyz[before, CA], xyz[before, C], xyz[:, N], xyz[:, CA])
    found = np.flatnonzero((before >= 0) & (np.abs(omega) < _CIS_LIMIT) & structure.linked[before])
    return tuple(sorted({*found.tolist(), *map(int, declared)}))


def _extra_hydrogens(
    structure: Structure, residue: int, atoms: GivenAtoms, links: list[Link]
) -> tuple[tuple[str, int], ...]:
    """Acids and histidine keep the input's protonation; a histidine that shows none gets both protons."""
    name = _parent_name(structure, residue)
    changes = [(atom, -1) for link in links for owner, atom in link if owner == residue and atom != "OXT"]
    changes += [(atom, 1) for atom in _ACID_OXYGENS.get(name, ()) if atom in atoms.hydrogens]
    if name == "HIS" and atoms.hydrogens.keys() & {"ND1", "NE2"}:
        changes += [(atom, -1) for atom in ("ND1", "NE2") if atom not in atoms.hydrogens]
    return tuple(changes)


def _own_template(
    structure: Structure, residue: int, given: list[GivenAtoms], before: int, after: int
) -> Template:
    own = given[residue].heavy
    context = [(before, "C"), (before, "O"), (after, "N")]
    rows = np.array([*own.values(), *(given[n].heavy.get(name, -1) if n >= 0 else -1 for n, name in context)])
    xyz = np.where(rows[:, None] >= 0, structure.xyz[rows], np.nan)
    return Template(tuple(own), tuple(structure.element[rows[:-3]].tolist()), xyz, standard=False)


def _all_atom_structure(
    structure: Structure, layout: Layout, xyz: np.ndarray, source: np.ndarray
) -> Structure:
    templates = layout.templates
    residue = np.repeat(np.arange(len(templates)), np.diff(layout.starts))
    mean_b = np.bincount(structure.residue, structure.b_factor) / np.bincount(structure.residue)
    names = [
        _parent_name(structure, n) if template.standard else structure.residue_name[n]
        for n, template in enumerate(templates)
    ]
    return replace(
        structure,
        residue_name=np.array(names),
        residue=residue,
        atom_name=np.array([name.partition(" ")[0] for template in templates for name in template.names]),
        element=np.array([element for template in templates for element in template.elements]),
        b_factor=np.where(source >= 0, structure.b_factor[source], mean_b[residue]),
        xyz=xyz,
    )


def _require_placed(structure: Structure) -> None:
    if len(lost := np.flatnonzero(np.isnan(structure.xyz).any(axis=1))):
        raise InputError(
            f"{structure.residue_label(structure.residue[lost[0]])} has too few atoms to build "
            f"{structure.atom_name[lost[0]]} from; give its N, CA and C, or fold it with --from-extended"
        )


def _link_terms(layout: Layout, links: list[Link], xyz: np.ndarray) -> tuple[Terms, Terms]:
    """The bonds and angles of cross-links: ideal for disulfides, and otherwise as in the input."""
    pairs: list[tuple[int, ...]] = [(layout.atom(*a), layout.atom(*b)) for a, b in links]
    triples: list[tuple[int, ...]] = []
    in_disulfide = []
    for link in links:
        for (residue, name), other in (link, link[::-1]):
            template, rows = layout.templates[residue], layout.rows[residue]
            near = rows[template.neighbours[template.index[name]]]
            for atom in near[near >= 0]:
                triples.append((atom, layout.atom(residue, name), layout.atom(*other)))
                in_disulfide.append(name == other[1] == "SG")
    bonds, angles = Terms.measured(pairs, 2, xyz), Terms.measured(triples, 3, xyz)
    bonds.ideal[np.array([a[1] == b[1] == "SG" for a, b in links], bool)] = ideal.DISULFIDE_LENGTH
    angles.ideal[np.array(in_disulfide, bool)] = np.radians(ideal.DISULFIDE_ANGLE)
    return bonds, angles


def _gathered(layout: Layout, kind: str, *more: Terms) -> Terms:
    """One kind of term from all templates, less those that reach for a neighbour that is not there."""
    parts = list(more)
    for template, rows in layout.groups.items():
        terms = getattr(template, kind)
        atoms = rows[:, terms.atoms].reshape(-1, terms.atoms.shape[1])
        parts.append(Terms(atoms, np.tile(terms.ideal, len(rows))))
    atoms, values = np.vstack([part.atoms for part in parts]), np.concatenate([part.ideal for part in parts])
    present = (atoms >= 0).all(axis=1)
    return Terms(atoms[present], values[present])


def _peptide_terms(layout: Layout, cis: tuple[int, ...]) -> Terms:
    rows = [
        (layout.atom(before, "O"), layout.atom(before, "C"), layout.atom(n, "N"), layout.atom(n, "CA"))
        for n, before in enumerate(layout.before)
    ]
    atoms = np.array(rows)
    present = (atoms >= 0).all(axis=1)
    return Terms(atoms[present], np.pi * np.isin(np.flatnonzero(present), cis))
