"""What the 2-channel network sees: patches of standardised images, cut around keypoints."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PATCH_SIZES_PX = (64, 32, 16)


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
