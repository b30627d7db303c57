"""Fits kb/data/fold_calibration.npz on the `train` families: `fold_fit.py [maps] [confidence]`.

The shipped contact model has seen these families, so each is predicted by the one of its five networks that
has not. That is a little worse than what the five give together for a new family, so the fit errs low.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from importlib.resources import files

import numpy as np
from common import data_folder, report
from contacts import alignment_of, families
from sklearn.linear_model import LogisticRegression

from kb.contacts.contact_map import MIN_LISTED_SEPARATION, ContactMap, separations
from kb.contacts.couplings import dca_scores
from kb.contacts.features import alignment_features
from kb.contacts.model import DISTANCES, symmetric_logits
from kb.contacts.training import labels
from kb.folds.confidence import RIGHT_FOLD, Calibration, Verdict, signs
from kb.folds.distogram import LIMITS
from kb.folds.evidence import map_features
from kb.folds.search import search_folds
from kb.formats.alignments import read_alignment
from kb.formats.contact_models import read_contact_model
from kb.statistics.alignments import sequence_weights
from kb.store.knowledge_base import KnowledgeBase
from kb.tasks.contacts_maps import structure_distances
from kb.tasks.fold import prepare
from kb.tasks.fold_inputs import FoldInputs, packing_contacts, read_family
from kb.tasks.fold_ranking import reference_of

OUTPUT = files("kb") / "data" / "fold_calibration.npz"
LENGTHS = 55, 190
RIDGE = 0.01


def structure_of(name):
    return data_folder("families") / name / "structure.pdb"


def held_out():
    """By family: its group, its distances, their held-out prediction, and its plain couplings."""
    model, found, losses = read_contact_model(), {}, defaultdict(float)
    for row in families("train"):
        alignment = read_alignment(alignment_of(row["id"]))
        weights = sequence_weights(alignment.residues)
        features = alignment_features(alignment.residues, weights, model.priors)
        blank = ContactMap(alignment.sequence, np.empty((0, 0)))
        distances = structure_distances(blank, structure_of(row["id"]))[1]
        within, known = labels(distances)
        logits = np.array([symmetric_logits(member, features) for member in model.members])
        loss = (np.logaddexp(0, logits) - within * logits)[:, known].mean(axis=(1, 2))
        losses[row["group"]] += loss / loss.mean()
        found[row["id"]] = row["group"], distances, logits, dca_scores(alignment.residues, weights)
    # The network that did not see a group does worst on it. Training dealt the groups out evenly.
    left_out = {group: loss.argmax() for group, loss in losses.items()}
    report("Groups left out of each network", str(np.bincount(list(left_out.values()))))
    for name, (group, distances, logits, couplings) in found.items():
        logit = (logits[left_out[group]] * model.calibration[0] + model.calibration[1])[
            ..., np.argsort(DISTANCES)
        ]
        found[name] = group, distances, np.maximum.accumulate(1 / (1 + np.exp(-logit)), axis=-1), couplings
    return found


def fit_maps(predictions, random):
    """Half of the maps are cut to their best L to 3 L pairs, as users' lists often are."""
    weights = []
    for by_rank in (False, True):
        x, y = [], []
        for n, (_, distances, within, couplings) in enumerate(predictions.values()):
            listed = np.triu(separations(len(within)) >= MIN_LISTED_SEPARATION)
            scores = couplings if by_rank else within[..., 1]
            least = np.sort(scores[listed])[-int(random.uniform(1, 3) * len(scores))] if n % 2 else -np.inf
            used = listed & np.isfinite(distances)
            x.append(map_features(np.where(scores >= least, scores, np.nan), by_rank=by_rank)[used])
            y.append(distances[used])
        x, y = np.concatenate(x), np.concatenate(y)
        regression = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
        weights.append(np.transpose([regression.fit(x, y < limit).coef_[0] for limit in LIMITS]))
    return {"map_weights": np.array(weights)}


def fold_families(predictions, random, jobs):
    """The signs and the TM-score of the best backbone, for one family of each group."""
    knowledge, outcomes = KnowledgeBase("bundled"), {}
    for name, (group, _, within, _) in reversed(predictions.items()):
        if group not in outcomes and LENGTHS[0] <= len(within) <= LENGTHS[1]:
            family = read_family(alignment_of(name), knowledge, FoldInputs(use_contacts=False))
            contacts = packing_contacts(within, knowledge, rebalance=True)
            evidence = replace(family.evidence, within=within.astype(float), contacts=contacts)
            _, folder, judge = prepare(evidence, knowledge)
            search = search_folds(evidence, folder, judge, random, jobs=jobs)
            tm_score = reference_of(structure_of(name), family).compare(search.backbones[0].ca).tm_score
            outcomes[group] = np.append(signs(search, judge), tm_score)
            print(name, *outcomes[group].round(3), flush=True)
    return np.array(list(outcomes.values()))


def fit_confidence(outcomes):
    x, y = outcomes[:, :-1], outcomes[:, -1]
    solver = np.linalg.solve(x.T @ x + RIDGE * len(x) * np.diag(x.var(axis=0)), x.T)
    weights = solver @ y
    errors = (y - x @ weights) / (1 - (x @ solver).diagonal())  # each family left out in turn
    calibration = Calibration(np.empty(0), weights, float(np.sqrt(np.mean(errors**2))))
    verdicts = np.array([Verdict.of(calibration.confidence(expected)) for expected in y - errors])
    report("Training families", len(y))
    report("Mean TM-score of the best backbone", float(y.mean()))
    report("RMS error of the expected TM-score, left out", calibration.tm_error)
    for verdict in Verdict:
        own = y[verdicts == verdict]
        report(f"Called {verdict}, left out: at least 0.5", f"{(own >= RIGHT_FOLD).sum()} of {len(own)}")
    return {"tm_weights": weights, "tm_error": calibration.tm_error}


def save(arrays):
    np.savez(OUTPUT, **(dict(np.load(OUTPUT)) if OUTPUT.exists() else {}) | arrays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["maps", "confidence"])
    parser.add_argument("--jobs", type=int)
    options, predictions = parser.parse_args(), held_out()
    if "maps" in options.parts:
        save(fit_maps(predictions, np.random.default_rng(0)))
    if "confidence" in options.parts:
        save(fit_confidence(fold_families(predictions, np.random.default_rng(0), options.jobs)))


if __name__ == "__main__":
    main()
