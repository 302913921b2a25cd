"""Averages over range and over pings that ignore missing samples."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate1d

from sonarkit.correction import _kernels
from sonarkit.model import Swath


def mean_between(swath: Swath, edges_m: np.ndarray) -> np.ndarray:
    """Mean samples between ranges, laid out like a swath. `edges_m` is [edge] or [ping, edge].

    A bin that is less than half recorded is NaN.
    """
    edges = np.ascontiguousarray(edges_m / swath.spacing_m[:, None].astype(np.float32), np.float32)
    means = np.empty((len(swath), 2 * (edges.shape[1] - 1)), np.float32)
    _kernels.mean_between(np.ascontiguousarray(swath.samples, np.float32), edges, means)
    return means


def side_means(swath: Swath, edges_m: np.ndarray) -> np.ndarray:
    """Like `mean_between`, but [ping, side, bin] with port first and near range first."""
    port, starboard = np.hsplit(mean_between(swath, edges_m), 2)
    return np.stack([port[:, ::-1], starboard], axis=1)


def known_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """`np.nanmean`, but silent where nothing is known."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis) / known.sum(axis, dtype=values.dtype)


def known_median(values: np.ndarray) -> np.ndarray:
    """`np.nanmedian` over the last axis, but silent and many times faster."""
    ordered = np.sort(values, axis=-1)
    count = (ordered == ordered).sum(axis=-1, keepdims=True)
    lower = np.take_along_axis(ordered, (count - 1) // 2, axis=-1)
    upper = np.take_along_axis(ordered, count // 2, axis=-1)
    return (lower[..., 0] + upper[..., 0]) / 2


def neighbours(values: np.ndarray, radius: int) -> np.ndarray:
    """A view with one more axis: the pings within `radius` of each, NaN past either end."""
    padding = [(radius, radius)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, padding, constant_values=np.nan)
    return sliding_window_view(padded, 2 * radius + 1, axis=0)


def running_median(values: np.ndarray, radius: int) -> np.ndarray:
    return known_median(neighbours(values, radius))


def running_mean(values: np.ndarray, radius: int) -> np.ndarray:
    known, window = np.isfinite(values), np.ones(2 * radius + 1)
    total, count = (
        correlate1d(part, window, axis=0, mode="constant")
        for part in (np.where(known, values, 0), known.astype(values.dtype))
    )
    return total / np.where(count > 0, count, np.nan)
