"""Fitting a whole profile model, and measuring it."""

import zlib
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist, squareform

from kb.analysis.sequence_network import Weights
from kb.analysis.sequence_profiles import (
    BASELINE_FEATURES,
    SEPARATION_BINS,
    Accuracy,
    ProfileModel,
    Profiles,
    pair_features,
    predict_profiles,
    separation_bin,
)
from kb.analysis.sequence_training import Example, train_network
from kb.analysis.shape import correlation, principal_coordinates
from kb.parallel import Progress, parallel_map

_PAIRS_PER_CHAIN = 1500


def is_held_out(superfamily: str) -> bool:
    """One superfamily in ten, chosen by its name alone, so that more data never moves one across."""
    return zlib.crc32(superfamily.encode()) % 10 == 0


def fit_profile_model(
    examples: Sequence[Example],
    *,
    networks: int,
    epochs: int,
    rng: np.random.Generator,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> ProfileModel:
    train = partial(_train, examples, epochs)
    fitted = list(parallel_map(train, rng.spawn(networks), jobs=jobs, progress=progress))
    predictions = [predict_profiles(fitted, example.types[None]) for example in examples]
    sizes, slopes = [], []
    for example, profiles in zip(examples, predictions, strict=True):
        components = principal_coordinates(example.ca)
        r2 = (components**2).sum(axis=1)
        sizes.append((len(r2), r2.mean()))
        along = abs(np.mean(profiles.pc1 * components[:, 0]))
        slopes.append((np.mean(profiles.r2 * r2) / r2.mean(), along / np.sqrt(r2.mean())))
    size_law = np.polyfit(np.log(sizes)[:, 0], np.log(sizes)[:, 1], deg=1)
    return ProfileModel(fitted, size_law, np.mean(slopes, axis=0), *_fit_pairs(examples, predictions, rng))


def _train(examples: Sequence[Example], epochs: int, rng: np.random.Generator) -> Weights:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # the order of a sum, and so the result, would depend on the threads
        weights = train_network(examples, epochs=epochs, rng=rng)
    return {name: array.astype(np.float16).astype(np.float32) for name, array in weights.items()}  # as stored


def _fit_pairs(
    examples: Sequence[Example], predictions: Sequence[Profiles], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Least squares in each separation bin, with all features and with those of the baseline."""
    grams, moments = [], []
    for example, profiles in zip(examples, predictions, strict=True):
        first, second = np.sort(rng.integers(len(profiles), size=(2, _PAIRS_PER_CHAIN)), axis=0)
        first, second = first[first < second], second[first < second]
        features = pair_features(profiles, first, second)
        distances = np.linalg.norm(example.ca[first] - example.ca[second], axis=1)
        bins = separation_bin(second - first)
        parts = [bins == index for index in range(len(SEPARATION_BINS))]
        grams.append([features[part].T @ features[part] for part in parts])
        moments.append([distances[part] @ features[part] for part in parts])
    gram, moment = np.sum(grams, axis=0), np.sum(moments, axis=0)

    def solve(features: int) -> np.ndarray:
        weights = [np.zeros(features)]
        for left, right in zip(gram[:, :features, :features], moment[:, :features], strict=True):
            # A bin with few pairs keeps the weights of the one before it.
            weights.append(np.linalg.solve(left + np.eye(features), right + weights[-1]))
        return np.array(weights[1:])

    return solve(moment.shape[1]), solve(BASELINE_FEATURES)


def measure_accuracy(model: ProfileModel, examples: Sequence[Example]) -> Accuracy:
    scores, right = [], []
    for example in examples:
        profiles = predict_profiles(model.networks, example.types[None])
        predicted = profiles.b_factor, profiles.r2, profiles.pc1
        b_factor, r2, pc1 = map(correlation, predicted, example.profiles.T)
        matrices = (model.distances(profiles, baseline=baseline) for baseline in (False, True))
        error, blind = (
            np.sqrt(np.mean((squareform(matrix) - pdist(example.ca)) ** 2)) for matrix in matrices
        )
        scores.append((b_factor, r2, abs(pc1), error, blind, error / np.cbrt(len(profiles))))
        right.append(profiles.probabilities.argmax(axis=1) == example.states)
    b_factor, r2, pc1, *errors = np.nanmean(scores, axis=0).tolist()
    return Accuracy(len(examples), b_factor, r2, pc1, float(np.concatenate(right).mean()), *errors)
