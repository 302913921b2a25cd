"""Remove what differs from one ping to the next for reasons other than the seabed."""

from dataclasses import replace

import numpy as np

from sonarkit.correction._averages import (
    known_mean,
    known_median,
    neighbours,
    side_means,
)
from sonarkit.correction.bottom import fill_altitude
from sonarkit.model import Swath, as_amplitude

_SEGMENTS = 12
_RADIUS_PINGS = 10
_STEP_DB = 1.5
_DROPOUT_DB = -9.0
_MAX_FILLED_PINGS = 4

STRIPE_MARGIN_PINGS = 4 * _RADIUS_PINGS + _MAX_FILLED_PINGS


def remove_stripes(swath: Swath) -> Swath:
    """Even out the gain from ping to ping on each side, and mend dropouts.

    A ping is scaled by how much brighter it is than its neighbours over most of its range. That
    must hold next to the nadir too, where no shadow falls, so a mast's long shadow is kept. So is a
    change that lasts more than 10 pings, such as the edge of a sediment.

    A side that is blank, or 9 dB too dark, is a dropout. Up to four in a row are filled from the
    pings either side, and longer runs become NaN. The bed starts at `swath.track.altitude_m`.
    """
    swath = as_amplitude(swath)
    if len(swath) == 0:
        return swath
    levels_db, blank = _segment_levels(swath)
    excess_db, of_the_ping = _excess(levels_db)
    lost = blank | (of_the_ping & (excess_db < _DROPOUT_DB))
    if lost.any():
        excess_db, of_the_ping = _excess(np.where(lost[..., None], np.nan, levels_db))
    gain = 10 ** (np.where(of_the_ping, -excess_db, 0) / 20)
    sides = swath.samples.reshape(len(swath), 2, -1) * gain[..., None].astype(np.float32)
    for side in range(2):
        _fill(sides[:, side], lost[:, side], swath.spacing_m)
    return replace(swath, samples=sides.reshape(len(swath), -1))


def _segment_levels(swath: Swath) -> tuple[np.ndarray, np.ndarray]:
    """Levels of the bed in dB as [ping, side, segment], and which sides hold no echo at all."""
    far_m = swath.spacing_m * swath.samples_per_side
    near_m = 0.0 if swath.ground_range else 1.05 * fill_altitude(swath.track.altitude_m)
    edges_m = np.linspace(np.minimum(near_m, 0.8 * far_m), far_m, _SEGMENTS + 1, axis=1)
    means = side_means(swath, edges_m)
    silent = ~(means > 0)
    return 20 * np.log10(np.where(silent, np.nan, means)), np.asarray(silent.all(axis=2))


def _excess(levels_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each side stands above its neighbours, and whether its nearest bed does too."""
    around = neighbours(levels_db, _RADIUS_PINGS)
    median_db = known_median(around)
    # A mean is steadier than a median, so use it over the pings on this side of any real step.
    steps_db = np.abs(neighbours(median_db, _RADIUS_PINGS) - median_db[..., None])
    alike = (steps_db < _STEP_DB) & (np.abs(around - median_db[..., None]) < 3 * _STEP_DB)
    above_db = levels_db - known_mean(np.where(alike, around, np.nan), axis=-1)
    above_db = np.where(np.isnan(above_db), levels_db - median_db, above_db)
    excess_db = known_median(above_db)
    disagrees = np.abs(above_db[..., 0] - excess_db) > np.maximum(np.abs(excess_db) * 0.7, 3.0)
    shared = np.abs(above_db[..., 0]) > np.abs(excess_db)
    return excess_db, np.isfinite(excess_db) & (shared | ~disagrees)


def _fill(side: np.ndarray, lost: np.ndarray, spacing_m: np.ndarray) -> None:
    starts, stops = np.flatnonzero(np.diff(lost, prepend=False, append=False)).reshape(-1, 2).T
    for start, stop in zip(starts, stops, strict=True):
        short = start > 0 and stop < len(side) and stop - start <= _MAX_FILLED_PINGS
        if short and np.isclose(spacing_m[start - 1], spacing_m[stop], rtol=0.01):
            share = np.linspace(0, 1, stop - start + 2)[1:-1, None]
            side[start:stop] = (1 - share) * side[start - 1] + share * side[stop]
        else:
            side[start:stop] = np.nan
