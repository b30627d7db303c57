"""The distance paper's protocol: generations of minima, then annealing within their contacts."""

from functools import partial

import numpy as np

from kb.parallel import Progress, parallel_map
from kb.refine.annealer import Stage
from kb.refine.force_field import WEIGHTS
from kb.refine.model_force_field import COVALENT_WEIGHTS, ModelForceField
from kb.refine.model_start import USUAL_ERROR, Start
from kb.refine.protocol import Model
from kb.refine.system import LINK_WEIGHTS
from kb.refine.validation_ramachandran import FAVOURED, RamachandranMaps, backbone_angles
from kb.refine.wells import DistanceWells
from kb.structure.neighbours import pairs_within
from kb.structure.restraints import DistanceRestraints
from kb.structure.superposition import best_fit

CHILDREN, PARENTS, MINIMA, ANNEALED = 16, 4, 100, 50
CONTACT, TOLERANCE = 5.0, 0.2
_GENERATIONS = 3
_SHIFT = 0.3
"""The standard deviation of a residue's random shift along each axis, in angstrom."""
_MINIMISATION_STEPS = 100
_CONTACT_WEIGHT = 1.0


class Generations:
    """`field` should have the mean-force potentials. `effort` scales the generations and the anneals."""

    def __init__(
        self, start: Start, field: ModelForceField, maps: RamachandranMaps, *, effort: float = 1.0
    ) -> None:
        self.start, self.maps = start, maps
        self.system = field.system(start.topology, mobile=start.mobile)
        self.system.terms["sites"] = start.sites()
        self.weights = {**field.weights, "sites": 1.0}
        self._generations = max(round(_GENERATIONS * effort), 1)
        self._annealed = max(round(ANNEALED * effort), 1)

    def refine(
        self, random: np.random.Generator, *, jobs: int | None = None, progress: Progress | None = None
    ) -> np.ndarray:
        total, done = CHILDREN * (1 + PARENTS * (self._generations - 1)) + self._annealed, 0

        def count(*_: int) -> None:
            nonlocal done
            done += 1
            if progress:
                progress(done, total)

        parents, minima = [self.start.xyz], list[Model]()
        for _ in range(self._generations):
            work = [(parent, own) for parent in parents for own in random.spawn(CHILDREN)]
            children = list(parallel_map(self._child, work, jobs=jobs, chunk=PARENTS, progress=count))
            parents = [children[n].xyz for n in random.choice(len(children), PARENTS, replace=False)]
            minima = sorted(minima + children, key=lambda model: model.energy)[:MINIMA]
        chosen = self._best(minima)
        anneal = partial(self._annealed_within, contact_bounds(self.start, chosen), chosen)
        xyz = self._best(list(parallel_map(anneal, random.spawn(self._annealed), jobs=jobs, progress=count)))
        if not self.start.mobile.all():
            return xyz
        alpha = self.start.alpha_carbons
        rotation, shift = best_fit(xyz[alpha], self.start.xyz[alpha])
        return xyz @ rotation + shift

    def _child(self, job: tuple[np.ndarray, np.random.Generator]) -> Model:
        (xyz, random), start = job, self.start
        size = _SHIFT * np.minimum(start.error / USUAL_ERROR, 1.0) * start.residues
        shifts = size[:, None] * random.standard_normal((len(size), 3))
        weights = self.weights | COVALENT_WEIGHTS
        xyz = self.system.minimise(
            xyz + shifts[start.topology.structure.residue], _MINIMISATION_STEPS, weights
        )
        return Model(xyz, self.system.energies(xyz, weights))

    def _annealed_within(
        self, bounds: DistanceRestraints, xyz: np.ndarray, random: np.random.Generator
    ) -> Model:
        contacts = {"contacts": DistanceWells(bounds, switch=1.0)}
        weights = self.weights | {"contacts": _CONTACT_WEIGHT, "potentials": WEIGHTS["potentials"]}
        firm = weights | LINK_WEIGHTS
        schedule = [Stage(0, 3.0, 0.25, firm | {"repulsion": 0.5}), Stage(600, 0.2, 0.1, firm)]
        xyz = self.system.anneal(xyz, schedule, random, contacts)
        xyz = self.system.minimise(xyz, _MINIMISATION_STEPS, weights | COVALENT_WEIGHTS, contacts)
        return Model(xyz, self.system.energies(xyz, weights | COVALENT_WEIGHTS))

    def _best(self, models: list[Model]) -> np.ndarray:
        cases, angles = backbone_angles(self.start.topology, np.array([model.xyz for model in models]))
        favoured = (self.maps.classify(cases, angles) == FAVOURED).sum(axis=1)
        return models[best_by_both(np.array([model.energy for model in models]), favoured)].xyz


def best_by_both(energies: np.ndarray, favoured: np.ndarray) -> int:
    """The model that the fewest others beat, in energy and in favoured residues; ties go to the energy."""
    beaten = (energies < energies[:, None]).sum(axis=1) + (favoured > favoured[:, None]).sum(axis=1)
    return int(np.lexsort((energies, beaten))[0])


def contact_bounds(start: Start, xyz: np.ndarray) -> DistanceRestraints:
    """-+20% of the distances between heavy atoms in contact, of residues that are not neighbours."""
    structure = start.topology.structure
    heavy = np.flatnonzero(structure.element != "H")
    pairs = heavy[pairs_within(xyz[heavy], CONTACT)]
    first, second = structure.residue[pairs].T
    pairs = pairs[(second - first > 1) & start.mobile[pairs].any(axis=1)]
    distance = np.linalg.norm(xyz[pairs[:, 0]] - xyz[pairs[:, 1]], axis=1)
    return DistanceRestraints.between(pairs, (1 - TOLERANCE) * distance, (1 + TOLERANCE) * distance)
