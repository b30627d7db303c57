"""The topology of a structure: which layer and place each of its elements takes."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from kb.folds.elements import Element, axis_segments, elements_of, trace_letters
from kb.folds.forms import LAYER_SPACING, SPACING
from kb.folds.packing import Packing, dihedral_cosines, overlap_areas, screening
from kb.folds.topology import FoldTopology
from kb.structure.geometry import unit

_PAIRED, _UNPAIRED = 5.5, 7.5
"""CA distances between strands that count fully as a pair, and not at all."""
_LEAST_PAIRS, _SURE_PAIRS = 1.0, 3.0
_LEAST_STRAIGHTNESS = 0.0
_IN_PLANE = 6.0
_FRAME_REACH = 3.0
_TURNS = np.radians(np.arange(0, 180, 5))


def assign_topology(ca: np.ndarray, elements: Sequence[Element]) -> FoldTopology:
    """Lay the elements out about the largest sheet, or without one about the common axis of the helices."""
    kinds = "".join(element.kind for element in elements)
    if len(elements) < 2:
        return FoldTopology.of(kinds, [0] * len(kinds), [0] * len(kinds), [1] * len(kinds))
    segments = axis_segments(ca, elements)
    sheets = _sheets(ca, elements, segments)
    if sheets:
        layers, places, directions = _about_sheet(segments, sheets, np.array(list(kinds)) == "E")
    else:
        layers, places, directions = _as_bundle(segments)
        layers = 2 * layers + (np.array(list(kinds)) == "E")  # a layer holds one kind
    return FoldTopology.of(kinds, layers.tolist(), places.tolist(), directions.tolist())


def topology_of_trace(ca: np.ndarray) -> FoldTopology:
    """With the elements that the trace itself shows. NaN marks a missing residue."""
    return assign_topology(filled_trace(ca), elements_of(trace_letters(ca)))


def filled_trace(ca: np.ndarray) -> np.ndarray:
    """Missing residues are put on the line between their neighbours."""
    known = np.flatnonzero(np.isfinite(ca[:, 0]))
    return np.column_stack([np.interp(np.arange(len(ca)), known, axis) for axis in ca[known].T])


def packing_score(ca: np.ndarray, elements: Sequence[Element], packing: Packing) -> float:
    """How well a structure's elements pack as the contacts predict; the score that prunes the lattices."""
    if len(elements) < 2:
        return 0.0
    segments, fold = axis_segments(ca, elements), assign_topology(ca, elements)
    factors = screening(np.array(list(fold.kinds)) == "E", np.array(fold.layers), np.array(fold.places))
    return packing.score(overlap_areas(segments) * factors, dihedral_cosines(segments))


def _sheets(ca: np.ndarray, elements: Sequence[Element], segments: np.ndarray) -> list[list[int]]:
    """Rows of paired strands, the largest first. A barrel or a fork is cut at its weakest pairing."""
    strands = [n for n, element in enumerate(elements) if element.kind == "E"]
    pairings = []
    for index, a in enumerate(strands):
        for b in strands[:index]:
            distances = cdist(ca[elements[a].residues], ca[elements[b].residues])
            paired = np.interp(distances, (_PAIRED, _UNPAIRED), (1, 0))
            pairings.append((min(paired.max(axis=0).sum(), paired.max(axis=1).sum()), a, b))
    rows = [[strand] for strand in strands]
    for pairs, a, b in sorted(pairings, reverse=True):
        left, right = (next(row for row in rows if strand in row) for strand in (a, b))
        if (
            pairs < _LEAST_PAIRS
            or left is right
            or a not in (left[0], left[-1])
            or b not in (right[0], right[-1])
        ):
            continue
        joined = (left if left[-1] == a else left[::-1]) + (right if right[0] == b else right[::-1])
        if pairs >= _SURE_PAIRS or not _doubles_back(segments[joined[max(len(left) - 2, 0) : len(left) + 2]]):
            rows = [row for row in rows if row is not left and row is not right] + [joined]
    sheets = [row for row in rows if len(row) > 1]
    return sorted(sheets, key=lambda row: (-len(row), -sum(len(elements[n]) for n in row)))


