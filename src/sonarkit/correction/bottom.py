"""Find the first echo from the bed in every ping."""

from dataclasses import dataclass

import numpy as np

from sonarkit.correction import _kernels
from sonarkit.correction._averages import (
    known_mean,
    known_median,
    running_mean,
    running_median,
    side_means,
)
from sonarkit.errors import OptionError
from sonarkit.model import Swath, as_amplitude

# Range is cut into cells that grow with it, so one set of windows suits a river and the deep sea.
_CELL_GROWTH = 0.02
_EDGE_CELLS = 3
_WATER_CELLS = 40
_BED_WINDOWS = ((0, _EDGE_CELLS), (_EDGE_CELLS, 10), (10, 24))

# Echoes below this share of the brightest count as silence, so that the step from a blanked
# water column to faint noise does not outscore the bed.
_FLOOR = 0.02
_STEP_COST = 0.3
_LOGGED_BONUS = 0.25
_LOGGED_TOLERANCE = 0.2
_MIN_CONTRAST = 0.15
_MIN_SIGMAS = 2.0


@dataclass(frozen=True, eq=False)
class _Edges:
    """Evidence for the bed at the near edge of each [ping, cell], in natural logarithms.

    Attributes:
        contrast: How much brighter it stays past the edge than it was before.
        broad_contrast: The same between ranges well past and well before, whatever lies between.
        dimness: How far the echo past the edge falls short of the ping's strongest lasting one.
        noise: The spread of `contrast` that speckle causes, for each ping.
    """

    contrast: np.ndarray
    broad_contrast: np.ndarray
    dimness: np.ndarray
    noise: np.ndarray


def track_bottom(swath: Swath, *, min_altitude_m: float = 0.3) -> np.ndarray:
    """The range of the first echo from the bed in each ping, in metres, or NaN where unknown.

    The bed is where a dark water column turns bright *and stays bright*, which fish and the
    surface return do not. The best continuous path through those edges is found for all pings at
    once, and then refined to a fraction of a sample.

    The logged altitude is used only where it is steady. It then favours an edge near it, and stands
    in where the samples show no edge and do not speak against it.

    Args:
        swath: Any number of pings. The result is surest 64 pings or more from either end.
        min_altitude_m: Edges nearer than this are ignored. Raise it past a wake or a hull echo.
    """
    if not min_altitude_m >= 0:
        raise OptionError(f"min_altitude_m must be 0 or more, not {min_altitude_m}")
    if len(swath) == 0:
        return np.empty(0)
    logged_m = _steady(swath.track.altitude_m)
    if swath.ground_range or swath.samples_per_side < 4 * _EDGE_CELLS:
        return logged_m
    swath = as_amplitude(swath)
    edges_m = _cell_edges(swath)
    cells = side_means(swath, edges_m)
    brightest = np.fmax.reduce(running_mean(cells[..., _EDGE_CELLS:], 2), axis=2)
    floor = _FLOOR * np.where(brightest > 0, brightest, np.nan)[..., None]
    levels = np.log(np.maximum(cells, 0) + floor)

    edges = _find_edges(levels)
    edges.contrast[:, edges_m[:-1] < min_altitude_m] = np.nan
    path = _best_path(edges, edges_m[:-1], logged_m)
    refined_m = np.where(_is_clear(edges, path), _refine(swath, edges_m[path]), np.nan)
    median_m = running_median(refined_m, 3)
    tracked_m = np.where(np.isnan(median_m), np.nan, running_mean(median_m, 1))

    logged_cell = np.searchsorted(edges_m, logged_m).clip(max=levels.shape[2] - 1)
    support = running_median(edges.broad_contrast[np.arange(len(swath)), logged_cell], 4)
    denied = (support < _MIN_CONTRAST) | (logged_m >= swath.spacing_m * swath.samples_per_side)
    return np.where(np.isfinite(tracked_m) | denied, tracked_m, _scaled_to(tracked_m, logged_m))


def fill_altitude(altitude_m: np.ndarray) -> np.ndarray:
    """Altitudes to draw with: gaps are bridged, and if nothing is known, ranges stay slant."""
    known = np.flatnonzero(np.isfinite(altitude_m))
    if len(known) == 0:
        return np.zeros(len(altitude_m))
    return np.interp(np.arange(len(altitude_m)), known, altitude_m[known])


def _steady(logged_m: np.ndarray) -> np.ndarray:
    """The logged altitude, with NaN wherever it leaps about."""
    logged_m = np.where(logged_m > 0, logged_m, np.nan)
    departure = np.abs(np.log(logged_m / running_median(logged_m, 16)))
    return np.where((departure < 0.2) & (running_mean(departure, 16) < 0.06), logged_m, np.nan)


