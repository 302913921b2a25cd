"""The brightness of each pass over many metres, and how to make passes agree in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.sparse.linalg import spsolve

from sonarkit.geometry import Poses

CELLS_A_SIDE = 16
_MEDIAN_CELLS = 7


@dataclass(frozen=True, eq=False)
class Levels:
    """A pass's local level, in cells of `cell` rows and columns."""

    values: np.ndarray
    cell: tuple[int, int]

    @classmethod
    def from_means(cls, means: np.ndarray, cell: tuple[int, int]) -> Self:
        """Take a median of the cells' means, which shadows and wrecks do not move."""
        padded = np.pad(means, _MEDIAN_CELLS // 2, constant_values=np.nan)
        windows = sliding_window_view(padded, (_MEDIAN_CELLS, _MEDIAN_CELLS))
        ranked = np.sort(windows.reshape(*means.shape, -1))
        middle = np.isfinite(ranked).sum(axis=-1, keepdims=True) // 2
        median = np.take_along_axis(ranked, middle, axis=-1)[..., 0]
        median = np.clip(np.nan_to_num(median, nan=1.0), 1e-2, None).astype(np.float32)
        return cls(cv2.blur(median, (3, 3), borderType=cv2.BORDER_REPLICATE), cell)

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The level at every pairing of the pass's rows and columns."""
        level = self.values
        for places, size in zip((rows, columns), self.cell, strict=True):
            cells = np.clip((places + 0.5) / size - 0.5, 0, len(level) - 1)
            low, part = cells.astype(np.intp), (cells % 1).astype(np.float32)[:, None]
            level = (level[low] * (1 - part) + level[np.minimum(low + 1, len(level) - 1)] * part).T
        return np.ascontiguousarray(level)


def shrink(
    values: np.ndarray, factors: tuple[int, int], blur: Sequence[float] = (0, 0)
) -> np.ndarray:
    """Average whole bins of rows and columns, then blur by that many bins. NaN is left out."""
    if factors == (1, 1) and max(blur) < 0.3:
        return values
    padding = [(0, -size % factor) for size, factor in zip(values.shape, factors, strict=True)]
    seen = np.isfinite(values)
    means = []
    for plane in (np.where(seen, values, np.float32(0)), seen.astype(np.float32)):
        plane = np.pad(plane, padding)
        size = (plane.shape[1] // factors[1], plane.shape[0] // factors[0])
        means.append(cv2.resize(plane, size, interpolation=cv2.INTER_AREA))
    covered = means[1] > 0.2
    if max(blur) >= 0.3:
        sigma_y, sigma_x = (max(sigma, 0.01) for sigma in blur)
        means = [cv2.GaussianBlur(plane, (0, 0), sigma_x, sigmaY=sigma_y) for plane in means]
    return np.divide(means[0], means[1], out=np.full_like(means[0], np.nan), where=covered)


def balance(
    means: Sequence[np.ndarray], poses: Sequence[Poses], across_m: Sequence[np.ndarray]
) -> np.ndarray:
    """A factor for each pass that evens out changes of gain, judged only where passes overlap.

    So a line over dark mud stays dark. `means[i]` has a row for each of `poses[i]`, on a map in
    metres, and a column for each of `across_m[i]`.
    """
    square_m = np.median([np.ptp(across) for across in across_m]) / CELLS_A_SIDE
    entries = []
    for index, (mean, pose, across) in enumerate(zip(means, poses, across_m, strict=True)):
        row, column = np.nonzero(mean > 0)
        square = pose.to_map(row, across[column]) // square_m
        entries.append(np.c_[square, np.full(len(row), index), np.log(mean[row, column])])
    table = np.vstack(entries)
    table = table[np.lexsort(table.T[2::-1])]
    step = np.diff(table, axis=0)
    meets = ~step[:, :2].any(axis=1) & (step[:, 2] > 0)
    passes = np.c_[table[:-1, 2], table[1:, 2]][meets].astype(np.intp)
    pairs, pair, counts = np.unique(passes, axis=0, return_inverse=True, return_counts=True)
    brighter = step[meets, 3]
    medians = brighter[np.lexsort((brighter, pair))][np.cumsum(counts) - (counts + 1) // 2]
    differences = sparse.csr_array(
        (np.tile([1.0, -1.0], len(pairs)), pairs.ravel(), 2 * np.arange(len(pairs) + 1)),
        shape=(len(pairs), len(means)),
    )
    weighted = differences.T @ sparse.diags_array(np.minimum(counts, 100.0))
    normal = weighted @ differences + sparse.eye_array(len(means))
    return np.exp(np.atleast_1d(spsolve(normal.tocsc(), weighted @ medians)))
