"""Fit a robust affine map, and a smooth local warp, to what the windows say."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter

from sonarkit.matching.dense.windows import Fit, Windows, solve_2x2
from sonarkit.matching.registration import LocalWarp
from sonarkit.matching.resampling import apply_matrix, grid_points

# Relief moves features between looks, so no window is trusted beyond this.
_BEST_SIGMA_PX = 0.5
# Expected shear and stretch, for overlaps too small or too plain to measure them.
_SHEAR_SIGMA = 0.01
# How a track wanders: over what distance, and by how much, in pixels.
_WANDER_PX = ((400.0, 8.0), (130.0, 3.0), (42.0, 1.2))


def refit(
    windows: Windows, fit: Fit, *, tolerance_px: float, local: bool, give: float = 1.0
) -> Fit:
    """A better fit. Windows that miss it by much more than `tolerance_px` count for little.

    `give` multiplies the expected shear and wander. A looser fit listens only to clearer windows.
    """
    information = trusted_information(windows, 2 + math.log(give))
    miss = windows.points_b - fit(windows.points_a)
    for rounds_left in (2, 1, 0):
        weights = _outlier_weights(information, miss, tolerance_px * (1 + rounds_left / 2))
        weighted = information * (weights / (2 * windows.blocks))[..., None, None]
        matrix = _affine(windows, weighted, fit.matrix, give)
        miss = windows.points_b - apply_matrix(matrix, windows.points_a)
        if local:
            offsets = _smooth(windows.points_a, miss, weighted, give)
            miss -= offsets
    return Fit(matrix, fit.look, _local_warp(windows.points_a, offsets) if local else None)


def trusted_information(windows: Windows, least_score: float = 2.0) -> np.ndarray:
    """Information, less for peaks that chance could have made, and never above the best sigma."""
    real = 1 / (1 + np.exp(-2 * (windows.score - least_score)))
    strength = np.trace(windows.information, axis1=-2, axis2=-1)
    return windows.information * (real / (1 + strength * _BEST_SIGMA_PX**2 / 2))[..., None, None]


def _outlier_weights(information: np.ndarray, miss: np.ndarray, tolerance_px: float) -> np.ndarray:
    # A miss along a ridge is no miss.
    across = (_times(information, miss) * miss).sum(-1)
    squared_px = across / (np.trace(information, axis1=-2, axis2=-1) + 1e-12)
    return 1 / (1 + squared_px / tolerance_px**2) ** 2


def _affine(
    windows: Windows, information: np.ndarray, start: np.ndarray, give: float
) -> np.ndarray:
    points = windows.points_a.reshape(-1, 2)
    miss = windows.points_b.reshape(-1, 2) - apply_matrix(start, points)
    centre = points.mean(0)
    basis = np.column_stack([points - centre, np.ones(len(points))])
    outer = (basis[:, :, None] * basis[:, None]).reshape(-1, 9)
    normal = (information.reshape(-1, 4).T @ outer).reshape(2, 2, 3, 3)
    normal = normal.transpose(0, 2, 1, 3).reshape(6, 6)
    pull = (_times(information.reshape(-1, 2, 2), miss).T @ basis).ravel()
    shear = np.array([[1, 0, 0, 0, -1, 0], [0, 1, 0, 1, 0, 0]]) / (give * _SHEAR_SIGMA)
    normal += shear.T @ shear + np.diag(np.tile([0.05, 0.05, 10.0], 2) ** -2)
    pull -= shear.T @ shear @ start[:2].ravel()
    change = np.linalg.solve(normal, pull).reshape(2, 3)
    change[:, 2] -= change[:, :2] @ centre
    return start + np.vstack([change, np.zeros(3)])


def _smooth(
    points: np.ndarray, miss: np.ndarray, information: np.ndarray, give: float
) -> np.ndarray:
    """Weighted local means, from broad to narrow, each of what the one before left."""
    offsets = np.zeros_like(miss)
    for length_px, sigma_px in _WANDER_PX:
        sigma = length_px / _spacing_px(points)
        if 0.8 < sigma < max(miss.shape[:2]):
            terms = [information.reshape(*miss.shape[:2], 4), _times(information, miss - offsets)]
            sums = gaussian_filter(
                np.concatenate(terms, -1), (sigma, sigma, 0), mode="constant", truncate=3
            )
            sums *= 2 * np.pi * sigma**2
            total = sums[..., :4].reshape(information.shape) + np.eye(2) / (give * sigma_px) ** 2
            offsets += solve_2x2(total, sums[..., 4:])
    return offsets


def _local_warp(points: np.ndarray, offsets: np.ndarray) -> LocalWarp | None:
    """Move offsets from the blocks' centres to a grid that starts at A's corner."""
    step = _spacing_px(points)
    if math.isinf(step):
        return None
    nodes = grid_points(*(step * np.arange(end // step + 2) for end in points[-1, -1]))
    return LocalWarp(step, LocalWarp(step, offsets)(nodes - points[0, 0]))


def _spacing_px(points: np.ndarray) -> float:
    steps = max(points.shape[:2]) - 1
    return float((points[-1, -1] - points[0, 0]).max()) / steps if steps else math.inf


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return matrices[..., 0] * vectors[..., :1] + matrices[..., 1] * vectors[..., 1:]
