"""Positions and fluctuation radii from distance bounds."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from kb.buildup.contradictions import ContradictionError
from kb.buildup.hand import ARBITRARY, with_natural_hand
from kb.buildup.radii import RADIUS_PER_ROOT_B
from kb.buildup.solver import (
    TOLERANCE,
    Solution,
    bounds_from_positions,
    has_buildup_order,
    radii_of,
    solve_bounds,
)
from kb.errors import InputError
from kb.files import PathLike, extension, write_texts
from kb.formats import COORDINATE_EXTENSIONS
from kb.formats.bounds_table import positions_table
from kb.formats.restraints.records import Records
from kb.structure.atoms import Structure
from kb.structure.restraints import DistanceRestraints
from kb.structure.superposition import best_fit, rmsd
from kb.tasks.buildup_inputs import implied_protein, numbered_atoms, plain_bounds, read_inputs

if TYPE_CHECKING:
    from kb.formats.restraints.numbering import Offsets
    from kb.statistics.status import Status
    from kb.store.knowledge_base import KnowledgeBase
    from kb.tasks.restraints import Start

Method = Literal["auto", "bounds", "protein"]

VIOLATED = 1e-3
"""A summary counts the bounds that are missed by more than this (angstrom)."""
MAX_PAIRS = 30_000_000
_CRYSTALLOGRAPHIC = (3 / 8) ** 0.5 / np.pi
_LISTED = 10


@dataclass(frozen=True)
class Violation:
    first: str
    second: str
    lower: float
    upper: float
    distance: float


@dataclass(frozen=True)
class Violations:
    """By how much the distances between the atoms' centres miss their bounds, in angstrom."""

    bounds: int
    violated: int
    largest: float
    rms: float
    worst: list[Violation]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result against the structure that its bounds came from, over the determined atoms."""

    rmsd: float
    correlation: float
    """Of the radii with those from the B-factors; NaN if either are all equal."""
    radius: np.ndarray
    """From the B-factors (Eq. 21), for every atom."""


@dataclass(frozen=True, eq=False)
class Buildup:
    structure: Structure
    """The atoms at their positions; NaN for one that has no upper bound."""
    named: bool
    radius: np.ndarray
    determined: np.ndarray
    piece: np.ndarray
    """Each atom's connected piece, from 0 for the largest."""
    method: str
    hand: str
    violations: Violations
    warnings: tuple[str, ...] = ()
    radius_per_root_b: float = RADIUS_PER_ROOT_B
    statistics: "Status | None" = None
    comparison: Comparison | None = None

    @property
    def xyz(self) -> np.ndarray:
        return self.structure.xyz

    @property
    def b_factor(self) -> np.ndarray:
        return (self.radius / self.radius_per_root_b) ** 2

    def names(self, atoms: np.ndarray) -> list[str]:
        """Labels for the atoms in a mask."""
        return list(map(_namer(self.structure, self.named), np.flatnonzero(atoms).tolist()))

    def write(self, path: PathLike) -> None:
        """Write a .tsv table, or a PDB or mmCIF file in which undetermined atoms have occupancy 0."""
        if output_format(path) == "tsv":
            names = self.structure if self.named else None
            write_texts({Path(path): positions_table(self.xyz, self.radius, self.determined, names)})
            return
        from kb.formats.coordinate_writer import write_models

        remarks = [
            f"protein-kb buildup: {self.method}. Hand: {self.hand}.",
            f"B-factor = (radius / {self.radius_per_root_b:.4g})^2.",
            f"Occupancy 0: {(~self.determined).sum()} atoms that the data do not determine.",
            *([f"Statistics: {self.statistics}"] if self.statistics else []),
        ]
        model = replace(self.structure, b_factor=self.b_factor)
        write_models(path, [model], remarks=remarks, occupancy=self.determined.astype(float))


def output_format(path: PathLike) -> str:
    if extension(path) not in (".tsv", *COORDINATE_EXTENSIONS):
        raise InputError(f"{path}: unknown output format; use .tsv, .pdb or .cif")
    return extension(path)[1:]


