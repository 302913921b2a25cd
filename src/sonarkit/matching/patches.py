"""What the 2-channel network sees: standardised images, cut into patches around keypoints."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

PATCH_SIZES_PX = (64, 32, 16)

_BACKGROUND_PX = 12
_CONTRAST_PX = 32


def standardise(values: np.ndarray) -> np.ndarray:
    """Levels of local mean 0 and spread 1, with 0 for no data.

    They depend only on the order of the values, so amplitude, decibels and display levels agree,
    and a bright surface return weighs no more than a stone.
    """
    valid = np.isfinite(values)
    _, inverse, counts = np.unique(values[valid], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / len(inverse)
    levels = np.zeros(values.shape, np.float32)
    levels[valid] = np.clip(ndtri(ranks), -3, 3)[inverse]
    weight = valid.astype(np.float32)
    levels -= weight * _local_mean(levels, weight, _BACKGROUND_PX)
    return levels / np.sqrt(_local_mean(levels * levels, weight, _CONTRAST_PX) + 0.02)


class PatchCutter:
    """Cuts patches from standardised levels. A 64 px patch is averaged down to 32 x 32."""

    def __init__(self, levels: np.ndarray) -> None:
        self._fine = np.pad(levels, 16)
        self._coarse = np.pad(1.5 * cv2.blur(levels, (2, 2), anchor=(0, 0)), 32)

    def cut(self, points: np.ndarray, size_px: int) -> np.ndarray:
        """[point, row, column] around int (x, y) `points`, which must lie in the image."""
        x, y = points.T
        if size_px == 64:
            return sliding_window_view(self._coarse, (64, 64))[..., ::2, ::2][y, x]
        skip = 16 - size_px // 2
        return sliding_window_view(self._fine, (size_px, size_px))[y + skip, x + skip]


def _local_mean(values: np.ndarray, weight: np.ndarray, sigma_px: int) -> np.ndarray:
    layers = np.dstack([values, weight])
    for _ in range(3):  # Three boxes make a Gaussian, at a cost that does not grow with it.
        layers = cv2.blur(layers, (2 * sigma_px + 1,) * 2, borderType=cv2.BORDER_CONSTANT)
    return layers[..., 0] / np.maximum(layers[..., 1], 1e-4)
