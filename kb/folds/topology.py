"""A fold as the layer, place and direction of each element, and its topology string."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kb.errors import InputError

_WORD = re.compile(r"([A-Za-z])([1-9]\d?)([+-])")


@dataclass(frozen=True)
class FoldTopology:
    """Places run along x, layers are stacked along z, and an element points up (+1) or down y.

    Make one with `of` or `parse`, which choose one of the views that the lattice's rotations give.

    >>> str(FoldTopology.of("EHE", layers=[0, 1, 0], places=[0, 0, 1], directions=[1, -1, 1]))
    'A1+.b1-.A2+'
    >>> str(FoldTopology.parse("B2-.a1+.B1-")), str(FoldTopology.parse("B1-.a1+.B2-"))
    ('A2+.b1-.A1+', 'A1+.b1-.A2+')
    """

    kinds: str
    """H or E for each element, along the chain."""
    layers: tuple[int, ...]
    places: tuple[int, ...]
    directions: tuple[int, ...]

    @classmethod
    def of(
        cls, kinds: str, layers: Sequence[float], places: Sequence[float], directions: Sequence[int]
    ) -> Self:
        """Only the order of the layers counts, and that of the places within each."""
        if not kinds:
            return cls("", (), (), ())
        views = _views(kinds, np.array(layers), np.array(places), np.array(directions))
        # The first element points up, and comes as early in the stack and in its layer as it can.
        return cls(kinds, *min(views, key=lambda view: ([-d for d in view[2]], view)))

    @classmethod
    def parse(cls, text: str) -> Self:
        words = [word for part in text.strip().split(".") if (word := _WORD.fullmatch(part))]
        if len(words) != text.count(".") + 1:
            raise InputError(f"{text!r} is not a topology string such as A1+.b1-.A2+")
        layers, places = [ord(w[1].lower()) for w in words], [int(w[2]) for w in words]
        if len(set(zip(layers, places, strict=True))) < len(words):
            raise InputError(f"{text!r} has two elements in one place")
        kinds = "".join("E" if word[1].isupper() else "H" for word in words)
        return cls.of(kinds, layers, places, [1 if word[3] == "+" else -1 for word in words])

    def __str__(self) -> str:
        return ".".join(
            f"{chr(ord('A' if kind == 'E' else 'a') + layer)}{place + 1}{'+' if direction > 0 else '-'}"
            for kind, layer, place, direction in zip(
                self.kinds, self.layers, self.places, self.directions, strict=True
            )
        )


def _views(
    kinds: str, layers: np.ndarray, places: np.ndarray, directions: np.ndarray
) -> Iterator[tuple[tuple[int, ...], ...]]:
    """The half turns about the three axes; a full grid of helices also has a quarter turn about y."""
    layers, places = _ranks(layers, places)
    turns = [(layers, places)]
    if "E" not in kinds and np.ptp(np.bincount(layers)) == 0:
        turns.append((-places, layers))
    for z, x in turns:
        for flip_x, flip_z in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            view = *_ranks(flip_z * z, flip_x * x), flip_x * flip_z * directions
            yield tuple(tuple(part.tolist()) for part in view)


def _ranks(layers: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(np.argsort(places, kind="stable"))
    earlier = (layers[:, None] == layers) & (order < order[:, None])
    return np.unique(layers, return_inverse=True)[1], earlier.sum(axis=1)
