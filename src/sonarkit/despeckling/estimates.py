"""Image-wide estimates for the classic filters: working scale, initial labels, noise levels."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from sonarkit.model import BACKGROUND, HIGHLIGHT, SHADOW
from sonarkit.threads import parallel_map

_THINNED_PIXELS = 30_000
_STRIP_PX = 120
# Blocks flatter than this, against their mean, are clipped or synthetic and hold no speckle.
_LEAST_VARIATION = 2e-3
_OUTLIER_FACTOR = 5

_CELL_PX = 3
_LEVEL_CELLS, _SMOOTH_CELLS, _SMALLEST_CELLS = 51, 3, 3
_SHADOW_BELOW, _HIGHLIGHT_ABOVE = 0.55, 1.6


@dataclass(frozen=True)
class WorkingScale:
    """Maps an image in any unit to levels that start at 0 and have a mean of 1."""

    zero: float
    unit: float

    @classmethod
    def of(cls, sample: np.ndarray) -> Self:
        values = thin(sample)
        low, high = np.percentile(values, [0.1, 99.9])
        zero = min(float(low), 0.0)
        return cls(zero, float(values.clip(low, high).mean() - zero) or 1.0)

    def levels(self, values: np.ndarray) -> np.ndarray:
        levels = values - np.float32(self.zero)
        levels *= np.float32(1 / self.unit)
        return np.maximum(levels, np.float32(0), out=levels)


@dataclass(frozen=True)
class Blocks:
    """Moments of the working levels in each non-overlapping block. NaN where one has no data."""

    mean: np.ndarray
    mean_square: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray, scale: WorkingScale, side: int) -> Self:
        rows = side * max(1, _STRIP_PX // side)

        def sum_strip(top: int) -> np.ndarray:
            levels = scale.levels(sample[top : top + rows])
            known = levels == levels
            np.copyto(levels, 0, where=~known)
            with np.errstate(over="ignore"):
                layers = (levels, levels * levels, known)
                return np.stack([_sum_blocks(layer, side) for layer in layers])

        strips = parallel_map(sum_strip, range(0, len(sample), rows))
        total, squares, count = np.concatenate(strips, axis=1)
        with np.errstate(invalid="ignore"):
            return cls(total / count, squares / count, count)

    @property
    def deviation(self) -> np.ndarray:
        """NaN for blocks that are too empty or too flat to tell anything about the noise."""
        with np.errstate(invalid="ignore", over="ignore"):
            deviation = np.sqrt(self.mean_square - self.mean**2)
        usable = (deviation > _LEAST_VARIATION * self.mean) & (2 * self.count >= self.count.max())
        return np.where(usable & np.isfinite(deviation), deviation, np.nan)


def thin(sample: np.ndarray) -> np.ndarray:
    """Enough valid values, as float64, to take percentiles of. A lone 0 if there are none."""
    flat = sample.ravel()
    values = flat
    if flat.size > _THINNED_PIXELS:
        values = flat[np.random.default_rng(0).integers(flat.size, size=_THINNED_PIXELS)]
    if np.isnan(values).mean() > 0.9:
        values = flat
    values = values[~np.isnan(values)].astype(np.float64)
    return values if values.size else np.zeros(1)


def label_cells(cells: Blocks) -> np.ndarray:
    """Labels that assume no noise model: the tails of the smoothed image over its local level."""
    known = (cells.count > 0).astype(np.float32)
    means = np.where(cells.count > 0, cells.mean, 0).astype(np.float32)

    def local_mean(side: int) -> np.ndarray:
        total, weight = (cv2.blur(layer, (side, side)) for layer in (means, known))
        return total / np.maximum(weight, 1e-6)

    smooth, level = local_mean(_SMOOTH_CELLS), local_mean(_LEVEL_CELLS)
    labels = np.full(means.shape, BACKGROUND, np.uint8)
    square = np.ones((_SMALLEST_CELLS,) * 2, np.uint8)
    for label, tail in (
        (SHADOW, smooth < _SHADOW_BELOW * level),
        (HIGHLIGHT, smooth > _HIGHLIGHT_ABOVE * level),
    ):
        labels[cv2.morphologyEx(tail.view(np.uint8), cv2.MORPH_OPEN, square).view(bool)] = label
    return labels


def label_blocks(sample: np.ndarray, scale: WorkingScale, side: int) -> np.ndarray:
    """The label that most of each block's pixels have. A tie goes to the background."""
    cells = Blocks.of(sample, scale, _CELL_PX)
    labels = label_cells(cells)
    # A cell votes, once for each pixel with data, in the block where it starts.
    rows, columns = (np.arange(0, length, side) // _CELL_PX for length in sample.shape)
    order = np.array([BACKGROUND, HIGHLIGHT, SHADOW], np.uint8)
    votes = [
        np.add.reduceat(np.add.reduceat(cells.count * (labels == label), columns, 1), rows, 0)
        for label in order
    ]
    return order[np.argmax(votes, axis=0)]


def fuse(estimates: np.ndarray) -> float | None:
    """Equations 10 to 12: a mean that trusts most the blocks nearest the plain mean."""
    estimates = estimates[np.isfinite(estimates)].astype(np.float64)
    if estimates.size == 0:
        return None
    # One nearly flat block has a boundless lambda, and would carry the plain mean away with it.
    estimates = estimates[estimates <= _OUTLIER_FACTOR * np.median(estimates)]
    distances = np.abs(estimates - estimates.mean())
    return float(np.average(estimates, weights=np.exp(distances.min() - distances)))


def _sum_blocks(layer: np.ndarray, side: int) -> np.ndarray:
    height, width = layer.shape
    rows = np.zeros((-(-height // side), -(-width // side) * side), np.float32)
    for first in range(min(side, height)):
        part = layer[first::side]
        rows[: len(part), :width] += part
    return sum((rows[:, first::side] for first in range(1, side)), rows[:, ::side])