def build_up(
    bounds: PathLike | Sequence[PathLike],
    knowledge: "KnowledgeBase | Callable[[], KnowledgeBase] | None" = None,
    *,
    protein: Structure | PathLike | None = None,
    method: Method = "auto",
    offset: "Offsets" = None,
    joint: bool = True,
    tolerance: float | None = None,
    seed: int = 0,
) -> Buildup:
    """Solve the bounds in one or more files.

    Named atoms with sparse or wide bounds are solved as a protein, whose sequence comes from `protein` or
    from the files, with covalent geometry and the bounds of `knowledge` (which may be a function that opens
    it, and is left out if None).
    """
    paths = [bounds] if isinstance(bounds, str | os.PathLike) else bounds
    inputs, generator = read_inputs(paths), np.random.default_rng(seed)
    if inputs.numbered is not None:
        if protein is not None or method == "protein":
            raise InputError(
                f"{paths[0]}: numbered atoms cannot be matched to a protein; name them in a table"
            )
        atoms = numbered_atoms(int(inputs.numbered.pairs.max(initial=0)) + 1)
        return _from_bounds(atoms, inputs.numbered, False, joint, tolerance, generator)

    files = inputs.named
    start = _start(protein, files)
    plain = None if method == "protein" else plain_bounds(files, start.models[0] if start else None)
    if plain and (method == "bounds" or has_buildup_order(plain[1], len(plain[0].xyz))):
        result = _from_bounds(*plain, True, joint, tolerance, generator)
        if unused := sum(len(records.dihedrals) for _, records in files):
            note = f"{unused:,} dihedral restraints were not used; --method protein uses them"
            return replace(result, warnings=(*result.warnings, note))
        return result
    if method == "bounds":
        raise InputError(
            "--method bounds needs distances between single atoms, without wildcards or pseudoatoms"
        )
    if start is None and (implied := implied_protein(files)) is not None:
        start = _start(implied, files)
    if start is not None:
        return _from_restraints(start, files, knowledge, offset, tolerance, generator)
    remedy = (
        "give the sequence with --sequence or --protein, to add covalent geometry and the database's bounds"
    )
    if plain is None or any(records.format != "TSV" for _, records in files):
        raise InputError(f"{paths[0]}: these restraints do not fix their atoms on their own; {remedy}")
    result = _from_bounds(*plain, True, joint, tolerance, generator)
    return replace(
        result, warnings=(*result.warnings, f"the bounds are sparse or wide; for a protein, {remedy}")
    )


def build_up_from_structure(
    structure: Structure | PathLike, *, cutoff: float = 5.0, joint: bool = True, seed: int = 0
) -> Buildup:
    """Make bounds from a structure's heavy atoms and B-factors (Eqs. 21 and 22), and solve them.

    Water and ligands are left out. The solver sees only the bounds; its result is then superposed.
    """
    from kb.formats.coordinates import read_structure

    given = structure if isinstance(structure, Structure) else read_structure(structure)
    polymer = (
        given.is_amino_acid if given.is_amino_acid.any() else ~np.isin(given.residue_name, ["HOH", "WAT"])
    )
    given = given.take_atoms(polymer[given.residue] & (given.element != "H"))
    if min(len(given.xyz), 0.25 * cutoff**3) * len(given.xyz) / 2 > MAX_PAIRS:
        raise InputError(f"a cutoff of {cutoff:g} A gives more than {MAX_PAIRS:,} pairs; lower it")
    bounds = bounds_from_positions(given.xyz, given.b_factor, cutoff=cutoff)
    if not len(bounds):
        raise InputError(f"no two heavy atoms are within {cutoff:g} A; raise --cutoff")
    unplaced = given.moved_to(np.full_like(given.xyz, np.nan))
    result = _from_bounds(unplaced, bounds, True, joint, None, np.random.default_rng(seed))

    compared = result.determined if result.determined.any() else result.piece == 0
    hands = [result.xyz, -result.xyz] if result.hand == ARBITRARY else [result.xyz]
    xyz = min(hands, key=lambda hand: float(rmsd(hand[compared], given.xyz[compared])))
    rotation, shift = best_fit(xyz[compared], given.xyz[compared])
    expected = radii_of(given.b_factor)
    radii = result.radius[compared], expected[compared]
    correlation = np.corrcoef(*radii)[0, 1] if min(map(np.ptp, radii)) > 1e-9 else np.nan
    return replace(
        result,
        structure=given.moved_to(xyz @ rotation + shift),
        hand="as in the input" if result.hand == ARBITRARY else result.hand,
        comparison=Comparison(float(rmsd(xyz[compared], given.xyz[compared])), float(correlation), expected),
    )


def _start(protein: Structure | PathLike | None, files: list[tuple[str, Records]]) -> "Start | None":
    source = protein or next((name for name, records in files if records.sequence), None)
    if source is None:
        return None
    from kb.tasks.restraints import Start, read_start

    return Start([source]) if isinstance(source, Structure) else read_start(source)


def _from_bounds(
    atoms: Structure,
    bounds: DistanceRestraints,
    named: bool,
    joint: bool,
    tolerance: float | None,
    generator: np.random.Generator,
) -> Buildup:
    with _naming_faults(atoms, named):
        allowed = TOLERANCE if tolerance is None else tolerance
        solution = solve_bounds(bounds, len(atoms.xyz), generator=generator, joint=joint, tolerance=allowed)
    xyz, hand = (
        with_natural_hand(atoms.moved_to(solution.xyz), solution.piece)
        if named
        else (solution.xyz, ARBITRARY)
    )
    method = "embedding" if solution.embedded else "buildup"
    return _result(atoms.moved_to(xyz), named, solution, bounds, method, hand)


