"""The quality of an ensemble: the measures of the distance paper's Tables 3 to 5, and the usual others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kb.refine.validation_clashes import ClashFinder
from kb.refine.validation_ensemble import (
    Agreement,
    Mean,
    Spread,
    alpha_carbons,
    measure_agreement,
    measure_spread,
    ordered_residues,
)
from kb.refine.validation_ramachandran import CASES, CLASSES, FAVOURED, RamachandranMaps, backbone_angles
from kb.refine.validation_violations import (
    ACCEPTED_DIHEDRAL,
    ACCEPTED_DISTANCE,
    Violations,
    atom_label,
    dihedral_violations,
    distance_violations,
    per_residue,
)
from kb.structure.atoms import Structure
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.similarity import Similarity
from kb.structure.templates import measure
from kb.structure.topology import Topology


@dataclass(frozen=True)
class Geometry:
    """RMS deviations from ideal values among the given heavy atoms, in angstrom and degrees."""

    bonds: Mean | None
    angles: Mean | None
    impropers: Mean | None
    disulfides: tuple[str, ...]
    cis_peptides: tuple[str, ...]


@dataclass(frozen=True)
class Ramachandran:
    """Shares from 0 to 1 by class, over all models."""

    all: dict[str, float]
    ordered: dict[str, float]


@dataclass(frozen=True)
class Clash:
    atoms: str
    overlap: float
    """The largest, in angstrom."""
    models: int


@dataclass(frozen=True)
class Clashes:
    count: Mean
    per_1000_atoms: Mean
    pairs: tuple[Clash, ...]


@dataclass(frozen=True)
class OutsideDistance:
    atoms: str
    lower: float
    upper: float
    value: float
    """The mean over the models."""
    models: int


@dataclass(frozen=True)
class Bounds:
    """The main-chain distances between nearby residues, against the database's mean -+ k SD."""

    distances: int
    outside: Mean
    share_outside: Mean
    persistent: tuple[OutsideDistance, ...]
    """Those outside in at least half of the models, furthest first."""


@dataclass(frozen=True)
class ModelQuality:
    model: int
    energy: float
    accepted: bool | None
    distance_violations: int | None
    dihedral_violations: int | None
    """Both count those too large for an accepted model."""
    favoured: float | None
    clashes: int
    reference: Similarity | None


@dataclass(frozen=True)
class ResidueQuality:
    """Counts are means over the models; a pair counts for both of its residues. NaN where undefined."""

    chain: str
    number: int
    insertion: str
    name: str
    ordered: bool
    rmsf: float
    reference_distance: float
    restraints: int
    violations: float
    """Distance restraints broken by more than an accepted model may."""
    bounds: int
    outside_bounds: float
    clashes: float
    ramachandran_case: str
    favoured: float
    phi: tuple[float, ...]
    psi: tuple[float, ...]


@dataclass(frozen=True)
class Quality:
    """A part is None if it lacks what it needs: restraints, a reference, statistics or a second model."""

    models: int
    residues: int
    ordered_residues: int
    energy: dict[str, Mean]
    """In kcal/mol, by term and as `total`."""
    distance_violations: Violations | None
    dihedral_violations: Violations | None
    acceptance_rate: float | None
    spread: Spread | None
    reference: Agreement | None
    geometry: Geometry
    ramachandran: Ramachandran | None
    clashes: Clashes
    bounds: Bounds | None
    per_model: tuple[ModelQuality, ...]
    per_residue: tuple[ResidueQuality, ...]


def assess(
    topology: Topology,
    xyz: np.ndarray,
    energies: Sequence[Mapping[str, float]],
    *,
    distances: DistanceRestraints | None = None,
    dihedrals: DihedralRestraints | None = None,
    distance_sources: Sequence[str] = (),
    dihedral_sources: Sequence[str] = (),
    bounds: DistanceRestraints | None = None,
    maps: RamachandranMaps | None = None,
    reference: Structure | None = None,
) -> Quality:
    """Judge the models in `xyz`, of shape (models, atoms, 3), whose `energies` by term are known."""
    structure, models = topology.structure, len(xyz)
    ordered, rmsf = ordered_residues(alpha_carbons(structure, xyz))
    nothing = np.full(len(ordered), np.nan)

    by_distance = by_dihedral = broken_distances = broken_dihedrals = None
    restrained, violated = np.zeros(len(ordered)), nothing
    if distances:
        by_distance, excess = distance_violations(structure, xyz, distances, distance_sources)
        broken_distances, ends = (
            (excess > ACCEPTED_DISTANCE).sum(axis=1),
            distances.pairs[distances.starts[:-1]],
        )
        restrained = per_residue(structure, ends, np.ones(len(ends)))
        violated = per_residue(structure, ends, (excess > ACCEPTED_DISTANCE).mean(axis=0))
    if dihedrals:
        by_dihedral, excess = dihedral_violations(structure, xyz, dihedrals, dihedral_sources)
        broken_dihedrals = (excess > ACCEPTED_DIHEDRAL).sum(axis=1)
    broken = [counts for counts in (broken_distances, broken_dihedrals) if counts is not None]
    accepted = np.sum(broken, axis=0) == 0 if broken else None

    agreement, scores, deviation = (
        measure_agreement(structure, xyz, ordered, reference) if reference else (None, None, nothing)
    )
    cases, angles = backbone_angles(topology, xyz)
    classes = maps.classify(cases, angles) if maps else np.full(angles.shape[:2], -1)
    judged = (classes >= 0).any()
    clashes, clash_counts, clashing = _clashes(topology, xyz)
    by_bounds, bounded, outside = _bounds(structure, xyz, bounds) if bounds else (None, 0 * ordered, nothing)

    totals = [sum(terms.values()) for terms in energies]
    energy = {name: Mean.of([terms[name] for terms in energies]) for name in energies[0]}
    model_columns = (
        range(1, models + 1),
        totals,
        accepted,
        broken_distances,
        broken_dihedrals,
        _favoured_share(classes, axis=1) if judged else None,
        clash_counts,
        scores,
    )
    residue_columns = (
        *(structure.chain, structure.number, structure.insertion, structure.residue_name),
        *(ordered, rmsf, deviation, restrained.astype(int), violated, bounded.astype(int), outside, clashing),
        *(np.array(CASES)[cases], _favoured_share(classes, axis=0)),
        *([tuple(row) for row in angles[..., n].T.round(1).tolist()] for n in range(2)),
    )
    residues = [ResidueQuality(*row) for row in _rows(residue_columns, len(ordered))]
    return Quality(
        models=models,
        residues=int(structure.is_amino_acid.sum()),
        ordered_residues=int(ordered.sum()),
        energy={"total": Mean.of(totals), **energy},
        distance_violations=by_distance,
        dihedral_violations=by_dihedral,
        acceptance_rate=None if accepted is None else float(accepted.mean()),
        spread=measure_spread(structure, xyz, ordered) if models > 1 else None,
        reference=agreement,
        geometry=_geometry(topology, xyz),
        ramachandran=Ramachandran(_shares(classes), _shares(classes[:, ordered])) if judged else None,
        clashes=clashes,
        bounds=by_bounds,
        per_model=tuple(ModelQuality(*row) for row in _rows(model_columns, models)),
        per_residue=tuple(residues[n] for n in np.flatnonzero(structure.is_amino_acid)),
    )


