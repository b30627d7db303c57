"""The one least-squares superposition."""

import numpy as np


def best_fit(
    mobile: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The proper rotation and the shift for which `mobile @ rotation + shift` is closest to `target`.

    Points have shape (..., points, 3) and weights (..., points); leading axes are broadcast.
    """
    share = np.ones(mobile.shape[-2]) if weights is None else np.asarray(weights, float)
    share = (share / share.sum(-1, keepdims=True))[..., None, :]
    mobile_centre, target_centre = share @ mobile, share @ target
    left, _, right = np.linalg.svd(((mobile - mobile_centre).mT * share) @ (target - target_centre))
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    rotation = left @ right
    return rotation, target_centre - mobile_centre @ rotation


def superpose(mobile: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """`mobile` moved onto `target`."""
    rotation, shift = best_fit(mobile, target, weights)
    return mobile @ rotation + shift


def rmsd(mobile: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Root mean square distance after superposition, with the shape of the leading axes."""
    return np.sqrt(((superpose(mobile, target) - target) ** 2).sum(-1).mean(-1))
