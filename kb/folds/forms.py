"""Forms: ideal lattices of layers of helices and strands."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from kb.folds.topology import FoldTopology

SPACING = {"H": 10.0, "E": 4.8}
LAYER_SPACING = 10.0
MOST_ELEMENTS = 22
_TWIST = np.radians(-2.5)
"""About x, per angstrom: a sheet's left-handed twist across its strands."""
_HELIX_OVERHANG = 3
_SHEET_MISMATCH = 3


@dataclass(frozen=True)
class Form:
    """Each layer's kind and size. Sites are numbered layer by layer; layers are centred on each other."""

    stack: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, fold: FoldTopology) -> Self:
        kinds = dict(sorted(zip(fold.layers, fold.kinds, strict=True)))
        return cls(tuple((kind, fold.layers.count(layer)) for layer, kind in kinds.items()))

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.array([kind for kind, size in self.stack for _ in range(size)])

    @cached_property
    def layers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.stack)), [size for _, size in self.stack])

    @cached_property
    def places(self) -> np.ndarray:
        return np.concatenate([np.arange(size) for _, size in self.stack])

    @cached_property
    def plan(self) -> np.ndarray:
        """Shape (sites, 2): x and z, before the twist. The sheets, if any, are centred on z = 0."""
        x = np.concatenate([(np.arange(size) - (size - 1) / 2) * SPACING[kind] for kind, size in self.stack])
        core = np.unique(self.layers[self.kinds == "E"] if "E" in self.kinds else self.layers)
        return np.column_stack([x, (self.layers - core.mean()) * LAYER_SPACING])

    @cached_property
    def frames(self) -> np.ndarray:
        """Shape (sites, 3, 3): as rows, a site's centre, its stick's direction and its layer's normal."""
        x, z = self.plan.T
        sine, cosine, zero = np.sin(_TWIST * x), np.cos(_TWIST * x), np.zeros(len(x))
        return np.array([[x, -z * sine, z * cosine], [zero, cosine, sine], [zero, -sine, cosine]]).transpose(
            2, 0, 1
        )

    def sites(self, fold: FoldTopology) -> np.ndarray:
        return np.searchsorted(self.layers, fold.layers) + fold.places


def forms_for(helices: int, strands: int) -> list[Form]:
    """The lattices with just these sites: one or two sheets between layers of helices, or helices alone."""
    if not 3 <= helices + strands <= MOST_ELEMENTS or strands == 1:
        return []
    stacks: list[list[tuple[str, int]]] = []
    if strands:
        sandwiches = [
            (n, strands - n) for n in range(2, strands - 1) if abs(2 * n - strands) <= _SHEET_MISMATCH
        ]
        for sheets, front in product([(strands,), *sandwiches], range(helices + 1)):
            covers = (front, sheets[0]), (helices - front, sheets[-1])
            if all(cover <= sheet // 2 + _HELIX_OVERHANG for cover, sheet in covers):
                stacks.append([("H", front), *(("E", size) for size in sheets), ("H", helices - front)])
    else:
        for front, back in product(range(1, helices), range(helices)):
            middle = helices - front - back
            if middle >= max(front, back, 2) and middle <= front + 2 and (back or middle <= front + 1):
                stacks.append([("H", front), ("H", middle), ("H", back)])
    filled = [tuple(layer for layer in stack if layer[1]) for stack in stacks]
    return [Form(stack) for stack in dict.fromkeys(min(stack, stack[::-1]) for stack in filled)]
