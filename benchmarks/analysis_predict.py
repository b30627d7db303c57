"""Accuracy from sequence on superfamilies that were not trained on.

Usage: WEIGHTS, the file that `kb predict --train ... --index chains/index.tsv --validated WEIGHTS` wrote.
"""

import sys

import numpy as np
from analysis_common import index_rows, whole_command
from common import data_folder, report, timed
from scipy.spatial.distance import pdist, squareform
from sklearn.ensemble import HistGradientBoostingRegressor

from kb.analysis.sequence_fitting import is_held_out, measure_accuracy
from kb.analysis.sequence_training import Example
from kb.analysis.shape import correlation
from kb.formats.alignments import read_alignment
from kb.formats.coordinates import read_structure
from kb.structure.chain import protein_chains
from kb.structure.mapping import align_sequences
from kb.tasks.predict import load_predictor, predict_sequence

validated, bundled = load_predictor(sys.argv[1]), load_predictor()
known = {row["cath"] for row in index_rows("chains")}


def chain_in(path, name):
    chains = protein_chains(read_structure(path))
    return chains.get(name) or max(chains.values(), key=len, default=None)


def chains_of(name, rows):
    chains = (chain_in(data_folder(name) / row["file"], row["chain"]) for row in rows)
    return [(chain, example) for chain in chains if chain and (example := Example.of(chain))]


def report_accuracy(label, predictor, chains):
    found = measure_accuracy(predictor.model, [example for _, example in chains])
    report(f"{label}: chains", found.chains)
    for name, target in {"b_factor": 0.55, "r2": 0.55, "pc1": "", "states": 0.68}.items():
        report(f"  {name}", getattr(found, name), target)
    report("  distance error, A", found.distance_error, f"under {found.baseline_error:.3f}")


def blind_features(length):
    separation = pdist(np.arange(length)[:, None])
    return np.column_stack([separation, np.full(len(separation), length), separation / length])


unseen = chains_of(
    "chains", [row for row in index_rows("chains") if row["cath"] and is_held_out(row["cath"])]
)
labelled = [row for row in index_rows("chains-test") if row["cath"]]
unseen += chains_of(
    "chains-test", [row for row in labelled if row["cath"] not in known or is_held_out(row["cath"])]
)
report_accuracy("unseen superfamilies", validated, unseen)
report_accuracy("those without a break", validated, [pair for pair in unseen if pair[0].linked[:-1].all()])
report_accuracy(
    "bundled weights, all of chains-test", bundled, chains_of("chains-test", index_rows("chains-test"))
)

# A second baseline, which shares no code with the model's own.
rng, inputs, outputs = np.random.default_rng(0), [], []
seen = [row for row in index_rows("chains") if row["cath"] and not is_held_out(row["cath"])]
for _, example in chains_of("chains", seen):
    pairs = rng.integers(len(distances := pdist(example.ca)), size=200)
    inputs.append(blind_features(len(example.ca))[pairs])
    outputs.append(distances[pairs])
trees = HistGradientBoostingRegressor(max_iter=60, random_state=0).fit(
    np.vstack(inputs), np.concatenate(outputs)
)
errors = []
for chain, example in unseen:
    prediction = predict_sequence(chain.sequence, predictor=validated)
    squares = prediction.r2 + prediction.r2[:, None] - 2 * np.outer(prediction.pc1, prediction.pc1)
    guesses = trees.predict(blind_features(len(chain))), np.sqrt(squareform(squares, checks=False).clip(0))
    errors.append([np.sqrt(np.mean((guess - pdist(example.ca)) ** 2)) for guess in guesses])
report("distance error of boosted trees on length and separation", np.mean(errors, axis=0)[0])
report("distance error of the paper's formula on our profiles", np.mean(errors, axis=0)[1])
ramps = [abs(correlation(np.arange(len(chain)), example.profiles[:, 2])) for chain, example in unseen]
report("pc1 of a straight ramp", np.mean(ramps))
report(
    "B against the true structure's weighted contacts",
    -np.mean([correlation(*e.profiles.T[[0, 6]]) for _, e in unseen]),
)

scores = []
for row in (row for row in index_rows("families") if row["split"] == "test"):
    folder = data_folder("families") / row["id"]
    alignment, chain = (
        read_alignment(folder / "alignment.fasta"),
        chain_in(folder / "structure.pdb", row["chain"]),
    )
    if chain and (example := Example.of(chain)):
        own, theirs = align_sequences(alignment.sequence, chain.sequence).T
        for found in (predict_sequence(alignment.sequence, alignment=given) for given in (None, alignment)):
            right = np.mean(found.state_probabilities.argmax(axis=1)[own] == example.states[theirs])
            scores.append(
                [*map(correlation, (found.b_factor[own], found.r2[own]), example.profiles[theirs].T), right]
            )
for label, part in {"one sequence": scores[::2], "alignment": scores[1::2]}.items():
    figures = " ".join(f"{mean:.3f}" for mean in np.nanmean(part, axis=0))
    report(f"bundled weights, {len(part)} test families, {label}: B, r2, states", figures)

with timed() as clock:
    for chain, _ in unseen:
        predict_sequence(chain.sequence)
report("residues per CPU second", round(sum(len(chain) for chain, _ in unseen) / clock.cpu))
report(
    "whole command for one sequence, CPU s", whole_command("predict", "--sequence", unseen[0][0].sequence)[0]
)
