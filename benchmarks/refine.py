"""NMR refinement: python benchmarks/refine.py [gb1] [scaling] [crystals] [held-out] [sparse]

`gb1` needs CNS_PEER, the folder of the CNS protocol (its `run`, `noe.tbl`, `noe25.tbl` and `dih.tbl`), and
what that script needs. `crystals` needs the judges of judges.py. RMSDs are over the CA atoms of the residues
that are ordered in the first chain of the given models. `--models` is per case; `gb1` always calculates 10.
"""

import argparse
import csv
import json
import math
import os
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import KB, data_folder, report, timed
from judges import clashscore, favoured_share, ramalyze
from simulated_nmr import simulated_noes

from kb.formats.coordinates import read_models, read_structure
from kb.formats.restraints.matching import NOE
from kb.parallel import parallel_map
from kb.refine.annealer import Stage
from kb.refine.force_field import WEIGHTS, Statistics
from kb.refine.ligands import find_ligands
from kb.refine.protocol import Protocol
from kb.refine.system import COVALENT, System
from kb.refine.validation_ensemble import ordered_residues
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, sequence_of
from kb.structure.mapping import chain_residues, map_sequence
from kb.structure.restraints import DistanceRestraints
from kb.structure.superposition import rmsd
from kb.structure.topology import build_topology
from kb.tasks.refine import refine_nmr
from kb.tasks.refine_guides import folding_guides
from kb.tasks.refine_input import read_input
from kb.tasks.refine_statistics import refinement_statistics

KNOWLEDGE = KnowledgeBase("bundled", None)
MODES = {"with statistics": KNOWLEDGE, "without": None}


class Case:
    """An entry of the `nmr` set that has a crystal structure."""

    def __init__(self, row):
        self.name = row["case"]
        files = [data_folder("nmr") / self.name / name for name in row["files"].split(";")]
        self.start, self.given = files[0], read_models(files[0])
        self.restraints = [file for file in files if file.suffix == ".nef"] or [
            file for file in files if file.suffix in (".mr", ".tbl", ".upl", ".lol", ".aco")
        ]
        first, crystal = self.given[0], read_structure(files[-1])
        residues = next(iter(chain_residues(first).values()))
        core, _ = ordered_residues(np.array([model.positions(CA)[residues] for model in self.given]))
        self.ordered = np.isin(np.arange(len(first.number)), residues[core])
        partners = map_sequence(sequence_of(first.types[residues]), crystal, chain=row["xray_chain"])
        self.compared = residues[core & (partners >= 0)]
        self.target = crystal.positions(CA)[partners[core & (partners >= 0)]]

    def rmsds(self, models):
        return rmsd(np.array([model.positions(CA)[self.compared] for model in models]), self.target)


def cases():
    with (data_folder("nmr") / "index.tsv").open() as file:
        return [Case(row) for row in csv.DictReader(file, delimiter="\t") if row["xray"]]


def _model(protocol, starts, number):
    random = np.random.default_rng((0, number))
    return protocol.refine(starts[number % len(starts)], random) if starts else protocol.fold(random)


def calculate(given, knowledge, distances, dihedrals, options):
    """What `refine_nmr` does, with only some of the restraints. Best first."""
    topology = given.topology
    statistics = refinement_statistics(knowledge, topology) if knowledge else Statistics()
    ligands = find_ligands(topology, given.xyz, distances, hold=bool(given.starts))
    guides = folding_guides(knowledge, topology) if knowledge else None
    protocol = Protocol(topology, statistics, distances, dihedrals, ligands=ligands, guides=guides)
    work = parallel_map(partial(_model, protocol, given.starts), range(options.models), jobs=options.jobs)
    models = sorted(work, key=lambda model: model.energy)
    return [topology.structure.moved_to(model.xyz) for model in models]


