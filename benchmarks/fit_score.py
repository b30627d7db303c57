"""Fit kb/data/score_weights.npz on decoys made from `chains`: python benchmarks/fit_score.py OUT [CACHE]

CACHE is a folder that keeps the decoys between runs. It needs TMalign, and about five CPU minutes.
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
    relaxed,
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


def with_relaxed(sets, tally):
    """Each set with relaxed copies of its comparative model and of its decoy with the right backbone."""
    larger = []
    for seed, (file, native, decoys, gdt) in enumerate(sets):
        more = [relaxed(decoys[n], tally, np.random.default_rng(seed)) for n in (0, 1 + DECOYS)]
        larger.append(
            (file, native, decoys + more, np.append(gdt, [m.gdt_ts for m in compare_models(more, native)]))
        )
    return larger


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


def main(output, cache=None):
    knowledge = KnowledgeBase()
    relatives = cached(cache, "relatives", targets_with_relatives)
    cases, targets = split_targets(relatives)
    tally = tallies_without(knowledge, relatives, cases + targets)
    sets = cached(cache, "decoy_sets", lambda: decoy_sets(relatives, targets, tally))
    sets = cached(cache, "relaxed_sets", lambda: with_relaxed(sets, tally))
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
