"""Fold prediction: `python benchmarks/fold.py [families] [shuffled] [table] [speed] [--jobs N]`.

`speed` needs CNS_PEER, the folder of the CNS protocol for GB1, and what that needs.
"""

import argparse
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from common import KB, data_folder, report, timed
from contacts import alignment_of, families

from kb.folds.confidence import RIGHT_FOLD, Verdict
from kb.formats.alignments import Alignment, read_alignment
from kb.store.knowledge_base import KnowledgeBase
from kb.tasks.fold import fold
from kb.tasks.fold_inputs import FoldInputs

PAPER_RMSD = {
    "paper_2trxA": 6.55,
    "paper_3chyA": 5.70,
    "paper_1f4pA": 6.73,
    "paper_5p21A": 8.70,
    "paper_1cozA": None,
}
CONTROLS = {
    "no contacts": FoldInputs(use_contacts=False),
    "raw": FoldInputs(rebalance=False),
    "rebalanced": None,
}


@cache
def folded(name, jobs, inputs=None, models=10):
    reference = data_folder("families") / name / "structure.pdb"
    knowledge = KnowledgeBase("bundled")
    return fold(
        alignment_of(name), knowledge, inputs, force=True, reference=reference, jobs=jobs, models=models
    )


def all_families(options):
    results = {}
    for family in families("test"):
        with timed() as clock:
            results[family["id"]] = result = folded(family["id"], options.jobs)
        top = result.ranking[0]
        figures = f"TM {top.tm_score:.3f}, {top.rmsd:.2f} A, {result.verdict} ({result.confidence:.2f})"
        print(
            f"{family['id']:<20} {family['columns']:>4} residues, {clock.cpu:3.0f} CPU s: {figures}",
            flush=True,
        )
        if family["id"] == list(PAPER_RMSD)[-1]:
            paper_targets(results)

    tops = np.array([result.ranking[0].tm_score for result in results.values()])
    verdicts = np.array([result.verdict for result in results.values()])
    report(f"Mean TM-score of the top model, {len(tops)} families", float(tops.mean()), "at least 0.45")
    report("Share called confident", float((verdicts == Verdict.CONFIDENT).mean()), "at least 1/3")
    for verdict in Verdict:
        own, target = tops[verdicts == verdict], "80%" if verdict is Verdict.CONFIDENT else ""
        report(f"Called {verdict}: at least 0.5", f"{(own >= RIGHT_FOLD).sum()} of {len(own)}", target)
    misses = tops - [result.expected_tm_score or np.nan for result in results.values()]
    report("TM-score less the expected: mean, SD", f"{np.nanmean(misses):.3f}, {np.nanstd(misses):.3f}")
    for stage in ("traces", "independent", "backbones"):
        best = [
            r.reference.compare(c.ca).tm_score for r in results.values() for c in getattr(r.search, stage)[:1]
        ]
        report(
            f"Mean TM-score of the top of the search's {stage}, {len(best)} families", float(np.mean(best))
        )


def paper_targets(results):
    true, exact = [], []
    for name, limit in PAPER_RMSD.items():
        ranking, wanted = results[name].ranking, str(results[name].reference.topology)
        true.append(sum(row.true_fold for row in ranking))
        exact.append(sum(row.topology == wanted for row in ranking))
        report(f"{name}: RMSD of the top model", ranking[0].rmsd, f"under {limit}" if limit else "")
        report(f"{name}: true folds of 10; with the model's own elements", f"{true[-1]}; {exact[-1]}")
    reached = sum(results[name].ranking[0].tm_score >= RIGHT_FOLD for name in PAPER_RMSD)
    report("Paper's families with a TM-score of at least 0.5", reached, "4 of 5")
    report("True folds in the top 10, mean of five", float(np.mean(true)), "at least 7")
    report("True folds in the top 10, mean of the paper's four", float(np.mean(true[:4])), "paper: 7")
    report("The same with each model's own elements, mean of five", float(np.mean(exact)))


def shuffled(options):
    """Shuffling within columns leaves the profile and no couplings; their order, couplings and no chain."""
    knowledge, random = KnowledgeBase("bundled"), np.random.default_rng(0)
    names = [family["id"] for family in families("test")]
    shuffles = {
        "within each column": (names, lambda rows: np.vstack([rows[:1], random.permuted(rows[1:], axis=0)])),
        "in order": (PAPER_RMSD, lambda rows: rows[:, random.permutation(rows.shape[1])]),
    }
    for label, (chosen, shuffle) in shuffles.items():
        alignments = (
            Alignment(name, shuffle(read_alignment(alignment_of(name)).residues)) for name in chosen
        )
        refused = sum(not fold(each, knowledge, models=1, jobs=options.jobs).models for each in alignments)
        report(f"Columns shuffled {label}: no fold", f"{refused} of {len(chosen)}", "all")


def table(options):
    """The paper's Table 1, at its own level of CA models and after the annealing of backbones."""
    print(
        "| Protein | Contacts | CA models | True in top 5, 10 | RMSD | Annealed: true in top 5, 10 | RMSD |"
    )
    for name in PAPER_RMSD:
        for label, inputs in CONTROLS.items():
            result = folded(name, options.jobs, inputs, 1) if inputs else folded(name, options.jobs)
            cells = [name.removeprefix("paper_"), label, len(result.search.traces)]
            for models in (result.search.traces, result.search.backbones):
                true = [result.reference.is_true_fold(model.ca) for model in models[:10]]
                cells += [
                    f"{sum(true[:5])}, {sum(true)}",
                    f"{result.reference.compare(models[0].ca).rmsd:.1f}",
                ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def speed(options):
    with tempfile.TemporaryDirectory() as scratch:
        command = [*KB, "--db", "bundled", "fold", alignment_of("paper_5p21A"), "-o", scratch, "--jobs", "2"]
        subprocess.run(
            [*command, "--effort", "0.01", "--models", "1"], check=True, capture_output=True
        )  # compiles
        with timed() as ours:
            subprocess.run(command, check=True, capture_output=True)
        with timed() as cns:
            for seed in "12":
                subprocess.run(
                    [Path(os.environ["CNS_PEER"], "run"), "full", seed, scratch],
                    check=True,
                    capture_output=True,
                )
    report("5p21, 161 residues, two jobs: seconds", ours.wall, "at most 300")
    report("5p21: CPU s", ours.cpu)
    report("GB1 in CNS: CPU s a model", cns.cpu / 2)
    report("5p21 in GB1 models of CNS", ours.cpu / (cns.cpu / 2), "at most 85")


if __name__ == "__main__":
    parts = {"families": all_families, "shuffled": shuffled, "table": table, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
