import math
from collections import Counter

import numpy as np
import pytest
from contact_samples import PLANTED, coupled_family

from kb.contacts import couplings
from kb.statistics import alignments
from kb.statistics.alignments import paper_filter, sequence_weights


@pytest.fixture(params=["numpy", "compiled"])
def either_path(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(alignments, "_COMPILE_ABOVE_WORD_PAIRS", 0)
        monkeypatch.setattr(alignments, "_COMPILE_ABOVE_ROW_PAIRS", 0)


@pytest.mark.parametrize(("rows", "columns"), [(1, 10), (700, 10), (600, 64), (530, 135)])
def test_weights_match_a_direct_count(either_path, rows, columns):
    rng = np.random.default_rng(rows)
    residues = rng.integers(0, 21, (5, columns), np.uint8)[rng.integers(0, 5, rows)]
    mutated = rng.random(residues.shape) < 0.11
    residues[mutated] = rng.integers(0, 21, mutated.sum())
    similar = [(5 * (residues == row).sum(axis=1) >= 4 * columns).sum() for row in residues]
    assert np.allclose(1 / sequence_weights(residues), similar)


def test_paper_filter_at_its_limits():
    rows = np.zeros((6, 100), np.uint8)
    rows[1:3, :4] = 1  # 96% like the row before, then a copy
    rows[3, :5] = 2  # 95%
    rows[4, :20] = 20
    rows[5, -21:] = 20
    assert paper_filter(rows).tolist() == [True, False, False, True, True, False]


def entropy(observations, weights, states):
    counts = Counter()
    for seen, weight in zip(observations, weights, strict=True):
        counts[seen] += weight
    shares = [
        (n + 1 / states) / (sum(weights) + 1) for n in [*counts.values()] + [0] * (states - len(counts))
    ]
    return -sum(share * math.log(share, 21) for share in shares)


def test_paper_scores_match_brute_force(either_path):
    residues = coupled_family(60, 19, pairs=[(1, 17)])
    weights = np.random.default_rng(0).uniform(0.2, 1, 60)
    columns = residues.T.tolist()
    single = np.array([entropy(column, weights, 21) for column in columns])
    joint = np.array([[entropy(zip(a, b, strict=True), weights, 441) for b in columns] for a in columns])
    mi = single[:, None] + single - joint
    apart = ~np.eye(19, dtype=bool)
    means, mean = np.array([row[keep].mean() for row, keep in zip(mi, apart, strict=True)]), mi[apart].mean()
    expected = {
        "mi": mi,
        "mir": mi / joint,
        "mip": mi - np.outer(means, means) / mean,
        "mia": mi - means[:, None] - means + mean,
    }
    for method, scores in expected.items():
        assert np.allclose(couplings.paper_scores(residues, weights, method), scores, atol=2e-6)


def test_partial_correlation_is_that_of_regression_residuals():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5))
    samples -= samples.mean(axis=0)
    residuals = samples[:, :2] - samples[:, 2:] @ np.linalg.lstsq(samples[:, 2:], samples[:, :2])[0]
    assert couplings.partial_correlations(np.cov(samples.T))[0, 1] == pytest.approx(
        np.corrcoef(residuals.T)[0, 1]
    )


@pytest.mark.parametrize("rows", [50, 500])  # either side of the switch between the two inversions
def test_couplings_are_the_inverse_covariance(either_path, rows):
    residues = coupled_family(rows, 20, pairs=[(1, 17)])
    weights = np.random.default_rng(0).uniform(0.2, 1, rows)
    covariance = np.cov(np.eye(21)[residues].reshape(rows, -1).T, aweights=weights, bias=True)
    inverse = np.linalg.inv(covariance + np.eye(420) * couplings.RIDGE / np.sqrt(weights.sum()))
    stripes = list(couplings.direct_couplings(residues, weights))
    assert sum(len(stripe) for _, stripe in stripes) == 20
    for start, stripe in stripes:
        for i, block in enumerate(stripe):
            expected = -inverse.reshape(20, 21, 20, 21)[start + i, :, start + i + 1 :]
            assert np.allclose(block[:, i + 1 :], expected, atol=1e-4)


def test_dca_finds_planted_pairs_whatever_the_row_order():
    residues = coupled_family()
    scores = couplings.dca_scores(residues, sequence_weights(residues))
    best = np.argsort(-np.triu(scores, 1), axis=None)[: len(PLANTED)]
    assert {divmod(int(index), 40) for index in best} == set(PLANTED)
    assert np.allclose(
        couplings.dca_scores(residues[::-1], sequence_weights(residues[::-1])), scores, atol=1e-4
    )
