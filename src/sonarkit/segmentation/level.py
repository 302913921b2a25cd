"""The level that plain seabed would have at each pixel, whatever the gain and the shadows."""

import cv2
import numpy as np

_CELL_PX = 16
# A cell further than this from the level, in natural log, is shadow or highlight and has no say.
_OUTLIER = 0.8
_WIDEST_CELLS, _NARROWEST_CELLS = 128, 13


def seabed_level(values: np.ndarray) -> np.ndarray:
    """A smooth, positive float32 surface through the seabed of a non-negative image.

    The fit goes from wide windows to narrow ones and ignores what lies far from it. So it follows
    gain, which changes gradually, and bridges a shadow of any size, which has an edge.
    """
    valid = np.isfinite(values)
    grid = [max(round(side / _CELL_PX), 1) for side in values.shape[::-1]]
    share, total = (
        cv2.resize(layer, grid, interpolation=cv2.INTER_AREA)
        for layer in (valid.astype(np.float32), np.where(valid, values, np.float32(0)))
    )
    lit = total > 0
    if not lit.any():
        return np.ones_like(values)
    cells = np.log(np.where(lit, total, 1).astype(float) / np.where(lit, share, 1))
    level = np.full_like(cells, _first_guess(cells[lit]))
    width = min(max(*grid, _NARROWEST_CELLS), _WIDEST_CELLS)
    for window in np.geomspace(width, _NARROWEST_CELLS, 10):
        residual = cells - level
        weight = lit * share * np.maximum(1 - (residual / _OUTLIER) ** 2, 0) ** 2
        support = _smooth(weight, window) / np.maximum(_smooth(share, window), 1e-9)
        pull = _smooth(weight * residual, window) / np.maximum(_smooth(share, window), 1e-9)
        # Where few cells agree with the wider fit, it stands.
        level += pull / (support + 0.15)
    return cv2.resize(np.exp(level).astype(np.float32), values.shape[::-1])


def _first_guess(cells: np.ndarray) -> float:
    """Shadows and water often fill half of an image, and at times most of it. Highlights do not."""
    usual, bright = np.percentile(cells, (65, 88))
    return float(bright if bright - usual > 2 * _OUTLIER else usual)


def _smooth(cells: np.ndarray, window: float) -> np.ndarray:
    side = 2 * round(window / 3) + 1
    for _ in range(2):
        cells = cv2.blur(cells.astype(float), (side, side), borderType=cv2.BORDER_CONSTANT)
    return cells
