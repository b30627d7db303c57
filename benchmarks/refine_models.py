"""Accuracy and speed of `kb refine` without restraints: python benchmarks/refine_models.py [PART...]

The parts are models, openmm, crystals and paper. GDT-HA is TMscore's, clashes are Probe's and the
Ramachandran classes are cctbx's; see judges.py.
"""

import csv
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import data_folder, report, timed
from judges import favoured_share, probe_clashes, ramalyze, tmscore
from openmm_peer import minimise_with_openmm

from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.chemistry import OTHER
from kb.structure.similarity import compare, matching_residues
from kb.structure.topology import complete_structure
from kb.tasks.refine_model import refine_model

CRYSTAL_STEP, PAPER_RESIDUES = 10, 75
GUESSED = re.compile(r"(SER +HG|THR +HG1|TYR +HH|CYS +HG|HIS +HD1|HIS +HE2)\b")
"""Hydrogens whose places the heavy atoms leave open."""


def rows_of(name):
    with (data_folder(name) / "index.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def cases(most_residues=np.inf):
    rows = [row for row in rows_of("models") if float(row["start_ca_rmsd"]) < 5]
    return [data_folder("models") / row["case"] for row in rows if int(row["n_res_start"]) <= most_residues]


def relabelled(structure):
    """As one chain, numbered from 1."""
    size = len(structure.number)
    return replace(
        structure, chain=np.full(size, "A"), number=np.arange(size) + 1, insertion=np.full(size, "")
    )


def gdt_ha(model, native):
    """In points. TMscore pairs residues by number, so the matching ones are numbered alike."""
    pairs = matching_residues(model, native)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("model.pdb", "native.pdb")]
        for path, structure, residues in zip(paths, (model, native), pairs.T, strict=True):
            part = structure.take_residues(residues)
            write_models(path, [replace(relabelled(part), residue_name=np.full(len(pairs), "ALA"))])
        return 100 * tmscore(*paths)[2]


def clashes(model):
    """Within the protein. Every model gets its hydrogens anew, so that only its heavy atoms are judged."""
    protein = model.take_residues(model.types != OTHER)
    found = probe_clashes(complete_structure(protein.take_atoms(protein.element != "H")))
    return sum(not any(map(GUESSED.search, pair)) for pair in found)


def judge(name, folders, refine, targets=("",) * 5):
    """`refine` takes a start's path, and returns the model and its CPU seconds."""
    rows, starts, results = [], [], []
    for case in folders:
        start, native = read_structure(case / "start.pdb"), read_structure(case / "native.pdb")
        model, seconds = refine(case / "start.pdb")
        before, local = gdt_ha(start, native), compare(model, native).lddt - compare(start, native).lddt
        rows.append((gdt_ha(model, native) - before, 100 * local, clashes(start), clashes(model), seconds))
        starts.append(relabelled(start))
        results.append(relabelled(model))
        print(f"{case.name:<26} {before:5.1f}", *(f"{value:7.2f}" for value in rows[-1]), file=sys.stderr)
    gain, local, clashes_before, clashes_after, seconds = np.array(rows).T
    favoured = 100 * np.reshape([favoured_share(found) for found in ramalyze(starts + results)], (2, -1))
    report(f"{name}: mean gain in GDT-HA, {len(rows)} models", gain.mean(), targets[0])
    report(f"{name}: improved, %", 100 * np.mean(gain > 0), targets[1])
    report(f"{name}: the worst change", gain.min(), targets[2])
    report(f"{name}: mean gain in lDDT", local.mean())
    report(f"{name}: clashes, of {clashes_before.sum():.0f} at the start", clashes_after.sum(), targets[3])
    report(
        f"{name}: models with at most half their clashes", int((2 * clashes_after <= clashes_before).sum())
    )
    report(f"{name}: favoured, %, from {favoured[0].mean():.1f}", favoured[1].mean(), targets[4])
    report(f"{name}: CPU seconds", seconds.sum())


def with_kb(knowledge, **options):
    def refine(path):
        with timed() as clock:
            result = refine_model(path, knowledge, jobs=1, **options)
        return result.models[0], clock.cpu

    return refine


def models(knowledge):
    targets = ("at least 1", "at least 70", "at least -2", "at most half", "at least 96")
    judge("kb refine", cases(), with_kb(knowledge), targets)


def openmm(knowledge):
    judge("OpenMM", cases(), lambda path: minimise_with_openmm(read_structure(path)))


def paper(knowledge):
    judge("kb refine --protocol paper", cases(PAPER_RESIDUES), with_kb(knowledge, protocol="paper"))


def crystals(knowledge):
    paths = [data_folder("chains-test") / row["file"] for row in rows_of("chains-test")[::CRYSTAL_STEP]]
    changes = [refine_model(path, knowledge, reference=path, jobs=1).changes[0] for path in paths]
    moved = [change.moved for change in changes]
    report(f"{len(paths)} crystal structures: mean CA RMSD moved", np.mean(moved), "under 0.4")
    report("crystal structures: the largest", max(moved))
    report("crystal structures: mean lDDT", np.mean([change.after.reference.lddt for change in changes]))
    report("crystal structures: B-factors taken for pLDDT", sum(change.plddt for change in changes))


if __name__ == "__main__":
    with KnowledgeBase() as statistics:
        for part in (models, openmm, crystals, paper):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(statistics)
