"""Ranking and speed of `kb score`: python benchmarks/score.py

IMP_PYTHON names the interpreter of an environment that has conda-forge's `imp`, for the DOPE peer.
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import KB, data_folder, report, timed

from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.statistics.scoring import Scorer
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.atoms import Structure
from kb.tasks.score import score

DOPE = """
import sys, time
import IMP, IMP.atom, IMP.container

IMP.set_log_level(IMP.SILENT)
IMP.set_check_level(IMP.NONE)
pair_score = IMP.atom.DopePairScore(15.0)
start = time.process_time()
for path in sys.argv[1:]:
    model = IMP.Model()
    protein = IMP.atom.read_pdb(path, model, IMP.atom.NonWaterNonHydrogenPDBSelector())
    IMP.atom.add_dope_score_data(protein)
    atoms = IMP.container.ListSingletonContainer(model, IMP.atom.get_by_type(protein, IMP.atom.ATOM_TYPE))
    pairs = IMP.container.ClosePairContainer(atoms, 15.0, 0.0)
    IMP.container.PairsRestraint(pair_score, pairs).evaluate(False)
print(time.process_time() - start)
"""


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def scores_of(case, knowledge, **options):
    """{file name: score}, over the atoms that the native and all the decoys have."""
    ranking = score([case / "native.pdb", case / "models"], knowledge, common=True, jobs=1, **options)
    assert not ranking.failed, ranking.failed
    return {Path(model.file).name: model.score for model in ranking.models}


def casp12(knowledge):
    folder = data_folder("decoys") / "casp12"
    rows = table(folder / "published.tsv")
    results = {name: [] for name in ("kb score", "kb score --backbone", "goap", "dfire", "rwplus")}
    for target in dict.fromkeys(row["target"] for row in rows):
        own = sorted((row for row in rows if row["target"] == target), key=lambda row: "_" in row["file"])
        files = ["native.pdb", *(row["file"] for row in own[1:])]
        gdt = [float(row["gdt_ts"]) for row in own]
        for name, found in results.items():
            if name.startswith("kb"):
                by_file = scores_of(folder / target, knowledge, backbone=name.endswith("backbone"))
                values = np.array([by_file[file] for file in files])
            else:
                values = np.array([float(row[name]) for row in own])
            found.append((values.argmin() == 0, -np.corrcoef(values[1:], gdt[1:])[0, 1]))
    for name, found in results.items():
        first, correlation = np.array(found).T
        ours = name == "kb score"
        report(f"casp12, {name}: native first, of {len(first)}", int(first.sum()), "at least 13" * ours)
        report(f"casp12, {name}: mean Pearson with GDT-TS", correlation.mean(), "above 0.716" * ours)


def other_sets(knowledge):
    for row in table(data_folder("decoys") / "index.tsv"):
        if row["set"] != "casp12":
            case = data_folder("decoys") / row["set"] / row["case"]
            found = scores_of(case, knowledge)
            rmsd = {Path(line["decoy"]).name: float(line["ca_rmsd"]) for line in table(case / "ca_rmsd.tsv")}
            decoys = [file for file in found if file != "native.pdb"]
            correlation = np.corrcoef([[found[file], rmsd[file]] for file in decoys], rowvar=False)[0, 1]
            name = f"{row['set']}/{row['case']}"
            report(f"{name}: rank of the native, of {len(found)}", list(found).index("native.pdb") + 1)
            report(f"{name}: Pearson with CA RMSD", correlation)
            report(f"{name}: RMSD of the top decoy (median {row['rmsd_median']})", rmsd[decoys[0]])


def speed(knowledge):
    """CPU time for each model of a batch, reading included."""
    ubiquitin = next(path for path in data_folder("named").iterdir() if "1ubq" in path.name.lower())
    large = sorted((data_folder("decoys") / "casp12/T0873D1/models").iterdir())
    for name, files, sample in (("ubiquitin", [ubiquitin] * 1000, 20), ("462 residues", large * 10, 5)):
        with timed() as call:
            score(files, knowledge, jobs=1)
        with timed() as command:
            subprocess.run([*KB, "score", "--jobs", "1", *files], check=True, capture_output=True)
        report(f"{name} x {len(files)}: ms a model, Python call", 1000 * call.cpu / len(files))
        report(f"{name} x {len(files)}: ms a model, whole command", 1000 * command.cpu / len(files))
        if "IMP_PYTHON" in os.environ:
            with tempfile.TemporaryDirectory() as folder:
                plain = [Path(folder) / f"{n}.pdb" for n in range(sample)]
                for path, file in zip(plain, files, strict=False):
                    write_models(path, [read_structure(file)])
                run = subprocess.run(
                    [os.environ["IMP_PYTHON"], "-c", DOPE, *plain], check=True, capture_output=True
                )
            peer = float(run.stdout.split()[-1]) / sample
            report(f"{name}: ms a model, DOPE in IMP without its start-up", 1000 * peer)
            report(f"{name}: times faster, whole command", peer * len(files) / command.cpu, "at least 10")
        else:
            print("Set IMP_PYTHON to time DOPE.", file=sys.stderr)
    with timed() as command:
        subprocess.run([*KB, "score", ubiquitin], check=True, capture_output=True)
    report("one model: CPU seconds of the whole command", command.cpu)


def scaling(knowledge):
    scorer = Scorer.from_tallies(knowledge.tally)
    model = read_structure(data_folder("decoys") / "casp12/T0873D1/native.pdb")
    for copies in (1, 10, 40):
        columns = {name: np.concatenate([column] * copies) for name, column in vars(model).items()}
        shifts = np.repeat(np.arange(copies), len(model.xyz))
        columns["residue"] += shifts * len(model.number)
        columns["xyz"] += 70.0 * np.column_stack([shifts % 4, shifts // 4 % 4, shifts // 16])
        assembly = Structure(**{name: columns[name] for name in Structure.__dataclass_fields__})
        with timed() as clock:
            scorer.profiles(assembly)
        report(
            f"{len(assembly.number)} residues: microseconds a residue", 1e6 * clock.cpu / len(assembly.number)
        )


if __name__ == "__main__":
    with KnowledgeBase() as statistics:
        for part in (casp12, other_sets, speed, scaling):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(statistics)