def _from_restraints(
    start: "Start",
    files: list[tuple[str, Records]],
    knowledge: "KnowledgeBase | Callable[[], KnowledgeBase] | None",
    offset: "Offsets",
    tolerance: float | None,
    generator: np.random.Generator,
) -> Buildup:
    from kb.buildup import protein
    from kb.formats.restraints.matching import match_restraints
    from kb.structure.topology import build_topology

    given = start.models[0].take_residues(start.models[0].is_amino_acid)
    if not len(given.number):
        raise InputError("the protein has no amino acids")
    topology = build_topology(
        given, disulfides=start.disulfides, cis_peptides=start.cis_peptides, extended=True
    )
    # The made-up coordinates of the extended chain must not sway how residue numbers are matched.
    unplaced = np.full_like(topology.structure.xyz, np.nan)
    restraints = match_restraints(files, topology.structure.moved_to(unplaced), offset=offset)
    links, cis = (
        {*topology.disulfides, *restraints.disulfides},
        {*topology.cis_peptides, *restraints.cis_peptides},
    )
    if len(links) > len(topology.disulfides) or len(cis) > len(topology.cis_peptides):
        again = replace(start, models=[given], disulfides=tuple(links), cis_peptides=tuple(cis))
        return _from_restraints(again, files, knowledge, offset, tolerance, generator)
    if not len(restraints.distances):
        raise InputError(f"{', '.join(name for name, _ in files)}: no distance restraints")

    _refuse_ambiguous_chains(topology.structure, restraints.distances, files[0][0])

    database = None
    if knowledge is not None:
        opened = knowledge() if callable(knowledge) else knowledge
        opened.require_enough()
        database = opened.distances().for_protein(topology.structure)
    with _naming_faults(topology.structure, True):
        solution = protein.embed_protein(
            topology,
            restraints.distances,
            restraints.dihedrals,
            None if database is None else database.take(~database.in_peptide_plane).bounds(),
            generator=generator,
            tolerance=protein.TOLERANCE if tolerance is None else tolerance,
        )
    placed = topology.structure.moved_to(solution.xyz)
    result = _result(placed, True, solution, restraints.distances, "protein embedding", "L-amino acids")
    return replace(
        result,
        warnings=(*restraints.warnings, *result.warnings),
        radius_per_root_b=_CRYSTALLOGRAPHIC,
        statistics=None if database is None else database.statistics,
    )


def _refuse_ambiguous_chains(structure: Structure, distances: DistanceRestraints, file: str) -> None:
    """Smoothing needs to know each restraint's chains, and an embedding without it is wrong."""
    chains = np.unique(structure.chain, return_inverse=True)[1][structure.residue[distances.pairs]]
    between, heads = chains[:, 0] != chains[:, 1], distances.starts[:-1]
    either = np.logical_or.reduceat(between, heads) & np.logical_or.reduceat(~between, heads)
    if either.mean() > 0.5:
        raise InputError(
            f"{file}: most restraints may lie within a chain or between its copies, which distance geometry "
            "cannot decide; name their chains, build one chain, or use `kb refine`"
        )


def _result(
    structure: Structure, named: bool, solution: Solution, bounds: DistanceRestraints, method: str, hand: str
) -> Buildup:
    name = _namer(structure, named)
    missed = np.nan_to_num(bounds.violations(structure.xyz))
    rows = np.flatnonzero(missed > VIOLATED)
    worst = bounds.take(rows[np.argsort(-missed[rows])[:_LISTED]])
    listed = zip(
        worst.pairs[worst.starts[:-1]].tolist(),
        worst.lower,
        worst.upper,
        worst.distances(structure.xyz),
        strict=True,
    )
    violations = Violations(
        len(bounds),
        len(rows),
        float(missed.max()),
        float(np.sqrt(np.mean(missed**2))),
        [Violation(name(i), name(j), *map(float, numbers)) for (i, j), *numbers in listed],
    )

    def some(atoms: np.ndarray) -> str:
        more = f" and {len(atoms) - _LISTED:,} more" if len(atoms) > _LISTED else ""
        return ", ".join(map(name, atoms[:_LISTED].tolist())) + more

    warnings = []
    if len(loose := np.flatnonzero(~solution.determined)):
        warnings.append(
            f"the data do not determine {len(loose):,} of {len(solution.xyz):,} atoms: {some(loose)}"
        )
    if solution.piece.any():
        heads = np.unique(solution.piece, return_index=True)[1]
        warnings.append(
            f"the bounds fall into {len(heads):,} disconnected pieces, whose places relative to one another "
            f"mean nothing; besides the largest, they are those of {some(heads[1:])}"
        )
    if len(unplaced := np.flatnonzero(np.isnan(solution.xyz[:, 0]))):
        warnings.append(f"atoms without any upper bound have no position: {some(unplaced)}")
    if violations.largest > TOLERANCE:
        warnings.append(
            f"{len(rows):,} of {len(bounds):,} bounds are violated, by up to {violations.largest:.2f} A"
        )
    return Buildup(
        structure,
        named,
        solution.radius,
        solution.determined,
        solution.piece,
        method,
        hand,
        violations,
        tuple(warnings),
    )


def _namer(structure: Structure, named: bool) -> Callable[[int], str]:
    if not named:
        return lambda atom: str(atom + 1)
    return lambda atom: f"{structure.residue_label(structure.residue[atom])} {structure.atom_name[atom]}"


@contextmanager
def _naming_faults(structure: Structure, named: bool) -> Iterator[None]:
    try:
        yield
    except ContradictionError as error:
        raise ContradictionError(error.reason, error.groups, name=_namer(structure, named)) from None