def some_noes(restraints, share):
    """A mask of a random share of the NOEs."""
    noes = np.flatnonzero(restraints.kinds == NOE)
    chosen = np.random.default_rng(0).choice(noes, round(share * len(noes)), replace=False)
    return np.isin(np.arange(len(restraints.kinds)), chosen)


def table(header, rows):
    """Print the rows, each a case's name and its figures, and return the mean of each column."""
    print("case  " + "  ".join(header))
    figures = []
    for name, *values in rows:
        print(
            f"{name}  " + "  ".join(f"{v:{len(h)}.3f}" for h, v in zip(header, values, strict=True)),
            flush=True,
        )
        figures.append(values)
    return np.mean(figures, axis=0)


def gb1(options):
    peer, folder = Path(os.environ["CNS_PEER"]), data_folder("nmr") / "2gb1"
    crystal = read_structure(folder / "xray_1pgb.pdb").positions(CA)[:56]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "models.pdb"

        def run(files, *flags):
            command = [*KB, "--db", "bundled", "refine", folder / "protG.seq", "-o", output, "--json"]
            command += [part for name in files for part in ("-r", peer / name)]
            command += ["--models", "10", *flags, *(["--jobs", str(options.jobs)] if options.jobs else [])]
            with timed() as clock:
                done = subprocess.run(command, check=True, capture_output=True)
            best = rmsd(np.array([model.positions(CA) for model in read_models(output)[:5]]), crystal).mean()
            return clock.cpu / 10, best, json.loads(done.stdout)

        run(
            ["noe.tbl"], "--effort", "0.01", "--models", "1"
        )  # compiles the kernels, once for an installation
        with timed() as cns:
            for seed in range(1, 4):
                subprocess.run([peer / "run", "full", str(seed), scratch], check=True, capture_output=True)
        report("GB1, CNS: CPU s a model", cns.cpu / 3)
        for mode, flags in {"with statistics": (), "without": ("--no-statistics",)}.items():
            cpu, best, result = run(["noe.tbl", "dih.tbl"], *flags)
            clean = sum(not model["distance_violations"] for model in result["per_model"])
            report(f"GB1 {mode}: CPU s a model, whole command", cpu)
            report(f"GB1 {mode}: share of CNS's time", cpu / (cns.cpu / 3), "at most 0.333")
            report(f"GB1 {mode}: models of 10 without a violation over 0.5 A", clean, "at least 8")
            report(f"GB1 {mode}: RMSD of the best 5", best, "under 0.81")
            best = run(["noe25.tbl"], *flags)[1]
            report(f"GB1 {mode}, the peer's quarter of the NOEs: best 5", best, "at most 1.3 with statistics")


def scaling(_):
    """Chains of ubiquitin on a lattice, under simulated NOEs, with all terms on."""
    given = read_structure(data_folder("nmr") / "2mjb" / "2MJB.pdb")
    unit = build_topology(given.take_atoms(given.element != "H")).structure  # with a sequence's protons
    noes = simulated_noes(unit, np.random.default_rng(0))
    weights = {name: weight for name, weight in WEIGHTS.items() if name not in COVALENT}
    stage = Stage(240, 1.0, 0.25, weights)
    for shape in ((1, 1, 1), (2, 2, 1), (2, 2, 2), (4, 2, 2)):
        copies = math.prod(shape)
        topology = build_topology(
            Structure.from_sequences({f"C{n}": sequence_of(unit.types) for n in range(copies)})
        )
        xyz = np.vstack([unit.xyz + 36.0 * np.array(cell) for cell in np.ndindex(shape)])
        pairs = np.vstack([noes.pairs + n * len(unit.xyz) for n in range(copies)])
        starts = np.append(0, np.cumsum(np.tile(np.diff(noes.starts), copies)))
        distances = DistanceRestraints(
            pairs, starts, np.tile(noes.lower, copies), np.tile(noes.upper, copies)
        )
        system = System(topology, refinement_statistics(KNOWLEDGE, topology), distances)
        system.anneal(xyz, [stage, replace(stage, steps=12)], np.random.default_rng(0))
        with timed() as clock:
            system.anneal(xyz, [stage, stage], np.random.default_rng(0))
        residues = len(topology.structure.number)
        report(
            f"{residues:,} residues: CPU us a step and residue",
            1e6 * clock.cpu / stage.steps / residues,
            "level",
        )


