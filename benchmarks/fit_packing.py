"""Fit kb/data/packing.npz by contrastive divergence: python benchmarks/fit_packing.py OUT [EXCLUDED_IDS]

Each training chain is simulated twice from its crystal structure, once held in place and once under a few
simulated NOEs. Pairs of atoms that are more common in the held run are made more favourable, until both
runs show the same packing.
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import data_folder
from simulated_nmr import simulated_noes

from kb.formats.coordinates import read_structure
from kb.refine import packing
from kb.refine.annealer import Stage, anneal
from kb.refine.force_field import DISTANCE_SWITCH, WEIGHTS
from kb.refine.system import COVALENT, System
from kb.refine.wells import DistanceWells, Tether
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.chemistry import CA
from kb.structure.topology import build_topology
from kb.tasks.refine_statistics import refinement_statistics

UPDATES, BATCH = 160, 6
RATE, MOMENTUM, DECAY = 0.006, 0.6, 0.5
FIRST_FREE_BIN = 5
SNAPSHOTS = 4
NOE_SHARES = (0.08, 0.25)
CLASSES = len(packing.CLASSES)


def training_chains(excluded):
    """Compact, unbroken and nearly complete chains of 50 to 125 residues."""
    folder = data_folder("chains")
    with (folder / "index.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        if (
            row["pdb_id"].upper() in excluded
            or row["n_breaks"] != "0"
            or not 50 <= int(row["n_residues"]) <= 125
        ):
            continue
        structure = read_structure(folder / row["file"])
        structure = structure.take_residues(structure.in_peptide)
        ca = structure.positions(CA)
        if np.sqrt(ca.var(axis=0).sum()) < 2.35 * len(ca) ** 0.38:
            topology = build_topology(structure)
            if topology.standard.all() and (topology.built & (topology.structure.element != "H")).sum() <= 8:
                yield topology


def pair_counts(term, xyz):
    """The derivative of the packing energy by each entry of its tables."""
    term.refresh(xyz)
    position = np.linalg.norm(xyz[term.pairs[:, 0]] - xyz[term.pairs[:, 1]], axis=1) / packing.WIDTH
    cell, fraction = position.astype(int), position % 1
    weights = (0.5 * (1 - fraction) ** 2, 0.5 + fraction * (1 - fraction), 0.5 * fraction**2)
    counts = np.zeros(CLASSES**2 * packing.BINS)
    for step, weight in enumerate(weights, start=-1):
        bins = np.clip(cell + step, FIRST_FREE_BIN, packing.BINS - 1)
        counts += np.bincount(term.curves * packing.BINS + bins, weight, len(counts))
    counts = counts.reshape(CLASSES, CLASSES, -1)
    return counts + counts.transpose(1, 0, 2)


def sampled_counts(system, xyz, schedule, random, extra):
    dynamics, terms = system.dynamics(xyz), system.terms | extra
    anneal(dynamics, terms, schedule, random)
    counts = 0
    for _ in range(SNAPSHOTS):
        anneal(dynamics, terms, [schedule[-1], replace(schedule[-1], steps=48)], random)
        counts += pair_counts(system.terms["packing"], dynamics.xyz) / SNAPSHOTS
    return counts, dynamics.xyz


def contrast(system, noes, random):
    """Pair counts in the held run and in the free one, and their last coordinates."""
    given = system.topology.structure.xyz
    heavy = np.flatnonzero(~system.types.hydrogen & ~system.topology.built)
    tether = {"tether": Tether(heavy, given[heavy])}
    start = system.regularised(given)
    usual = {name: weight for name, weight in WEIGHTS.items() if name not in COVALENT}
    usual |= {"link bonds": 20.0, "link angles": 20.0}
    held = Stage(100, 0.9, 0.25, usual | {"tether": 0.7})
    some = noes.take(random.random(len(noes)) < random.uniform(*NOE_SHARES))
    restraints = {"distance restraints": DistanceWells(some, switch=DISTANCE_SWITCH)}
    usual["distance restraints"] /= 2
    loose = Stage(300, 1.4, 0.35, usual | {"repulsion": WEIGHTS["repulsion"] / 2})
    free = [loose, loose, Stage(600, 0.9, 0.28, usual)]
    return sampled_counts(system, start, [held, held], random, tether), sampled_counts(
        system, start, free, random, restraints
    )


def fit(systems, random, tables, observe=None):
    """Stochastic gradient descent with steps scaled by each entry's noise; the last half is averaged."""
    velocity, noise, history = np.zeros_like(tables), np.zeros_like(tables), []
    noes = [simulated_noes(system.topology.structure, random) for system in systems]
    for update in range(UPDATES):
        slope = np.zeros_like(tables)
        for index in random.choice(len(systems), BATCH, replace=False):
            system = systems[index]
            system.terms["packing"] = packing.packing_term(system.topology, tables)
            held, free = contrast(system, noes[index], random)
            slope += (held[0] - free[0]) / BATCH
            if observe:
                observe(system, held[1], free[1], update)
        slope += DECAY * tables
        noise += (slope**2 - noise) / min(update + 1, 20)
        velocity = MOMENTUM * velocity + (1 - MOMENTUM) * slope
        tables = tables - RATE * (1 - 0.7 * update / UPDATES) * velocity / (np.sqrt(noise) + 0.2)
        tables[..., :FIRST_FREE_BIN], tables[..., -2:] = tables[..., FIRST_FREE_BIN, None], 0.0
        history.append(tables)
    return np.mean(history[UPDATES // 2 :], axis=0)


def main(output, excluded_file=None):
    excluded = set(Path(excluded_file).read_text().upper().split()) if excluded_file else set()
    knowledge = KnowledgeBase("bundled", None)
    terms = ("bounds", "potentials", "torsions", "hydrogen-bonds")
    systems = [System(t, refinement_statistics(knowledge, t, terms=terms)) for t in training_chains(excluded)]
    tables = fit(systems, np.random.default_rng(0), np.zeros((CLASSES, CLASSES, packing.BINS)))
    checksum = knowledge.status().checksum
    np.savez_compressed(output, tables=tables.astype(np.float32), chains=len(systems), checksum=checksum)


if __name__ == "__main__":
    main(*sys.argv[1:])
