"""Empirical gain normalisation: learn how bright plain seabed is at each angle and range.

Angles are held as `acosh(slant range / altitude)`. That is the angle from the vertical near the
nadir, where beam patterns change quickly, and the logarithm of the range far from it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from sonarkit.correction._averages import known_mean, side_means
from sonarkit.correction.bottom import fill_altitude
from sonarkit.correction.gain_curves import (
    ALTITUDE_STEP,
    ALTITUDES,
    ANGLE_STEP,
    ANGLES,
    NEAREST_M,
    RANGE_STEP,
    RANGES,
    Echoes,
    fit_sides,
)
from sonarkit.model import Swath, as_amplitude

_CELL_PINGS = 8
_LOWEST_DB, _LEVEL_STEP_DB, _LEVELS = -256.0, 0.5, 1024
_HISTOGRAM = (2, ALTITUDES, ANGLES, _LEVELS)
_TABLE_STEPS = 32
_CACHED_PINGS = 32
_DISPLAY_BALANCE = 0.75


@dataclass(frozen=True, eq=False)
class GainStatistics:
    """A sparse histogram of echo level by side, altitude and angle.

    `a + b` is exact in any order, and the size stops growing however many pings are added.
    Store it with `np.savez(path, **vars(statistics))`.
    """

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int32), np.empty(0, np.int64))

    def __add__(self, other: Self) -> Self:
        keys, position = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        counts = np.bincount(position, np.concatenate([self.counts, other.counts]))
        return type(self)(keys, counts.astype(np.int64))


@dataclass(frozen=True, eq=False)
class GainModel:
    """Plain seabed's level in dB: a curve over angle plus one over range, each [side, knot]."""

    angle_db: np.ndarray
    range_db: np.ndarray

    def levels(self, swath: Swath) -> np.ndarray:
        """The amplitude of plain seabed at every sample of a slant-range or ground-range swath."""
        count = swath.samples_per_side
        altitudes_m = _usable(fill_altitude(swath.track.altitude_m))[:, None].astype(np.float32)
        by_angle, by_range = _tables(self.angle_db), _tables(self.range_db)
        levels = np.empty(swath.samples.shape, np.float32)
        sides = levels[:, :count][:, ::-1], levels[:, count:]
        for start in range(0, len(swath), _CACHED_PINGS):
            pings = slice(start, start + _CACHED_PINGS)
            altitude_m, spacing_m = altitudes_m[pings], swath.spacing_m[pings].astype(np.float32)
            spacing_m = spacing_m if np.ptp(spacing_m) else spacing_m[:1]
            slant_m = np.outer(spacing_m, np.arange(0.5, count, dtype=np.float32))
            if swath.ground_range:
                slant_m = np.sqrt(slant_m**2 + altitude_m**2)
            angle = _table_index(np.arccosh(np.maximum(slant_m / altitude_m, 1)) / ANGLE_STEP - 0.5)
            distance = _table_index(np.log(slant_m / NEAREST_M) / RANGE_STEP)
            for side, view in enumerate(sides):
                level = by_angle[side].take(angle, mode="clip")
                view[pings] = level * by_range[side].take(distance, mode="clip")
        if swath.scale == "display":
            # Tone mapping leaves the sides of a real bed close; a side far below is past a bank.
            return np.maximum(levels, _DISPLAY_BALANCE * levels[:, ::-1])
        return levels


def measure_gain(swath: Swath) -> GainStatistics:
    """Count the echo levels of the pings whose `track.altitude_m` is known."""
    swath = as_amplitude(swath)
    known = np.isfinite(swath.track.altitude_m)
    if not known.any():
        return GainStatistics.empty()
    swath = swath if known.all() else swath[known]
    altitude_m = _usable(swath.track.altitude_m)
    widest = np.arcsinh((swath.spacing_m * swath.samples_per_side / altitude_m).max())
    angles = ANGLE_STEP * np.arange(min(int(widest / ANGLE_STEP) + 1, ANGLES) + 1)
    edges_m = np.outer(altitude_m, np.sinh(angles) if swath.ground_range else np.cosh(angles))
    means = _pool_pings(side_means(swath, edges_m))
    cell, side, angle = np.nonzero(means > 0)
    altitude = np.log(_pool_pings(altitude_m)[cell] / NEAREST_M) / ALTITUDE_STEP
    level = (20 * np.log10(means[cell, side, angle]) - _LOWEST_DB) / _LEVEL_STEP_DB
    bins = (side, np.rint(altitude).astype(int), angle, np.rint(level).astype(int))
    keys, counts = np.unique(
        np.ravel_multi_index(bins, _HISTOGRAM, mode="clip"), return_counts=True
    )
    return GainStatistics(keys.astype(np.int32), counts)


def fit_gain(statistics: GainStatistics) -> GainModel:
    """Fit smooth curves to the levels, with no weight on shadows, wrecks and other outliers.

    Where nothing was measured the curves stay level. A side with no echoes copies the other.
    """
    side, altitude, angle, level = np.unravel_index(statistics.keys, _HISTOGRAM)
    echoes = Echoes(altitude, angle, _LOWEST_DB + _LEVEL_STEP_DB * level, statistics.counts)
    # The systems are small, and BLAS threads spin for seconds if another program holds a core.
    with threadpool_limits(1):
        curves = fit_sides([echoes[own] for own in (side == 0, side == 1) if own.any()])
    curves = curves or [np.zeros(ANGLES + RANGES)]
    return GainModel(*np.hsplit(np.stack([curves[0], curves[-1]]), [ANGLES]))


def normalise_gain(swath: Swath, model: GainModel | None = None) -> Swath:
    """Divide out the beam pattern and the fall-off with range, so that plain seabed is 1.

    Args:
        swath: Pings with their altitude in the track, as `clean_pings` returns them.
        model: By default one is fitted to `swath`. Whatever stays at one range for most of the
            pings looks like gain, so fit it to a whole line, or better to a whole survey.
    """
    swath = as_amplitude(swath)
    if model is None:
        track = swath.track
        if not np.isfinite(track.altitude_m).any():
            track = replace(track, altitude_m=fill_altitude(track.altitude_m))
        model = fit_gain(measure_gain(replace(swath, track=track)))
    levels = model.levels(swath)
    return replace(swath, samples=np.divide(swath.samples, levels, out=levels))


def _usable(altitude_m: np.ndarray) -> np.ndarray:
    return np.maximum(altitude_m, NEAREST_M)


def _pool_pings(values: np.ndarray) -> np.ndarray:
    padding = [(0, -len(values) % _CELL_PINGS)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, padding, constant_values=np.nan)
    return known_mean(padded.reshape(-1, _CELL_PINGS, *values.shape[1:]), axis=1)


def _tables(curves_db: np.ndarray) -> np.ndarray:
    knots = np.arange(curves_db.shape[1])
    fine = np.arange(len(knots) * _TABLE_STEPS) / _TABLE_STEPS
    return 10 ** (np.array([np.interp(fine, knots, side) for side in curves_db], np.float32) / 20)


def _table_index(knot: np.ndarray) -> np.ndarray:
    return (knot * _TABLE_STEPS + 0.5).astype(np.intp)
