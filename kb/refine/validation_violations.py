"""How far the models break distance and dihedral restraints."""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from kb.refine.validation_ensemble import Mean
from kb.structure.atoms import Structure
from kb.structure.restraints import DihedralRestraints, DistanceRestraints

DISTANCE_LIMITS = (0.1, 0.3, 0.5)
DIHEDRAL_LIMITS = (1.0, 5.0, 10.0)
ACCEPTED_DISTANCE, ACCEPTED_DIHEDRAL = 0.5, 5.0
"""As in CNS, a model is accepted if no violation is larger than these, in angstrom and degrees."""

_NAMED_PAIRS = 3


@dataclass(frozen=True)
class Violated:
    """One restraint that some model breaks. Values are in angstrom or degrees."""

    source: str
    atoms: str
    lower: float
    upper: float
    value: float
    """The mean over the models."""
    mean: float
    largest: float
    models: int
    """The number in which the violation passes the smallest limit."""


@dataclass(frozen=True)
class Violations:
    over: dict[str, Mean]
    """By limit, the number in a model that pass it."""
    rms: Mean
    largest: float
    violated: tuple[Violated, ...]
    """All that pass the smallest limit in some model, by mean violation."""


def atom_label(structure: Structure, atom: int) -> str:
    return f"{structure.residue_label(structure.residue[atom])} {structure.atom_name[atom]}"


def _pairs_label(structure: Structure, pairs: np.ndarray) -> str:
    """Such as `A:LEU 5 HD* - A:ALA 9 H`, with alternatives joined by `or`."""
    groups: dict[tuple[int, ...], list[list[str]]] = {}
    for residues, names in zip(
        structure.residue[pairs].tolist(), structure.atom_name[pairs].tolist(), strict=True
    ):
        groups.setdefault(tuple(residues), []).append(names)
    texts = [
        " - ".join(
            f"{structure.residue_label(residue)} {commonprefix(side)}{'*' * (len(set(side)) > 1)}"  # noqa: RUF071
            for residue, side in zip(residues, zip(*names, strict=True), strict=True)
        )
        for residues, names in list(groups.items())[:_NAMED_PAIRS]
    ]
    return " or ".join(texts + ["..."] * (len(groups) > _NAMED_PAIRS))


def distance_violations(
    structure: Structure, xyz: np.ndarray, restraints: DistanceRestraints, sources: Sequence[str]
) -> tuple[Violations, np.ndarray]:
    """The summary, and the violations of shape (models, restraints)."""
    excess = np.array([restraints.violations(model) for model in xyz])
    listed = _by_size(excess, DISTANCE_LIMITS[0])
    broken = restraints.take(listed)
    names = [_pairs_label(structure, pairs) for pairs in np.split(broken.pairs, broken.starts[1:])[:-1]]
    columns = broken.lower, broken.upper, broken.distances(xyz).mean(axis=0)
    return _summary(excess, DISTANCE_LIMITS, listed, sources, names, columns), excess


def dihedral_violations(
    structure: Structure, xyz: np.ndarray, restraints: DihedralRestraints, sources: Sequence[str]
) -> tuple[Violations, np.ndarray]:
    """The summary, and the violations in degrees, of shape (models, restraints)."""
    excess = np.degrees(restraints.violations(xyz))
    listed = _by_size(excess, DIHEDRAL_LIMITS[0])
    broken = restraints.take(listed)
    names = [
        f"{structure.residue_label(structure.residue[atoms[1]])} {'-'.join(structure.atom_name[atoms])}"
        for atoms in broken.atoms
    ]
    mean = np.angle(np.exp(1j * broken.angles(xyz)).mean(axis=0))
    columns = np.degrees([broken.centre - broken.half_width, broken.centre + broken.half_width, mean])
    return _summary(excess, DIHEDRAL_LIMITS, listed, sources, names, tuple(columns)), excess


def _by_size(excess: np.ndarray, limit: float) -> np.ndarray:
    order = np.argsort(-excess.mean(axis=0), kind="stable")
    return order[excess.max(axis=0)[order] > limit]


def _summary(
    excess: np.ndarray,
    limits: tuple[float, ...],
    listed: np.ndarray,
    sources: Sequence[str],
    names: list[str],
    columns: tuple[np.ndarray, ...],
) -> Violations:
    own = excess[:, listed]
    columns += own.mean(axis=0), own.max(axis=0), (own > limits[0]).sum(axis=0)
    rows = zip([sources[n] for n in listed], names, *(column.tolist() for column in columns), strict=True)
    return Violations(
        over={f"{limit:g}": Mean.of((excess > limit).sum(axis=1)) for limit in limits},
        rms=Mean.of(np.sqrt((excess**2).mean(axis=1))),
        largest=float(excess.max()),
        violated=tuple(Violated(*row) for row in rows),
    )


def per_residue(structure: Structure, ends: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of `values` over the pairs of atoms that each residue has a part in."""
    first, second = structure.residue[ends].T
    size = len(structure.number)
    return np.bincount(first, values, size) + np.bincount(second, values * (first != second), size)
