"""CA models of lattice folds: ideal elements on their sticks, joined by arcs and eased under the contacts."""

from itertools import pairwise

import numpy as np

from kb.folds.backbone_terms import Compactness, Spheres
from kb.folds.distogram import Distogram
from kb.folds.elements import RISE
from kb.folds.enumeration import LatticeFold
from kb.folds.forms import Form
from kb.refine.minimise import minimise
from kb.refine.term import Term
from kb.refine.vectors import accumulate, between, kernel, plus, row, store
from kb.refine.wells import DistanceWells, Tether
from kb.structure.geometry import unit
from kb.structure.restraints import DistanceRestraints

CA_BOND = 3.8
_RADIUS = {"H": 2.3, "E": 0.95}
_TURN = {"H": np.radians(100.0), "E": np.pi}
_SPAN_OF_TWO_BONDS = 5.3, 7.0
_RIGID_REACH = 7
_CA_RADIUS = 2.3
_OUTWARD = 0.28
_STEPS = 60
_WEIGHTS = {"shape": 2.0, "spheres": 1.5, "distogram": 0.1, "compactness": 0.1, "lattice": 0.01}


def ideal_trace(fold: LatticeFold, contacts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shape (residues, 3). Each element is turned about its stick to face the partners of its residues."""
    form = Form.of(fold.topology)
    frames = form.frames[form.sites(fold.topology)]
    axes = frames[:, 1] * np.array(fold.topology.directions)[:, None]
    ca = np.zeros((len(contacts), 3))
    partners = np.column_stack([contacts[:, element.residues].sum(axis=1) for element in fold.elements])
    for element, (centre, _, normal), axis in zip(fold.elements, frames, axes, strict=True):
        steps = np.arange(len(element)) - (len(element) - 1) / 2
        waves = np.exp(1j * _TURN[element.kind] * np.arange(len(element)))
        sideways = np.cross(axis, normal)
        pulls = (partners[element.residues] + 1e-3) @ (frames[:, 0] - centre)
        phase = np.angle((pulls @ normal + 1j * (element.kind == "H") * (pulls @ sideways)) @ waves.conj())
        spokes = _RADIUS[element.kind] * waves * np.exp(1j * phase)
        ca[element.residues] = centre + np.column_stack(
            [RISE[element.kind] * steps, spokes.real, spokes.imag]
        ) @ np.array([axis, normal, sideways])

    for n, (before, after) in enumerate(pairwise(fold.elements)):
        start, end = ca[before.end - 1], ca[after.start]
        share = np.linspace(0, 1, after.start - before.end + 2)[1:-1, None]
        outward = axes[n] - axes[n + 1]
        if fold.topology.directions[n] == fold.topology.directions[n + 1]:  # a right-handed crossover
            outward = np.cross(end - start, axes[n])
        slack = np.sqrt(max((2.6 * (len(share) + 1)) ** 2 - ((end - start) ** 2).sum(), 0.0))
        arc = np.sin(np.pi * share) * np.nan_to_num(unit(outward)) * 0.4 * slack
        ca[before.end : after.start] = start + share * (end - start) + arc
    first, last = fold.elements[0].start, fold.elements[-1].end
    ca[:first] = ca[first] - 2.5 * np.arange(first, 0, -1)[:, None] * axes[0]
    ca[last:] = ca[last - 1] + 2.5 * np.arange(1, len(ca) - last + 1)[:, None] * axes[-1]
    in_loop = np.ones(len(ca), bool)
    for element in fold.elements:
        in_loop[element.residues] = False
    return ca + in_loop[:, None] * random.normal(0, 0.7, ca.shape)  # straight loops could not buckle


def side_points(ca: np.ndarray) -> np.ndarray:
    """Stand-ins for CB on the outward bisectors; being linear in `ca`, they have a simple gradient."""
    points = np.empty(ca.shape)
    _place_sides(np.ascontiguousarray(ca, float), points)
    return points


@kernel
def _place_sides(ca: np.ndarray, points: np.ndarray) -> None:
    for n in range(len(ca)):
        store(points, n, row(ca, n))
        if 0 < n < len(ca) - 1:
            accumulate(points, n, _OUTWARD, plus(between(ca, n - 1, n), 1.0, between(ca, n + 1, n)))


@kernel
def _spread_to_trace(by_points: np.ndarray, gradient: np.ndarray) -> None:
    for n in range(len(gradient)):
        slope = row(by_points, n)
        accumulate(gradient, n, 1.0, slope)
        if 0 < n < len(gradient) - 1:
            accumulate(gradient, n, 2 * _OUTWARD, slope)
            accumulate(gradient, n - 1, -_OUTWARD, slope)
            accumulate(gradient, n + 1, -_OUTWARD, slope)


class OnSidePoints(Term):
    """A term without a neighbour list, applied to the `side_points` of a trace."""

    def __init__(self, term: Term) -> None:
        self.term = term

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        by_points = np.zeros_like(xyz)
        energy = self.term.add(side_points(xyz), by_points, weight)
        _spread_to_trace(by_points, gradient)
        return energy


class TraceBuilder:
    """Builds the CA models of one protein. `within` holds its predicted distances."""

    def __init__(self, within: np.ndarray) -> None:
        self._contacts, residues = within[..., 1], np.arange(len(within))
        self._terms = {
            "spheres": Spheres(residues, np.full(len(within), _CA_RADIUS), residues, 3),
            "distogram": OnSidePoints(Distogram(residues, within, funnel=0.3)),
            "compactness": Compactness(residues),
        }

    def build(self, fold: LatticeFold, random: np.random.Generator) -> np.ndarray:
        ca = ideal_trace(fold, self._contacts, random)
        owner = np.full(len(ca), -1)
        for n, element in enumerate(fold.elements):
            owner[element.residues] = n
        first, second = np.nonzero(np.tri(len(ca), k=_RIGID_REACH, dtype=bool) & ~np.tri(len(ca), dtype=bool))
        rigid, apart = (owner[first] == owner[second]) & (owner[first] >= 0), second - first
        ideal = np.linalg.norm(ca[first] - ca[second], axis=1)
        lower, upper = (
            np.select([rigid, apart == 1], [ideal, CA_BOND], limit) for limit in _SPAN_OF_TWO_BONDS
        )
        shape = DistanceRestraints.between(np.column_stack([first, second]), lower, upper)
        held = np.flatnonzero(owner >= 0)
        own = {"shape": DistanceWells(shape.take(rigid | (apart <= 2))), "lattice": Tether(held, ca[held])}
        return minimise(self._terms | own, _WEIGHTS, ca, steps=_STEPS)
