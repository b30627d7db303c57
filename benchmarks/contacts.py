"""Contact prediction: `python benchmarks/contacts.py [precision] [speed] [scale] [information] [laws]`.

Needs `freecontact` for `speed` (link it to OpenBLAS: Debian's reference BLAS makes it ten times slower),
and $PRODY_PYTHON, an interpreter that has ProDy, for `information`.
"""

import csv
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
from common import KB, data_folder, report, timed

from kb.contacts.contact_map import separations
from kb.contacts.couplings import mutual_information
from kb.contacts.evaluation import precision_by_band
from kb.contacts.features import alignment_features
from kb.contacts.rebalancing import rebalance
from kb.formats.alignments import read_alignment
from kb.formats.contact_models import read_contact_model
from kb.statistics.alignments import sequence_weights
from kb.statistics.contact_laws import PAPER_LAWS
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.chemistry import LETTERS
from kb.tasks.contacts import METHODS, ContactOptions, predict_contacts
from kb.tasks.contacts_maps import contact_laws, structure_distances

FREECONTACT = ["freecontact", "-a", "1", "--parprof", "evfold"]
PRODY = """
import sys, time, numpy, prody
rows = numpy.array([list(row) for row in open(sys.argv[1]).read().split()], "S1")
start = time.process_time()
information = prody.buildMutinfoMatrix(rows, ambiguity=False)
print(time.process_time() - start)
numpy.save(sys.argv[2], information)
"""


def families(split=None):
    with (data_folder("families") / "index.tsv").open() as file:
        return [row for row in csv.DictReader(file, delimiter="\t") if split in (None, row["split"])]


def alignment_of(name):
    return data_folder("families") / name / "alignment.fasta"


def write_rows(path, residues):
    letters = np.frombuffer(LETTERS.replace("X", "-").encode(), np.uint8)[residues]
    path.write_bytes(b"".join(row.tobytes() + b"\n" for row in letters))
    return path


def long_range(contacts, distances):
    result = precision_by_band(contacts, distances)["long"]
    return result.top_l, result.top_l5


def precision(scratch):
    knowledge, model = KnowledgeBase("bundled"), read_contact_model()
    cb_laws = contact_laws(knowledge, definition="cb").laws
    results, calibration = defaultdict(list), []
    for family in families("test"):
        path = alignment_of(family["id"])
        results["FreeContact"].append(
            (float(family["freecontact_top_l"]), float(family["freecontact_top_l5"]))
        )
        for method in METHODS:
            raw = predict_contacts(path, knowledge, ContactOptions(method=method, rebalance=False)).map
            if method == "learned":
                _, distances = structure_distances(raw, path.with_name("structure.pdb"))
                known = np.triu(np.isfinite(raw.scores + distances))
                calibration.append((raw.scores[known], distances[known] < 8))
            corrected = rebalance(raw, cb_laws)
            results[method].append(long_range(raw, distances))
            results[f"{method}, rebalanced"].append(long_range(corrected.map, distances))
            results[method, "errors"].append(astuple(corrected.before) + astuple(corrected.after))
        # The bundled potential and laws count a few relatives of these families; the model's own count none.
        residues = read_alignment(path).residues
        strict = model.probabilities(alignment_features(residues, sequence_weights(residues), model.priors))
        results["learned, with its training priors"].append(
            long_range(replace(raw, scores=strict[..., 0]), distances)
        )
        native = replace(raw, scores=np.where(separations(len(raw)) >= 6, -distances, np.nan))
        results["native"].append(astuple(rebalance(native, cb_laws).before))
    targets = {"learned": "0.36, 0.56", "dca": "FreeContact's"}
    for name, values in results.items():
        mean = np.mean(values, axis=0)
        if isinstance(name, tuple):
            change = f"{mean[0]:.3f} > {mean[2]:.3f}, {mean[1]:.3f} > {mean[3]:.3f}"
            report(f"{name[0]}: error against R, S", change, "halved")
        elif name == "native":
            report("the true structures: error against R, S", f"{mean[0]:.2f}, {mean[1]:.3f}")
        else:
            report(
                f"{name}: long-range top L, top L/5", f"{mean[0]:.3f}, {mean[1]:.3f}", targets.get(name, "")
            )
    stated, true = map(np.concatenate, zip(*calibration, strict=True))
    bins = np.digitize(stated, [0.02, 0.1, 0.3, 0.5, 0.7, 0.9])
    for chosen in (bins == k for k in np.unique(bins)):
        report(f"learned: true share where it states {stated[chosen].mean():.3f}", float(true[chosen].mean()))


