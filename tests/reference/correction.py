"""The correction kernels, written the obvious way."""

import itertools

import numpy as np


def mean_between(side, near, far):
    """The mean of one side's samples between two positions, each weighted by its overlap."""
    middle, half = (near + far) / 2, max(far - near, 1) / 2
    starts = np.arange(len(side))
    overlap = np.clip(
        np.minimum(middle + half, starts + 1) - np.maximum(middle - half, starts), 0, 1
    )
    overlap[np.isnan(side)] = 0
    return np.nansum(side * overlap) / overlap.sum() if overlap.sum() >= half else np.nan


def best_path(scores, step_cost):
    rows, columns = scores.shape
    return max(
        itertools.product(range(columns), repeat=rows),
        key=lambda path: scores[range(rows), path].sum() - step_cost * np.abs(np.diff(path)).sum(),
    )