def _rows(columns: Sequence[Sequence | np.ndarray | None], length: int) -> zip:
    """Rows of plain Python values; a column that is None is so in every row."""
    plain = (column.tolist() if isinstance(column, np.ndarray) else column for column in columns)
    return zip(*([None] * length if column is None else column for column in plain), strict=True)


def _favoured_share(classes: np.ndarray, axis: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return (classes == FAVOURED).sum(axis=axis) / (classes >= 0).sum(axis=axis)


def _shares(classes: np.ndarray) -> dict[str, float]:
    counts = np.bincount(classes[classes >= 0], minlength=len(CLASSES))
    return dict(zip(CLASSES[::-1], (counts[::-1] / max(counts.sum(), 1)).tolist(), strict=True))


def _geometry(topology: Topology, xyz: np.ndarray) -> Geometry:
    structure = topology.structure
    judged = ~topology.built & (structure.element != "H") & topology.standard[structure.residue]
    deviations = []
    for terms in (topology.bonds, topology.angles, topology.impropers):
        chosen = judged[terms.atoms].all(axis=1)
        error = measure(xyz, terms.atoms[chosen]) - terms.ideal[chosen]
        error = error if terms is topology.bonds else (np.degrees(error) + 180) % 360 - 180
        deviations.append(Mean.of(np.sqrt((error**2).mean(axis=1))) if chosen.any() else None)
    bonds, angles, impropers = deviations
    bridges = tuple(" - ".join(map(structure.residue_label, pair)) for pair in topology.disulfides)
    return Geometry(
        bonds, angles, impropers, bridges, tuple(map(structure.residue_label, topology.cis_peptides))
    )


def _clashes(topology: Topology, xyz: np.ndarray) -> tuple[Clashes, np.ndarray, np.ndarray]:
    """The summary, the count in each model, and the mean count at each residue."""
    structure, finder = topology.structure, ClashFinder.of(topology)
    pairs, overlaps = zip(*map(finder.clashes, xyz), strict=True)
    counts, all_pairs = np.array([len(found) for found in pairs]), np.vstack(pairs)
    keys = [(first, second) for first, second in all_pairs.tolist()]
    deepest = {key: depth for depth, key in sorted(zip(np.concatenate(overlaps).tolist(), keys, strict=True))}
    listed = tuple(
        Clash(" - ".join(atom_label(structure, atom) for atom in key), deepest[key], models)
        for key, models in sorted(Counter(keys).items(), key=lambda item: (-item[1], -deepest[item[0]]))
    )
    summary = Clashes(Mean.of(counts), Mean.of(1000 * counts / len(structure.xyz)), listed)
    return summary, counts, per_residue(structure, all_pairs, np.full(len(keys), 1 / len(xyz)))


def _bounds(
    structure: Structure, xyz: np.ndarray, bounds: DistanceRestraints
) -> tuple[Bounds, np.ndarray, np.ndarray]:
    """The summary, and per residue the number of its distances and the mean number outside."""
    excess = np.array([bounds.violations(model) for model in xyz])
    outside = excess > 0
    order = np.argsort(-excess.mean(axis=0), kind="stable")
    listed = order[outside.mean(axis=0)[order] >= 0.5]
    persistent = bounds.take(listed)
    names = [" - ".join(atom_label(structure, atom) for atom in pair) for pair in persistent.pairs.tolist()]
    values, models = persistent.distances(xyz).mean(axis=0), outside.sum(axis=0)[listed]
    rows = _rows((names, persistent.lower, persistent.upper, values, models), len(names))
    summary = Bounds(
        len(bounds),
        Mean.of(outside.sum(axis=1)),
        Mean.of(outside.mean(axis=1)),
        tuple(OutsideDistance(*row) for row in rows),
    )
    total = per_residue(structure, bounds.pairs, np.ones(len(bounds)))
    return summary, total, per_residue(structure, bounds.pairs, outside.mean(axis=0))
