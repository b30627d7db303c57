"""Fit kb/data/model_force_field.npz: python benchmarks/fit_model_force_field.py OUT EXCLUDED_IDS [CACHE]

Each model of a training chain is simulated twice from the same state: tethered to its start, as in a
refinement, and also nudged towards its crystal structure. What is more common in the nudged run is made more
favourable, which raises the likelihood of the crystal structure. It needs TMalign, and about 8 CPU minutes.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from fit_packing import FIRST_FREE_BIN, pair_counts
from scipy.ndimage import gaussian_filter1d
from simulated_models import (
    cached,
    comparative_models,
    split_targets,
    tallies_without,
    targets_with_relatives,
)

from kb.refine.annealer import Stage, anneal
from kb.refine.model_force_field import FITTED_TERMS, Fit, ModelForceField
from kb.refine.packing import fitted_packing, packing_term
from kb.refine.system import LINK_WEIGHTS
from kb.refine.wells import Tether
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.chemistry import CA, CB
from kb.structure.superposition import best_fit
from kb.structure.topology import build_topology

UPDATES, BATCH = 130, 4
FIRST_WEIGHTS = np.array([0.5, 2.0, 0.02, 0.08, 0.2])
WEIGHT_RATE, TABLE_RATE, MOMENTUM, DECAY, SLOWING = 0.06, 0.004, 0.7, 0.5, 0.0029
TETHER, NUDGE, REACH = 0.25, 0.2, 2.0
TEMPERATURE, PACE = 0.8, 0.18
SNAPSHOTS = 8
CRYSTAL_SHARE = 0.2
"""Of the runs start from the crystal structure, which should stay as it is."""


@dataclass
class Example:
    """A model, and the state that its simulation has reached."""

    model: object
    native: object
    xyz: np.ndarray | None = None


def nudge(structure, native):
    """Pulls the backbone and the gamma atoms to the crystal's, except where they are out of reach."""
    places = native.positions(slice(CB + 2))
    own, ca = structure.positions(slice(CB + 2)), np.isfinite(places[:, CA, 0])
    close = ca
    for _ in range(4):
        rotation, shift = best_fit(places[close, CA], own[close, CA])
        places = places @ rotation + shift
        error = np.linalg.norm(places - own, axis=-1)
        close = error[:, CA] <= np.quantile(error[ca, CA], 0.7)
    both = np.isfinite(error)
    stiffness = 1 / (1 + (error[both] / REACH) ** 4)
    return Tether(structure.slots[:, : CB + 2][both], places[both], stiffness=stiffness, switch=0.7)


def mean_derivatives(system, terms, xyz, weights, random):
    """Those of the energy by the weights and by the packing tables, over a run; and its last state."""
    dynamics, stage = system.dynamics(xyz), Stage(96, TEMPERATURE, PACE, weights)
    anneal(dynamics, terms, [stage, stage], random)
    energies, counts = 0, 0
    for _ in range(SNAPSHOTS):
        anneal(dynamics, terms, [stage, replace(stage, steps=24)], random)
        energies += np.array([terms[name].add(dynamics.xyz, xyz * 0, 0.0) for name in FITTED_TERMS])
        counts += pair_counts(terms["packing"], dynamics.xyz)
    return energies / SNAPSHOTS, counts / SNAPSHOTS, dynamics.xyz


def slopes(example, field, fit, random):
    topology = build_topology(example.model)
    system, structure = field.system(topology), topology.structure
    terms = system.terms | {
        "packing": packing_term(topology, fit.packing),
        "tether": Tether(structure.slots[:, CA], structure.positions(CA)),
        "nudge": nudge(structure, example.native),
    }
    weights = fit.all_weights | LINK_WEIGHTS | {"tether": TETHER}
    if example.xyz is None:
        soft = Stage(0, 1.5, PACE, weights | {"repulsion": 0.5, "packing": 0.5, "tether": 1.0})
        schedule = [soft, Stage(240, TEMPERATURE, PACE, weights)]
        example.xyz = system.anneal(system.regularised(structure.xyz), schedule, random, terms)
    seed = random.integers(1 << 31)  # the same kicks in both runs cancel some of the noise
    nudged, free = (
        mean_derivatives(system, terms, example.xyz, weights | {"nudge": pull}, np.random.default_rng(seed))
        for pull in (NUDGE, 0.0)
    )
    example.xyz = free[2]
    return nudged[0] - free[0], nudged[1] - free[1]


class Descent:
    """Steps with momentum, scaled by each parameter's noise."""

    def __init__(self, rate, floor):
        self.rate, self.floor, self.velocity, self.noise, self.done = rate, floor, 0.0, 0.0, 0

    def step(self, slope):
        self.done += 1
        self.noise += (slope**2 - self.noise) / min(self.done, 20)
        self.velocity = MOMENTUM * self.velocity + (1 - MOMENTUM) * slope
        return -self.rate * (1 - SLOWING * self.done) * self.velocity / (np.sqrt(self.noise) + self.floor)


def descend(pairs, tally, fit, random):
    """Yields the fit after each update. `pairs` holds crystal structures and their models."""
    field = ModelForceField.from_tallies(tally, fit)
    models, crystals = ([Example(pair[side], pair[0]) for pair in pairs] for side in (1, 0))
    weights, tables = Descent(WEIGHT_RATE, 1e-9), Descent(TABLE_RATE, 0.1)
    for _ in range(UPDATES):
        batch = [
            (crystals if random.random() < CRYSTAL_SHARE else models)[index]
            for index in random.choice(len(pairs), BATCH, replace=False)
        ]
        found = [slopes(example, field, fit, random) for example in batch]
        by_weight, by_entry = (np.mean(part, axis=0) for part in zip(*found, strict=True))
        change = tables.step(by_entry + DECAY * fit.packing)
        packing = fit.packing + (change + gaussian_filter1d(change, 1.5)) / 2
        packing[..., :FIRST_FREE_BIN], packing[..., -2:] = packing[..., FIRST_FREE_BIN, None], 0.0
        fit = Fit(fit.weights * np.exp(weights.step(by_weight)), packing)
        yield fit


def averaged(fits):
    return Fit(*(np.mean([getattr(fit, name) for fit in fits], axis=0) for name in ("weights", "packing")))


def training_set(knowledge, excluded_file, cache):
    """Crystal structures with their models, and tallies that have seen neither these nor the tuning cases."""
    relatives = cached(cache, "relatives", lambda: targets_with_relatives(excluded_file))
    cases, _ = split_targets(relatives)
    files = [file for file in sorted(relatives) if relatives[file][0].tm_score > 0.7 and file not in cases]
    tally = tallies_without(knowledge, relatives, cases + files)
    return cached(cache, "training_models", lambda: comparative_models(relatives, files, tally)), tally


def main(output, excluded_file, cache=None):
    knowledge = KnowledgeBase("bundled")
    pairs, tally = training_set(knowledge, excluded_file, cache)
    fits = list(descend(pairs, tally, Fit(FIRST_WEIGHTS, 0.7 * fitted_packing()), np.random.default_rng(0)))
    fit = averaged(fits[UPDATES // 2 :])
    print(fit.all_weights)
    checksum = knowledge.status().checksum
    np.savez_compressed(
        output, weights=fit.weights, packing=fit.packing.astype(np.float32), checksum=checksum
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
