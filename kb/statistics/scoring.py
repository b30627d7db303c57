"""The score of a structure: a weighted sum of statistical terms, residue by residue. Lower is better."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import numpy as np

from kb.statistics import non_local
from kb.statistics.environment import Environment, sequence_positions
from kb.statistics.environment_kernels import energy_by_residue, frames
from kb.statistics.torsions import BINS, Pair
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, OTHER, SLOTS, C, N
from kb.structure.geometry import dihedral, unit

_RESIDUE_TERMS = ("residue_positions", "residue_orientations", "burial", "compactness", "torsions")
TERMS = ("atom_distances", "group_surroundings", *_RESIDUE_TERMS)
BACKBONE_TERMS = ("backbone_pairings", *_RESIDUE_TERMS)
"""These need only N, CA and C, which are estimated where there is only CA."""

_CLASH_ENERGY = 1.5
"""The most that one pair of atoms costs, so that a few clashes do not outweigh a good fold."""
_CA_BOND_LIMIT = 4.3
_N_AND_C = np.array([[0.85, -1.13, 0.36], [0.79, 1.22, 0.13]])
"""Their median places in the frame of a CA and its two neighbours."""


def fitted_weights(*, backbone: bool = False) -> dict[str, float]:
    """The weights that ship with the package, by term."""
    with (files("kb") / "data" / "score_weights.npz").open("rb") as file:
        weights = np.load(file)["backbone" if backbone else "all_atom"].tolist()
    return dict(zip(BACKBONE_TERMS if backbone else TERMS, weights, strict=True))


@dataclass(frozen=True, eq=False)
class Scorer:
    """Energy tables in kT and weights, by term.

    >>> from kb.store.knowledge_base import KnowledgeBase
    >>> scorer = Scorer.from_tallies(KnowledgeBase("bundled").tally, backbone=True)
    >>> list(scorer.weights)[:2]
    ['backbone_pairings', 'residue_positions']
    """

    tables: Mapping[str, np.ndarray]
    weights: Mapping[str, float]

    @classmethod
    def from_tallies(
        cls,
        tally: Callable[[str], np.ndarray],
        *,
        backbone: bool = False,
        weights: Mapping[str, float] | None = None,
    ) -> Self:
        """`tally` is `KnowledgeBase.tally`. With `backbone`, side chains and oxygens are not looked at."""
        weights = weights or fitted_weights(backbone=backbone)
        counted = [name for name in weights if name not in ("compactness", "torsions")]
        tables = {name: getattr(non_local, name)(tally(name)) for name in counted}
        if "atom_distances" in tables:
            tables["atom_distances"] = np.minimum(tables["atom_distances"], _CLASH_ENERGY)
        phi_psi = tally("torsion_pairs")[[Pair.PHI_PSI, Pair.PHI_PSI_BEFORE_PROLINE]].sum(axis=0)
        tables["torsions"] = non_local.backbone_torsions(phi_psi)
        return cls({name: np.ascontiguousarray(table, np.float32) for name, table in tables.items()}, weights)

    def profiles(self, structure: Structure) -> dict[str, np.ndarray]:
        """Each weighted term for each residue of the structure; 0 for all but the standard amino acids."""
        xyz, linked = structure.positions(slice(None)), structure.linked
        same_chain = structure.chain[1:] == structure.chain[:-1]
        if (traced := np.isnan(xyz[:, [N, C], 0]).all(axis=1) & (structure.types != OTHER)).any():
            close = same_chain & (np.linalg.norm(np.diff(xyz[:, CA], axis=0), axis=1) < _CA_BOND_LIMIT)
            linked = linked | np.append(close & (traced[1:] | traced[:-1]), False)
            xyz[traced, :3] = backbone_from_trace(xyz[:, CA], linked)[traced]
        position = sequence_positions(structure.number, linked, ~same_chain)
        return self._profiles(Environment(structure.types, xyz, position), linked)

    def score_backbone(self, types: np.ndarray, xyz: np.ndarray) -> float:
        """The score of one unbroken chain, from CA (residues, 3) or from N, CA and C (residues, 3, 3)."""
        position = np.arange(len(types))
        linked = position < len(types) - 1
        slots = np.full((len(types), SLOTS, 3), np.nan)
        slots[:, :3] = backbone_from_trace(xyz, linked) if xyz.ndim == 2 else xyz[:, :3]
        return float(np.sum(list(self._profiles(Environment(types, slots, position), linked).values())))

    def _profiles(self, environment: Environment, linked: np.ndarray) -> dict[str, np.ndarray]:
        values = {
            "torsions": self._torsion_energies(environment, linked),
            "compactness": environment.neighbour_counts() / -2,
        }
        for name in self.weights.keys() - values.keys():
            visits = getattr(environment, name)()
            values[name] = energy_by_residue(self.tables[name].ravel(), *visits, len(linked))
        return {name: weight * values[name] for name, weight in self.weights.items()}

    def _torsion_energies(self, environment: Environment, linked: np.ndarray) -> np.ndarray:
        n, ca, c = (environment.xyz[:, slot] for slot in (N, CA, C))
        path = np.array([np.roll(c, 1, axis=0), n, ca, c, np.roll(n, -1, axis=0)])
        angles = dihedral(path[:2], path[1:3], path[2:4], path[3:])
        known = linked & np.roll(linked, 1) & (environment.types != OTHER) & np.isfinite(angles).all(axis=0)
        phi, psi = ((angles[:, known] + np.pi) * (BINS / (2 * np.pi))).astype(int) % BINS
        energies = np.zeros(len(linked))
        energies[known] = self.tables["torsions"][environment.types[known], phi, psi]
        return energies


def backbone_from_trace(ca: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Shape (residues, 3, 3): N, CA and C, with N and C estimated; they are NaN at chain ends and breaks."""
    back, ahead = unit(np.roll(ca, 1, axis=0) - ca), unit(np.roll(ca, -1, axis=0) - ca)
    axes = frames(np.ascontiguousarray(ca), back + ahead, ahead - back)[:, 1:]
    axes[~(linked & np.roll(linked, 1))] = np.nan
    return np.stack([ca + _N_AND_C[0] @ axes, ca, ca + _N_AND_C[1] @ axes], axis=1)