def _doubles_back(row: np.ndarray) -> bool:
    """Does a row of strands turn a corner, as where the two sheets of a sandwich touch?"""
    axes, middles = np.nan_to_num(unit(row[1:-1, 1] - row[1:-1, 0])), row.mean(axis=1)
    before, after = (
        unit(np.cross(axes, step)) for step in (middles[1:-1] - middles[:-2], middles[2:] - middles[1:-1])
    )
    return bool(((before * after).sum(axis=1) < _LEAST_STRAIGHTNESS).any())


def _aligned_axes(axes: np.ndarray) -> np.ndarray:
    """For a row of strands, the sign that makes each point as its neighbour does."""
    return np.cumprod(np.append(1, np.where((axes[1:] * axes[:-1]).sum(axis=1) < 0, -1, 1)))


def _about_sheet(
    segments: np.ndarray, sheets: list[list[int]], strands: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each element is seen from the nearest strands of the main sheet, which undoes its twist and curl."""
    main, middles = sheets[0], segments.mean(axis=1)
    axes = np.nan_to_num(unit(segments[:, 1] - segments[:, 0]))
    senses = _aligned_axes(axes[main])
    up = axes[main] * senses[:, None]
    across = np.gradient(middles[main], axis=0)
    across = np.nan_to_num(unit(across - up * (across * up).sum(axis=1, keepdims=True)))
    offsets = middles[:, None] - middles[main]
    x, z = (offsets * across).sum(axis=2), (offsets * np.cross(across, up)).sum(axis=2)
    distances = np.linalg.norm(offsets, axis=2)
    weights = np.exp((distances.min(axis=1, keepdims=True) - distances) / _FRAME_REACH)
    weights /= weights.sum(axis=1, keepdims=True)
    steps = SPACING["E"] * np.arange(len(main))
    places, heights, along = ((weights * part).sum(axis=1) for part in (x + steps, z, axes @ up.T))
    places[main], heights[main], along[main] = steps, 0.0, senses

    beside = strands & (np.abs(heights) < _IN_PLANE)
    for row in sheets[1:]:  # a sheet keeps its own order and senses
        ramp, senses = np.arange(len(row)) - (len(row) - 1) / 2, _aligned_axes(axes[row])
        heights[row], beside[row] = heights[row].mean(), False
        places[row] = places[row].mean() + np.copysign(SPACING["E"], ramp @ places[row]) * ramp
        along[row] = np.copysign(1, senses @ along[row]) * senses
    beside &= (places < 0) | (places > steps[-1])
    beside[main] = True
    layers = np.where(heights < 0, -1, 1) * np.where(strands, 1, 2)
    return np.where(beside, 0, layers), places, np.where(along < 0, -1, 1)


def _as_bundle(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of all views along the common axis, the one in which the elements fall best into few, even layers."""
    axes, middles = segments[:, 1] - segments[:, 0], segments.mean(axis=1)
    first, _, up = np.linalg.eigh(axes.T @ axes)[1].T
    views = []
    for turn in _TURNS:
        across = np.cos(turn) * first + np.sin(turn) * np.cross(first, up)
        heights = middles @ np.cross(across, up)
        heights -= (heights.max() + heights.min()) / 2
        count = round(np.ptp(heights) / (0.9 * LAYER_SPACING)) + 1
        step = np.ptp(heights) / (count - 1) if count > 1 else np.inf
        layers = np.round((heights - heights.min()) / step).astype(int)
        scatter = sum(np.ptp(heights[layers == layer]) for layer in np.unique(layers))
        views.append((scatter + LAYER_SPACING / 2 * count, layers, middles @ across))
    _, layers, places = min(views, key=lambda view: view[0])
    return layers, places, np.where(axes @ up < 0, -1, 1)
