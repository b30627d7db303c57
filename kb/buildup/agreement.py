"""Comparing solutions of one problem, whose frames and hands are arbitrary."""

import numpy as np

from kb.structure.superposition import best_fit


def overlaid(mobile: np.ndarray, target: np.ndarray, on: np.ndarray, *, either_hand: bool) -> np.ndarray:
    """`mobile` superposed on `target`, by those of the atoms in the mask `on` that agree best."""
    fits = []
    for hand in (mobile, -mobile) if either_hand else (mobile,):
        weights = on.astype(float)
        for _ in range(6):
            rotation, shift = best_fit(hand, target, weights)
            moved = hand @ rotation + shift
            weights = on / (1 + ((moved - target) ** 2).sum(axis=1)) ** 2
        fits.append((weights.sum(), moved))
    return max(fits, key=lambda fit: fit[0])[1]
