"""Helices and strands as ranges of residues and as line segments, and variants of a prediction."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from kb.structure.geometry import dihedral, unit

STATES = "HEC"
RISE = {"H": 1.5, "E": 3.3}
"""Angstrom per residue along the axis."""

_RUNS = re.compile("H{5,}|E{3,}")
# CA distances, chosen to agree with DSSP: two, three and four apart, across a bridge, and beside it.
_EXTENDED, _HELIX_TURN, _HELIX_PITCH, _BRIDGED, _FLANKING = 5.8, 6.1, 7.0, 5.7, 6.5
_LEAST_RISE = 2.3
# Factors on the chances of helix, strand and coil. More coil splits elements, and less joins them.
_LEANINGS = ((1, 1, 1), (1, 2, 1), (2, 1, 1), (1, 1, 2), (1, 1, 0.4), (0.5, 1, 1), (1, 0.5, 1), (1, 4, 1))


@dataclass(frozen=True)
class Element:
    kind: str
    """H or E."""
    start: int
    end: int
    """One past the last residue."""

    def __len__(self) -> int:
        return self.end - self.start

    @property
    def residues(self) -> slice:
        return slice(self.start, self.end)

    @property
    def extent(self) -> float:
        return RISE[self.kind] * (len(self) - 1)


def elements_of(letters: str) -> tuple[Element, ...]:
    """The helices of five or more residues and the strands of three or more. A lone strand is a loop."""
    found = [Element(run[0][0], *run.span()) for run in _RUNS.finditer(letters)]
    lone = sum(element.kind == "E" for element in found) == 1
    return tuple(element for element in found if element.kind == "H" or not lone)


def trace_letters(ca: np.ndarray) -> str:
    """H, E or C for each residue, from CA alone, so that rough models and crystal structures are read alike.

    A strand's residue is extended, and lies with both its neighbours beside three others. NaN marks a gap.
    """
    if len(ca) < 5:
        return "C" * len(ca)
    distances = cdist(ca, ca)
    two, three, four = (distances.diagonal(step) for step in (2, 3, 4))
    turn = (three < _HELIX_TURN) & (dihedral(ca[:-3], ca[1:-2], ca[2:-1], ca[3:]) > 0)
    helix = np.convolve(turn[:-1] & turn[1:] & (four < _HELIX_PITCH), [0, 1, 1, 1, 0]) > 0

    extended, beside = two > _EXTENDED, distances < _FLANKING
    flanked = (beside[:-2, :-2] & beside[2:, 2:]) | (beside[:-2, 2:] & beside[2:, :-2])
    bridges = np.triu(flanked & (distances[1:-1, 1:-1] < _BRIDGED) & extended & extended[:, None], 3)
    strand = np.pad(bridges.any(axis=0) | bridges.any(axis=1), 1)
    for gap in (1, 2):  # a bulge does not end a strand, as long as the chain keeps its direction
        straight = distances.diagonal(gap + 3) > _LEAST_RISE * (gap + 3)
        bulges = strand[1 : -gap - 2] & strand[gap + 2 : -1] & straight
        strand |= np.convolve(bulges, [0, 0, *[1] * gap, 0, 0]) > 0 if len(bulges) else False
    return "".join(np.select([helix, strand], ["H", "E"], "C").tolist())


def letters_of(elements: Sequence[Element], length: int) -> str:
    letters = ["C"] * length
    for element in elements:
        letters[element.residues] = element.kind * len(element)
    return "".join(letters)


def variants(states: np.ndarray) -> list[tuple[Element, ...]]:
    """Distinct readings of the chances of helix, strand and coil, the likeliest first.

    The last ones leave out its least certain element, or its shortest helix.
    """
    readings = [elements_of("".join(STATES[n] for n in (states * lean).argmax(axis=1))) for lean in _LEANINGS]
    likeliest = readings[0]
    doubtful = sorted(
        likeliest, key=lambda element: states[element.residues, STATES.index(element.kind)].mean()
    )
    helices = sorted((element for element in likeliest if element.kind == "H"), key=len)
    for dropped in doubtful[:1] + helices[:1]:
        readings.append(elements_of(letters_of([e for e in likeliest if e != dropped], len(states))))
    return list(dict.fromkeys(readings))


def axis_segments(ca: np.ndarray, elements: Sequence[Element]) -> np.ndarray:
    """Shape (elements, 2, 3): the N and C end of each element's axis."""
    segments = np.empty((len(elements), 2, 3))
    for segment, element in zip(segments, elements, strict=True):
        # These means over neighbours cancel a helix's turns and a strand's pleats.
        taps = np.array([1.0, 0.35, 1.0] if element.kind == "H" else [1.0, 1.0])
        points = np.lib.stride_tricks.sliding_window_view(ca[element.residues], len(taps), axis=0)
        points = points @ taps / taps.sum()
        offsets = np.arange(len(points)) - (len(points) - 1) / 2
        half = np.nan_to_num(unit(offsets @ points)) * element.extent / 2
        segment[:] = points.mean(axis=0) + np.array([-half, half])
    return segments
