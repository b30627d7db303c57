"""Profiles of one structure, and their mean correlations over a stored set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kb.analysis.profiles import COMPONENTS, CUTOFF, profile_correlations, structure_profiles
from kb.analysis.residues import ca_trace
from kb.analysis.sequence_profiles import predict_profiles
from kb.analysis.shape import correlation
from kb.analysis.spectrum import DistanceErrors, distance_errors, spectrum_of_points
from kb.errors import InputError
from kb.parallel import Progress, parallel_map
from kb.statistics.status import Status
from kb.structure.chain import Chain
from kb.structure.chemistry import CA
from kb.tasks.analyze import Source, about, load_protein, residue_labels, source_name
from kb.tasks.predict import load_predictor

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

_SHORTEST_CHAIN = 20


@dataclass(frozen=True, eq=False)
class ProfilesResult:
    file: str
    cutoff: float
    residues: list[str]
    profiles: dict[str, np.ndarray]
    correlations: dict[str, dict[str, float]]
    """Pearson's r; NaN where a profile is constant."""


@dataclass(frozen=True, eq=False)
class ProfileSurvey:
    """Means over chains."""

    statistics: Status
    chains: int
    cutoff: float
    correlations: dict[str, dict[str, float]]
    """Absolute values for the principal components, whose signs are arbitrary."""
    errors: DistanceErrors
    r2_correlation: float
    """Between the dominant eigenvector of the squared distances and r^2."""


def analyze_profiles(source: Source, *, cutoff: float = CUTOFF, chains: Sequence[str] = ()) -> ProfilesResult:
    """The profiles of a structure's CA atoms, and their correlations."""
    trace = ca_trace(load_protein(source, chains))
    with about(source_name(source)):
        profiles = _profiles(trace.xyz, trace.types, trace.b_factor, trace.chain, cutoff)
    table = _by_name(*profile_correlations(profiles))
    return ProfilesResult(source_name(source), cutoff, residue_labels(trace), profiles, table)


def survey_profiles(
    knowledge: "KnowledgeBase",
    *,
    cutoff: float = CUTOFF,
    unbroken: bool = False,
    select: Callable[[str, str], bool] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> ProfileSurvey:
    """Over the stored representatives of 20 residues or more; `select` is asked about each id and chain."""
    chains = []
    for pdb_id, name, chain in knowledge.chains():
        placed = np.isfinite(chain.xyz[:, CA, 0])
        whole = chain.linked[:-1].all() or not unbroken
        if placed.sum() >= _SHORTEST_CHAIN and whole and (select is None or select(pdb_id, name)):
            chains.append(_reduced(chain, placed))
    if not chains:
        raise InputError(f"the set has no such chain of {_SHORTEST_CHAIN} or more residues")
    measure = partial(_survey_chain, cutoff)
    names = measure(chains[0])[0]  # also loads the kernels and weights that the workers inherit
    _, tables, figures = zip(
        *parallel_map(measure, chains, jobs=jobs, chunk=16, progress=progress), strict=True
    )
    unsigned = np.isin(names, COMPONENTS)
    stack = np.where(unsigned | unsigned[:, None], np.abs(tables), np.array(tables))
    *by_terms, from_r2, from_both, dominant = _mean(np.array(figures)).tolist()
    errors = DistanceErrors(by_terms, from_r2, from_both)
    return ProfileSurvey(
        knowledge.status(), len(chains), cutoff, _by_name(names, _mean(stack)), errors, dominant
    )


def _reduced(chain: Chain, placed: np.ndarray) -> tuple[np.ndarray, ...]:
    return chain.xyz[placed, CA].astype(float), chain.types[placed], chain.b_factor[placed, CA].astype(float)


def _survey_chain(cutoff: float, chain: tuple[np.ndarray, ...]) -> tuple[list[str], np.ndarray, list[float]]:
    ca, types, b_factor = chain
    profiles, spectrum = _profiles(ca, types, b_factor, np.zeros(len(ca)), cutoff), spectrum_of_points(ca)
    errors, dominant = distance_errors(spectrum, ca), correlation(spectrum.eigenvectors[0], profiles["r2"])
    return *profile_correlations(profiles), [
        *errors.by_terms,
        errors.from_r2,
        errors.from_r2_and_pc1,
        dominant,
    ]


def _profiles(
    ca: np.ndarray, types: np.ndarray, b_factor: np.ndarray, chain: np.ndarray, cutoff: float
) -> dict[str, np.ndarray]:
    predicted, networks = np.empty(len(ca)), load_predictor().model.networks
    for name in np.unique(chain):
        predicted[chain == name] = predict_profiles(networks, types[None, chain == name]).b_factor
    return structure_profiles(ca, types, b_factor, chain=chain, cutoff=cutoff) | {
        "b_from_sequence": predicted
    }


def _mean(stack: np.ndarray) -> np.ndarray:
    """Over the first axis, without the NaN values."""
    counts = np.isfinite(stack).sum(axis=0)
    return np.nansum(stack, axis=0) / np.where(counts, counts, np.nan)


def _by_name(names: list[str], table: np.ndarray) -> dict[str, dict[str, float]]:
    return {name: dict(zip(names, row, strict=True)) for name, row in zip(names, table.tolist(), strict=True)}
