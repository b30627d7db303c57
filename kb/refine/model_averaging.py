"""The default refinement of a model: sample near it, average, and move it part of the way to the average.

One sample is a worse model than the start, but their errors are mostly thermal and cancel in the mean.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from kb.parallel import Progress, parallel_map
from kb.refine.annealer import Stage, anneal
from kb.refine.model_force_field import COVALENT_WEIGHTS, ModelForceField
from kb.refine.model_start import USUAL_ERROR, Start
from kb.refine.system import LINK_WEIGHTS
from kb.refine.term import Term
from kb.refine.wells import Tether
from kb.structure.chemistry import CB

_RUNS, _SNAPSHOTS = 3, 8
_WARM_STEPS, _STEPS_PER_SNAPSHOT, _COOLING_STEPS, _MINIMISATION_STEPS = 192, 48, 288, 150
_WARM, _STEADY, _COLD = 1.2, 0.5, 0.2
"""Temperatures, as multiples of room temperature."""
_PACE = 0.18
"""Longer steps resonate with the stride of the non-local terms."""
_SOFT = {"repulsion": 0.4, "packing": 0.5}
_SAMPLING = {"repulsion": 1.2, "tether": 0.15, "sites": 1.0}
_BUILDING = {"tether": 4.0, "side chains": 0.1, "sites": 1.0}
_FINISHING = {"repulsion": 9.0, "tether": 30.0}
_BUILDING_TORSIONS = 1.5
_OWN_ERROR = 1.0
"""That of the average, in angstrom. It is weighed against the model's."""
_LONGEST_SHIFT = 0.6
_MOST_TRUST = 8.0
_SIDE_SWITCH = 0.5


class Averaging:
    """`effort` scales the number of runs, which may go to separate processes."""

    def __init__(self, start: Start, field: ModelForceField, *, effort: float = 1.0) -> None:
        self.start, self.weights = start, field.weights
        self.system = field.system(start.topology, mobile=start.mobile)
        self._runs = max(round(_RUNS * effort), 1)
        self._snapshots = max(round(_SNAPSHOTS * _RUNS * effort / self._runs), 1)
        self._error = start.error[start.topology.structure.residue]
        # A doubtful part is held like any other: nothing says that it should be compact.
        self._trust = np.clip((USUAL_ERROR / self._error) ** 2, 1.0, _MOST_TRUST)

    def refine(
        self, random: np.random.Generator, *, jobs: int | None = None, progress: Progress | None = None
    ) -> np.ndarray:
        start = self.start
        regular = self.system.regularised(start.xyz)
        runs = parallel_map(
            partial(self._mean, regular), random.spawn(self._runs), jobs=jobs, progress=progress
        )
        share = self._error**2 / (self._error**2 + _OWN_ERROR**2)
        shift = share[:, None] * (np.mean(list(runs), axis=0) - start.xyz)
        # Long shifts are the least reliable: they are mostly parts that lack their partner, and collapse.
        shift /= np.hypot(1, np.linalg.norm(shift, axis=1, keepdims=True) / _LONGEST_SHIFT)
        return self._built(regular, start.xyz + shift, random)

    def _mean(self, xyz: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The mean of one run. It begins soft and warm, so that side chains can get past each other."""
        terms = self.system.terms | self._tethers(self.start.xyz, self._trust)
        usual = {**self.weights, **LINK_WEIGHTS, **_SAMPLING}
        warm = Stage(0, _WARM, _PACE, usual | _SOFT | {"tether": 2 * usual["tether"]})
        dynamics, steady = self.system.dynamics(xyz), Stage(_WARM_STEPS, _STEADY, _PACE, usual)
        anneal(dynamics, terms, [warm, steady], random)
        total = np.zeros_like(xyz)
        for _ in range(self._snapshots):
            anneal(dynamics, terms, [steady, replace(steady, steps=_STEPS_PER_SNAPSHOT)], random)
            total += dynamics.xyz
        return total / self._snapshots

    def _built(self, xyz: np.ndarray, target: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A model with sound geometry and its CA atoms at `target`, which as an average has none."""
        tethers = self._tethers(target, np.ones(len(xyz)))
        usual = {**self.weights, **_BUILDING, "torsions": _BUILDING_TORSIONS * self.weights["torsions"]}
        firm = usual | LINK_WEIGHTS
        schedule = [Stage(0, _WARM, _PACE * 1.3, firm | _SOFT), Stage(_COOLING_STEPS, _COLD, _PACE / 2, firm)]
        xyz = self.system.anneal(xyz, schedule, random, tethers)
        return self.system.minimise(xyz, _MINIMISATION_STEPS, usual | COVALENT_WEIGHTS | _FINISHING, tethers)

    def _tethers(self, places: np.ndarray, stiffness: np.ndarray) -> dict[str, Term]:
        """The one on the side chains is weak: it keeps a given rotamer unless another is clearly better."""
        start = self.start
        alpha, side = start.alpha_carbons, start.topology.structure.slots[:, CB + 1 :].ravel()
        side = side[side >= 0]
        side = side[start.heavy[side]]
        return {
            "tether": Tether(alpha, places[alpha], stiffness=stiffness[alpha]),
            "side chains": Tether(side, places[side], stiffness=self._trust[side], switch=_SIDE_SWITCH),
            "sites": start.sites(),
        }
