"""The one annealer: torsion dynamics along a schedule of temperatures and weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kb.refine.dynamics import Dynamics
from kb.refine.term import ROOM_KT, Term, Weights

_STEPS_PER_LIST = 12
_LISTS_PER_AGITATION = 4
_AGITATION = 0.2
_TOLERATED_HEATING = 0.02
_SHORTEST_STRIDE = 0.25


@dataclass(frozen=True)
class Stage:
    """A point of a schedule. It is reached gradually, in `steps` steps from the stage before."""

    steps: int
    temperature: float
    """As a multiple of room temperature."""
    pace: float
    """The time step, as the distance in angstrom that a free heavy atom covers along an axis."""
    weights: Weights
    """By the terms' names; a term without one is off."""


def anneal(
    dynamics: Dynamics, terms: Mapping[str, Term], schedule: Sequence[Stage], random: np.random.Generator
) -> None:
    """Run `dynamics` from the first stage, whose steps do not count, to the last."""
    xyz, gradient = dynamics.xyz, np.zeros_like(dynamics.xyz)
    dynamics.agitate(ROOM_KT * schedule[0].temperature, 1.0, random)
    caution = 1.0
    for start, end in pairwise(schedule):
        rounds = math.ceil(end.steps / _STEPS_PER_LIST)
        for done in range(rounds):
            share = (done + 1) / rounds
            temperature = ROOM_KT * _between(start.temperature, end.temperature, share)
            time_step = caution * _between(start.pace, end.pace, share) / math.sqrt(temperature)
            active = []
            for name, term in terms.items():
                if weight := _between(start.weights.get(name, 0.0), end.weights.get(name, 0.0), share):
                    term.refresh(xyz)
                    active.append((term.add, term.stride, weight * term.stride))
            if done % _LISTS_PER_AGITATION == _LISTS_PER_AGITATION - 1:
                dynamics.agitate(temperature, _AGITATION, random)
            heating = 0.0
            for step in range(_STEPS_PER_LIST):
                for add, stride, weight in active:
                    if not step % stride:
                        add(xyz, gradient, weight)
                heating += math.log(dynamics.step(gradient, time_step, temperature) + 1e-12)
            # Steady heating means that the steps are too long for the stiffest forces.
            unstable = heating > _TOLERATED_HEATING * _STEPS_PER_LIST
            caution = max(0.9 * caution, _SHORTEST_STRIDE) if unstable else min(1.04 * caution, 1.0)


def _between(start: float, end: float, share: float) -> float:
    """Geometric interpolation; quadratic from or to zero."""
    if start and end:
        return start * (end / start) ** share
    return start * (1 - share) ** 2 + end * share**2