def speed(scratch):
    names = [family["id"] for family in families()]
    files = [
        write_rows(scratch / f"{name}.aln", read_alignment(alignment_of(name)).residues) for name in names
    ]

    def freecontact(paths):
        with timed() as clock:
            for path in paths:
                with path.open() as given, (scratch / "peer").open("w") as output:
                    subprocess.run(FREECONTACT, stdin=given, stdout=output, check=True)
        return clock.cpu

    for label, paths in ((f"{len(files)} families", files), ("PF00013 alone", [scratch / "PF00013.aln"])):
        peer = freecontact(paths)
        report(f"{label}: FreeContact, CPU s", peer)
        for method, target in (("dca", "0.5"), ("learned", "1")):
            cpu, _ = run_predict(paths, method, scratch)
            report(f"{label}: {method}, CPU s", cpu)
            report(f"{label}: {method} / FreeContact", cpu / peer, target if len(paths) > 1 else "")


def run_predict(paths, method, scratch):
    """CPU seconds and peak gigabytes of the whole command."""
    command = [
        *KB,
        "--db",
        "bundled",
        "contacts",
        "predict",
        *paths,
        "--method",
        method,
        "-j",
        "1",
        "-o",
        scratch,
    ]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def scale(scratch):
    """Alignments pieced together from a real family's rows, with a tenth of the residues changed."""
    rng = np.random.default_rng(0)
    source = read_alignment(alignment_of("PF00072")).residues
    for rows, columns in ((10_000, 150), (100_000, 150), (5_000, 1_000)):
        pieces = [source[rng.integers(len(source), size=rows)] for _ in range(columns // source.shape[1] + 1)]
        residues = np.hstack(pieces)[:, :columns]
        changed = rng.random(residues.shape, np.float32) < 0.1
        residues[changed] = rng.integers(0, 20, changed.sum())
        residues[0] %= 20
        path = write_rows(scratch / "large.aln", residues)
        for method in ("dca", "learned"):
            cpu, memory = run_predict([path], method, scratch)
            report(
                f"{rows:,} x {columns:,}: {method}, CPU s and GB", f"{cpu:.1f}, {memory:.2f}", "under 4 GB"
            )


def information(scratch):
    residues = read_alignment(alignment_of("PF00013")).residues
    rows, weights = len(residues), np.ones(len(residues))

    def entropy(*columns):
        counts, states = list(Counter(zip(*columns, strict=True)).values()), 21 ** len(columns)
        shares = (np.pad(counts, (0, states - len(counts))) + 1 / states) / (rows + 1)
        return -(shares * np.log(shares)).sum() / np.log(21)

    columns = residues.T.tolist()
    single = np.array([entropy(column) for column in columns])
    direct = single[:, None] + single - [[entropy(a, b) for b in columns] for a in columns]
    report(
        "MI: largest difference from brute force",
        np.abs(mutual_information(residues, weights)[0] - direct).max(),
    )
    arguments = write_rows(scratch / "rows", residues), scratch / "prody.npy"
    peer = subprocess.check_output(
        [os.environ["PRODY_PYTHON"], "-c", PRODY, *arguments], stderr=subprocess.DEVNULL
    )
    with timed() as clock:
        nats = mutual_information(residues, weights, pseudocount=0)[0] * np.log(21)
    report("MI: largest difference from ProDy", np.abs(np.triu(nats - np.load(arguments[1]), 1)).max())
    report("MI: CPU s of the call, ours and ProDy's", f"{clock.cpu:.3f}, {float(peer):.3f}")


def laws(scratch):
    fitted = contact_laws(KnowledgeBase("bundled")).laws
    for name, formula in zip("PRS", fitted.formulas(), strict=True):
        report(f"{name}, between pseudo-centroids", formula)
    worst = max(abs(fitted.total(length) / PAPER_LAWS.total(length) - 1) for length in range(100, 201))
    report("P: largest departure from the paper's, 100 to 200 residues", worst, "0.1")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (precision, speed, scale, information, laws)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