def crystals(options):
    def rows():
        for case in cases():
            given = [build_topology(model).structure for model in case.given[: options.models]]
            runs = [
                refine_nmr(case.start, case.restraints, k, models=options.models, jobs=options.jobs)
                for k in MODES.values()
            ]
            ensembles = [case.given, *(run.models for run in runs)]
            verdicts = ramalyze([*given, *runs[0].models])
            favoured = [100 * favoured_share(verdict, case.ordered) for verdict in verdicts]
            yield (
                case.name,
                *(case.rmsds(models).mean() for models in ensembles),
                np.mean(favoured[: len(given)]),
                np.mean(favoured[len(given) :]),
                *(np.mean([clashscore(model) for model in models[:3]]) for models in (given, runs[0].models)),
                np.mean([model.distance_violations for model in runs[0].validation.per_model]),
            )

    header = ["RMSD given", "statistics", "without", "favoured given", "refined", "clashes given", "refined"]
    given, ours, plain, _, favoured, clashes_given, clashes, _ = table([*header, "over 0.5 A"], rows())
    report("Given models: RMSD to the crystal", given)
    report("Refined with statistics", ours, "under 1.46")
    report("Gain over --no-statistics", plain - ours, "at least 0.15")
    report("Ordered residues favoured (%)", favoured, "at least 95")
    report("Clashscore", clashes, f"at most {clashes_given:.1f}")


def held_out(options):
    """From extended chains, since the given models have seen the NOEs that are left out."""

    def rows():
        for case in cases():
            given = read_input(case.start, case.restraints, extended=True)
            distances, dihedrals = given.restraints.distances, given.restraints.dihedrals
            free = some_noes(given.restraints, 0.1)
            runs = [calculate(given, k, distances.take(~free), dihedrals, options) for k in MODES.values()]
            misses = [distances.take(free).violations(np.array([m.xyz for m in models])) for models in runs]
            yield case.name, *(np.sqrt((miss**2).mean()) for miss in misses)

    ours, plain = table(["RMS violation, statistics", "without"], rows())
    report("A tenth of the NOEs, left out: RMS violation (A)", ours, f"at most {plain:.3f}")


def sparse(options):
    """Hydrogen-bond restraints are left out too; disulfides stay."""

    def rows():
        for case in cases():
            given = read_input(case.start, case.restraints, extended=True)
            distances = given.restraints.distances.take(some_noes(given.restraints, 0.25))
            no_dihedrals = given.restraints.dihedrals.take(np.empty(0, int))
            runs = [case.rmsds(calculate(given, k, distances, no_dihedrals, options)) for k in MODES.values()]
            yield (
                case.name,
                *(run.mean() for run in runs),
                *(run[: math.ceil(len(run) / 2)].mean() for run in runs),
            )

    ours, plain, ours_best, plain_best = table(
        ["all, statistics", "without", "better half, statistics", "without"], rows()
    )
    report(
        f"A quarter of the NOEs, all: {ours:.2f} and {plain:.2f} A; gain (%)",
        100 - 100 * ours / plain,
        "30",
    )
    gain = 100 - 100 * ours_best / plain_best
    report(
        f"A quarter of the NOEs, better half: {ours_best:.2f} and {plain_best:.2f} A; gain (%)", gain, "30"
    )


PARTS = {"gb1": gb1, "scaling": scaling, "crystals": crystals, "held-out": held_out, "sparse": sparse}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--models", type=int, default=10)
    parser.add_argument("--jobs", "-j", type=int)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
