"""Contact maps, the contact laws and the contact potential."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kb.contacts.contact_map import ContactMap
from kb.contacts.rebalancing import Expectation
from kb.plots import new_figure
from kb.statistics import contact_laws
from kb.statistics.contact_laws import PAPER_LAWS, ContactLaws
from kb.statistics.contacts import CUTOFF, ChainContacts
from kb.structure.chemistry import LETTERS

_COLOURS = {"as given": "tab:cyan", "rebalanced": "tab:red", "observed": "tab:green"}
_BINS = 20


def plot_scores(contacts: ContactMap) -> Figure:
    figure, (axes,) = new_figure(panel=(5.6, 4.8))
    low, high = contacts.first_number - 0.5, contacts.first_number + len(contacts) - 0.5
    floor = np.nanmedian(contacts.scores)
    image = axes.imshow(contacts.scores, cmap="Greys", vmin=floor, origin="lower", extent=(low, high) * 2)
    axes.set(xlabel="Residue", ylabel="Residue")
    figure.colorbar(image, label="Score")
    return figure


def plot_potential(energies: np.ndarray) -> Figure:
    figure, (axes,) = new_figure(panel=(5.8, 4.8))
    order, reach = np.argsort(energies.mean(axis=0)), np.abs(energies).max()
    image = axes.imshow(energies[np.ix_(order, order)], cmap="RdBu_r", vmin=-reach, vmax=reach)
    letters = [LETTERS[kind] for kind in order]
    axes.set(xticks=range(20), yticks=range(20), xticklabels=letters, yticklabels=letters)
    figure.colorbar(image, label="Contact energy (kcal/mol)")
    return figure


def plot_laws(laws: ContactLaws, chains: Sequence[ChainContacts]) -> Figure:
    """The observations behind P, R and S, with the fitted curves and the paper's."""
    figure, (total, rank, separation) = new_figure(1, 3)
    domains = contact_laws.whole_chains(chains, contact_laws.DOMAIN_LENGTHS)
    lengths = np.array([chain.length for chain in domains])
    total.plot(lengths, [chain.count for chain in domains], ".", color="0.6", ms=2, label="chains")
    middling = sorted(contact_laws.whole_chains(chains, contact_laws.CURVE_LENGTHS), key=lambda c: c.length)
    step = -(-len(middling) // 10)
    for start in range(0, len(middling), step):
        for axes, points in ((rank, contact_laws.rank_points), (separation, contact_laws.separation_points)):
            label = None if start else "chains, by length"
            axes.plot(*_binned(*points(middling[start : start + step])), color="0.7", lw=0.7, label=label)
    x, ends = np.linspace(0, 1, 101), np.array([lengths.min(), lengths.max()])
    for curves, style, label in ((laws, "C3-", "fitted"), (PAPER_LAWS, "C0--", "paper")):
        total.plot(ends, curves.slope * ends + curves.intercept, style, label=label)
        rank.plot(x, curves.per_residue(x), style, label=label)
        separation.plot(x, curves.per_separation(x), style, label=label)
    total.set(title="P", xlabel="Residues", ylabel="Contacts")
    _label_curves(rank, separation)
    total.legend(frameon=False)
    return figure


def plot_comparison(
    given: ContactMap, rebalanced: ContactMap, laws: ContactLaws, distances: np.ndarray | None = None
) -> Figure:
    """The best P pairs before and after rebalancing: by residue, by separation, and as a map."""
    figure, (rank, separation, square) = new_figure(1, 3, panel=(4.8, 4.4))
    expected, length = Expectation(given, laws), len(given)
    nearest = int((expected.second - expected.first).min())
    pairs = {
        label: np.array(contacts.ranked(nearest))[:, : expected.contacts]
        for label, contacts in (("as given", given), ("rebalanced", rebalanced))
    }
    size = min(6, 200 / length)
    if distances is not None:
        pairs["observed"] = np.array(np.nonzero(np.triu(distances < CUTOFF, nearest)))
        both = np.hstack([pairs["observed"], pairs["observed"][::-1]]) + given.first_number
        square.plot(*both, "s", color=_COLOURS["observed"], alpha=0.4, ms=1.5 * size, mew=0)
    x, fractions = np.linspace(0, 1, length), np.arange(nearest, length) / length
    for label, (first, second) in pairs.items():
        counts = np.sort(np.bincount(np.append(first, second), minlength=length))[::-1]
        rank.plot(x, counts, color=_COLOURS[label], label=label)
        both_ends = 2 * np.bincount(second - first, minlength=length)[nearest:]
        separation.plot(*_binned(fractions, both_ends), color=_COLOURS[label], label=label)
    rank.plot(x, expected.by_rank, "b--", label="law")
    separation.plot(fractions, 2 * expected.contacts * expected.by_separation[nearest:], "b--", label="law")
    _label_curves(rank, separation)
    for points in (pairs["as given"][::-1], pairs["rebalanced"]):
        square.plot(*points + given.first_number, "o", color="tab:red", ms=size, mew=0)
    span = (given.first_number - 1, given.first_number + length)
    square.plot(span, span, color="0.7", lw=0.6)
    square.set(xlim=span, ylim=span, aspect="equal", xlabel="Residue", ylabel="Residue")
    square.set_title("Rebalanced (upper left), as given (lower right)", fontsize="medium")
    return figure


def _binned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bins = np.minimum((x * _BINS).astype(int), _BINS - 1)
    counts = np.bincount(bins)
    filled = counts > 0
    return np.bincount(bins, x)[filled] / counts[filled], np.bincount(bins, y)[filled] / counts[filled]


def _label_curves(rank: Any, separation: Any) -> None:
    rank.set(title="R", xlabel="Fractional rank of the residue", ylabel="Contacts of a residue")
    separation.set(title="S", xlabel="Fractional separation", ylabel="Contacts, from both ends")
    for axes in (rank, separation):
        axes.legend(frameon=False)
