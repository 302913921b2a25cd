"""Jevnisek and Avidan's co-occurrence filter."""

import numpy as np
from numpy import uintp as at

from sonarkit.despeckling.estimates import thin
from sonarkit.despeckling.options import MAX_STRENGTH, check_number
from sonarkit.threads import kernel
from sonarkit.tiling import filter_tiles

_TILE_SHAPE = (256, 1024)
_COUNTED_PIXELS = 2**19


class Cof:
    """A Gaussian window, weighted by how often two grey levels occur together in this image."""

    align_px = 1

    def __init__(
        self,
        sample: np.ndarray,
        *,
        search_radius_px: int = 7,
        levels: int = 32,
        strength: float = 1.0,
    ) -> None:
        check_number("search_radius_px", search_radius_px, 1, 20, whole=True)
        check_number("levels", levels, 2, 255, whole=True)
        check_number("strength", strength, 0, MAX_STRENGTH)
        self.margin_px, self.levels = int(search_radius_px), int(levels)
        self.low, self.high = np.percentile(thin(sample), [0.1, 99.9])
        sigma_px = strength * (2 * search_radius_px + 1) / 5
        self.window: np.ndarray | None = None
        if self.high == self.low or sigma_px == 0:
            return
        line = np.exp(-0.5 * (np.arange(-self.margin_px, self.margin_px + 1) / sigma_px) ** 2)
        self.window = np.outer(line, line).astype(np.float32)
        row_step = -(-sample.size // _COUNTED_PIXELS)
        together = _count_pairs(self._quantise(sample), self.window, self.levels, row_step)
        together = (together + together.T)[:-1, :-1]
        frequency = np.maximum(together.sum(axis=1) / (together.sum() or 1), 1e-12)
        # The last level stands for no data, and has no weight.
        self.affinity = np.zeros((self.levels + 1,) * 2, np.float32)
        self.affinity[:-1, :-1] = together / (together.sum() or 1) / np.outer(frequency, frequency)
        # A level that the sample lacked must still weigh something against itself.
        self.affinity[:-1, :-1] += 1e-6 * np.eye(self.levels)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.window is None:
            return values.copy()

        def run(tile: np.ndarray) -> np.ndarray:
            filled = np.pad(np.where(np.isnan(tile), np.float32(0), tile), self.margin_px)
            return _average(filled, self._quantise(tile), self.window, self.affinity)

        return filter_tiles(run, values, _TILE_SHAPE, self.margin_px, "Despeckling")

    def _quantise(self, values: np.ndarray) -> np.ndarray:
        """Each pixel's level, in a frame of no data as wide as the window's radius."""
        # The odd offset keeps whole numbers off the bins' edges, where rounding would decide.
        place = (values - self.low) * (self.levels / (self.high - self.low)) + 0.00137
        levels = np.where(np.isnan(values), self.levels, place.clip(0, self.levels - 1))
        return np.pad(levels.astype(np.uint8), self.margin_px, constant_values=self.levels)


@kernel()
def _count_pairs(framed: np.ndarray, window: np.ndarray, levels: int, row_step: int) -> np.ndarray:
    """Weighted counts of the level pairs in each window, one way round, in every so many rows."""
    radius = len(window) // 2
    counts = np.zeros((levels + 1, levels + 1))
    for row in range(radius, len(framed) - radius, row_step):
        for down in range(radius + 1):
            for right in range(-radius if down else 0, radius + 1):
                weight = window[radius + down, radius + right] * (1.0 if down or right else 0.5)
                for x in range(radius, framed.shape[1] - radius):
                    counts[framed[row, at(x)], framed[row + down, at(x + right)]] += weight
    return counts


@kernel(error_model="numpy")
def _average(
    values: np.ndarray, framed: np.ndarray, window: np.ndarray, affinity: np.ndarray
) -> np.ndarray:
    side, radius = len(window), len(window) // 2
    height, width = values.shape[0] - 2 * radius, values.shape[1] - 2 * radius
    averages = np.empty((height, width), np.float32)
    scratch = np.empty((3, width), np.float32)
    weights, total, weighted = scratch[0], scratch[1], scratch[2]
    for row in range(height):
        for x in range(width):
            total[x] = weighted[x] = 0
        for dy in range(side):
            for dx in range(side):
                # Looking up stands apart, so that the arithmetic vectorises.
                for x in range(width):
                    own, other = framed[row + radius, at(x + radius)], framed[row + dy, at(x + dx)]
                    weights[x] = affinity[own, other]
                nearness = window[dy, dx]
                for x in range(width):
                    total[x] += nearness * weights[x]
                    weighted[x] += nearness * weights[x] * values[row + dy, at(x + dx)]
        for x in range(width):
            averages[row, x] = weighted[x] / total[x]  # 0 / 0 keeps no data as NaN.
    return averages
