"""Fit kb/data/score_weights.npz: python benchmarks/fit_score.py OUT EXCLUDED_IDS [CACHE]

The decoys are made from `chains`; CACHE is a folder that keeps them. It needs TMalign, and seven CPU minutes.
"""

import sys
from pathlib import Path

import numpy as np
from common import report
from scipy.optimize import minimize
from scipy.special import logsumexp
from simulated_models import (
    Modeller,
    cached,
    read_chain,
    split_targets,
    tallies_without,
    targets_with_relatives,
)

from kb.statistics.scoring import BACKBONE_TERMS, TERMS, Scorer
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.similarity import compare_models

DECOYS = 11
NATIVE_SHARE, NATIVE_MARGIN, RIDGE = 0.15, 0.15, 0.05


def decoy_sets(relatives, targets, tally):
    """For each target: its file, the crystal structure, the decoys and their GDT-TS."""
    sets = []
    for seed, file in enumerate(targets):
        native, random = read_chain(file), np.random.default_rng(seed)
        modeller = Modeller(native, tally)
        decoys = [modeller.comparative_model(relatives[file][0], random)]
        decoys += [modeller.decoy(relatives[file], sorted(relatives), random) for _ in range(DECOYS)]
        decoys += modeller.near_natives(np.random.default_rng(seed))
        sets.append(
            (file, native, decoys, np.array([found.gdt_ts for found in compare_models(decoys, native)]))
        )
    return sets


def mean_correlation(scores, gdt):
    scores, gdt = (values - values.mean(axis=1, keepdims=True) for values in (scores, gdt))
    return -np.mean((scores * gdt).sum(axis=1) / np.sqrt((scores**2).sum(axis=1) * (gdt**2).sum(axis=1)))


def fit(terms, gdt):
    """Weights of at least 0 that follow GDT-TS and put the native (column 0 of `terms`) first."""
    spread = terms[:, 1:].std(axis=1).mean(axis=0)

    def loss(shares):
        scores = terms @ (shares / spread)
        odds = -scores / scores[:, 1:].std(axis=1, keepdims=True) / NATIVE_MARGIN
        surprise = np.mean(logsumexp(odds, axis=1) - odds[:, 0])
        penalty = (shares.sum() - 1) ** 2 + RIDGE * (shares**2).sum()
        return NATIVE_SHARE * surprise - mean_correlation(scores[:, 1:], gdt) + penalty

    return minimize(loss, np.full(len(spread), 1 / len(spread)), bounds=[(0, None)] * len(spread)).x / spread


def main(output, excluded_file, cache=None):
    knowledge = KnowledgeBase("bundled")
    relatives = cached(cache, "relatives", lambda: targets_with_relatives(excluded_file))
    cases, targets = split_targets(relatives)
    tally = tallies_without(knowledge, relatives, cases + targets)
    sets = cached(cache, "decoy_sets", lambda: decoy_sets(relatives, targets, tally))
    gdt, fitted = np.array([values for *_, values in sets]), {}
    for level, names in (("all_atom", TERMS), ("backbone", BACKBONE_TERMS)):
        scorer = Scorer.from_tallies(tally, weights=dict.fromkeys(names, 1.0))
        terms = np.array(
            [
                [np.mean(list(scorer.profiles(model).values()), axis=1) for model in (native, *decoys)]
                for _, native, decoys, _ in sets
            ]
        )
        weights = fit(terms, gdt)
        fitted[level] = weights / weights[names.index("residue_positions")]
        scores = terms @ weights
        print(dict(zip(names, fitted[level].round(3).tolist(), strict=True)))
        report(
            f"{level}: mean correlation with GDT-TS on the fitted decoys",
            mean_correlation(scores[:, 1:], gdt),
        )
        report(f"{level}: share of natives ranked first", np.mean(scores.argmin(axis=1) == 0))
    np.savez(Path(output), **fitted, checksum=knowledge.status().checksum)


if __name__ == "__main__":
    main(*sys.argv[1:])
