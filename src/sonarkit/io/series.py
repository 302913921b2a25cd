"""Small tools for sequences of logged values."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def running_median(values: np.ndarray, width: int) -> np.ndarray:
    """The median of an odd number of neighbours. SciPy's would double the time to open a log."""
    half = width // 2
    windows = sliding_window_view(np.pad(values, half, mode="reflect"), width)
    return np.sort(windows, axis=1)[:, half]


def fill_gaps(values: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Replace each value that is not good by the last good one, or by the first at the start."""
    last_good = np.maximum.accumulate(np.where(good, np.arange(len(values)), np.argmax(good)))
    return values[last_good]


def changed(*series: np.ndarray) -> np.ndarray:
    """Whether each entry differs from the one before in any series. The first does."""
    fresh = np.zeros(len(series[0]), bool)
    fresh[:1] = True
    for values in series:
        fresh[1:] |= values[1:] != values[:-1]
    return fresh


def distance_to(known: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `at`, how far the sorted `known` lie before and after it; infinite if none."""
    bounds = np.r_[-np.inf, known, np.inf]
    before = bounds[np.searchsorted(known, at, side="right")]
    after = bounds[np.searchsorted(known, at, side="left") + 1]
    return at - before, after - at


def wrapped(degrees: np.ndarray) -> np.ndarray:
    """Angles brought into [-180, 180]; those already there keep every bit."""
    return degrees - 360 * np.rint(degrees / 360)


def positive(values: np.ndarray, limit: float) -> np.ndarray:
    """float64 values, NaN where they are zero, which means missing, or beyond belief."""
    values = values.astype(np.float64)
    return np.where((values > 0) & (values < limit), values, np.nan)


def usual(values: np.ndarray) -> float | None:
    """The middle one of the finite values, or None."""
    finite = np.sort(values[np.isfinite(values)])
    return float(finite[len(finite) // 2]) if len(finite) else None