def _cell_edges(swath: Swath) -> np.ndarray:
    spacing_m = swath.spacing_m.min()
    reach = swath.samples_per_side * swath.spacing_m.max() / spacing_m
    knee = round(1 / _CELL_GROWTH)
    grown = np.exp(np.arange(np.log(knee), np.log(max(reach, knee)), _CELL_GROWTH))
    return spacing_m * np.concatenate([np.arange(min(knee, int(reach))), grown])


def _find_edges(levels: np.ndarray) -> _Edges:
    count = levels.shape[2]
    known = np.isfinite(levels)
    padding = ((0, 0), (0, 0), (_WATER_CELLS + 1, _BED_WINDOWS[-1][1]))
    sums = np.pad(np.where(known, levels, 0), padding).cumsum(axis=2)
    weights = np.pad(known, padding).cumsum(axis=2, dtype=np.float32)

    def window(start: int, stop: int) -> np.ndarray:
        near, far = (slice(_WATER_CELLS + end, _WATER_CELLS + end + count) for end in (start, stop))
        with np.errstate(invalid="ignore"):
            return (sums[..., far] - sums[..., near]) / (weights[..., far] - weights[..., near])

    first, second, third = (window(*span) for span in _BED_WINDOWS)
    water = window(-_WATER_CELLS, 0)
    contrast = np.fmin(np.minimum(first, second), third) - np.fmax(window(-_EDGE_CELLS, 0), water)
    # Noise is what differs between a ping and the next, and not between a ping's own cells.
    change = np.diff(first, axis=0, prepend=np.nan).reshape(len(levels), -1)[:, ::_EDGE_CELLS]
    noise = known_median(np.abs(change - known_median(change)[:, None]))
    dimness = np.fmax.reduce(third, axis=2, keepdims=True) - third
    return _Edges(
        known_mean(contrast, 1), known_mean(third - water, 1), known_mean(dimness, 1), noise
    )


def _best_path(edges: _Edges, ranges_m: np.ndarray, logged_m: np.ndarray) -> np.ndarray:
    # Reverberation from the surface starts with an edge and lasts too, but is fainter than the bed.
    scores = np.fmax(edges.contrast * np.exp(-0.3 * np.nan_to_num(edges.dimness)), 0)
    scores /= np.maximum(running_median(scores.max(axis=1), 16), _MIN_CONTRAST)[:, None]
    near_logged = np.abs(ranges_m - logged_m[:, None]) < _LOGGED_TOLERANCE * logged_m[:, None]
    path = np.empty(len(scores), np.int64)
    _kernels.best_path(scores * (1 + _LOGGED_BONUS * near_logged), _STEP_COST, path)
    return path


def _is_clear(edges: _Edges, path: np.ndarray) -> np.ndarray:
    """Where the path is on a real edge. A fainter one will do in a stretch that is mostly clear."""
    contrast = edges.contrast[np.arange(len(path)), path]
    needed = np.fmax(_MIN_CONTRAST, _MIN_SIGMAS * running_median(edges.noise, 8))
    clarity = running_median(contrast, 4) / needed
    lax = (clarity > 0.4) & (running_median(clarity, 32) > 1)
    return np.isfinite(contrast) & ((clarity > 1) | lax)


def _refine(swath: Swath, coarse_m: np.ndarray) -> np.ndarray:
    """The steepest rise near a smoothed copy of the path, pooled over a few pings."""
    before, after, window = 8, 14, 4
    guide_m = running_mean(running_median(coarse_m, 2), 2)
    step_m = np.maximum(guide_m * _CELL_GROWTH / 4, swath.spacing_m / 2)
    offsets = np.arange(-before - window, after + window + 1)
    cells = side_means(swath, guide_m[:, None] + step_m[:, None] * offsets)
    level = known_mean(cells, axis=2)[..., None]
    shapes = running_mean(cells / np.where(level > 0, level, np.nan), 1)
    # On a slope the uphill side hears the bed early. The later side hears what lies straight below.
    shape = np.fmin(shapes[:, 0], shapes[:, 1])
    # Plain logarithms would put a blurred edge early, and plain amplitudes a faint one late.
    sums = np.pad(np.log(np.maximum(shape, 0) + 0.7), ((0, 0), (1, 0))).cumsum(axis=1)
    rise = sums[:, 2 * window :] - 2 * sums[:, window:-window] + sums[:, : -2 * window]
    rise = np.nan_to_num(running_mean(rise, 1))
    peak = np.maximum(rise - 0.85 * rise.max(axis=1, keepdims=True), 0) + 1e-9
    offset = (peak * offsets[window:-window]).sum(axis=1) / peak.sum(axis=1)
    return guide_m + step_m * offset


def _scaled_to(tracked_m: np.ndarray, logged_m: np.ndarray) -> np.ndarray:
    """The logged altitude without its bias, or NaN where the bed nearby showed it to be wrong."""
    ratio = running_median(tracked_m / logged_m, 32)
    ratio[np.isnan(ratio)] = 1.0
    return np.where(np.abs(np.log(ratio)) < _LOGGED_TOLERANCE, logged_m * ratio, np.nan)
