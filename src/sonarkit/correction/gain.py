"""Empirical gain normalisation: learn how bright plain seabed is at each angle and range.

Angles are held as `acosh(slant range / altitude)`. That is the angle from the vertical near the
nadir, where beam patterns change quickly, and the logarithm of the range far from it.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy import linalg, sparse

from sonarkit.correction._averages import known_mean, side_means
from sonarkit.correction.bottom import fill_altitude
from sonarkit.correction.scale import as_amplitude
from sonarkit.model import Swath

_CELL_PINGS = 8
_ANGLE_STEP, _ANGLES = 0.04, 192
_NEAREST_M = 0.1
_ALTITUDE_STEP, _ALTITUDES = 0.03, 320
_RANGE_STEP, _RANGES = 0.08, 128
_LOWEST_DB, _LEVEL_STEP_DB, _LEVELS = -256.0, 0.5, 1024
_HISTOGRAM = (2, _ALTITUDES, _ANGLES, _LEVELS)
_TABLE_STEPS = 32
_DISPLAY_BALANCE = 0.75
_SHADOW_DB, _NEAR_ANGLE = 6.0, 1.2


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
        altitude_m = _usable(fill_altitude(swath.track.altitude_m))[:, None].astype(np.float32)
        spacing_m = swath.spacing_m[: 1 if np.all(swath.spacing_m == swath.spacing_m[:1]) else None]
        slant_m = np.outer(spacing_m, np.arange(count) + 0.5).astype(np.float32)
        if swath.ground_range:
            slant_m = np.sqrt(slant_m**2 + altitude_m**2)
        angle = _table_index(np.arccosh(np.maximum(slant_m / altitude_m, 1)) / _ANGLE_STEP - 0.5)
        distance = _table_index(np.log(slant_m / _NEAREST_M) / _RANGE_STEP)
        levels = np.empty(swath.samples.shape, np.float32)
        for side, view in enumerate([levels[:, :count][:, ::-1], levels[:, count:]]):
            np.multiply(
                _table(self.angle_db[side]).take(angle, mode="clip"),
                _table(self.range_db[side]).take(distance, mode="clip"),
                out=view,
            )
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
    angles = _ANGLE_STEP * np.arange(min(int(widest / _ANGLE_STEP) + 1, _ANGLES) + 1)
    edges_m = np.outer(altitude_m, np.sinh(angles) if swath.ground_range else np.cosh(angles))
    means = _pool_pings(side_means(swath, edges_m))
    cell, side, angle = np.nonzero(means > 0)
    altitude = np.log(_pool_pings(altitude_m)[cell] / _NEAREST_M) / _ALTITUDE_STEP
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
    everything = _Echoes(altitude, angle, _LOWEST_DB + _LEVEL_STEP_DB * level, statistics.counts)
    sides = [everything[own] for own in (side == 0, side == 1) if own.any()]
    fits = [_fit_side(echoes) for echoes in sides]
    curves = [curve for curve, _ in fits] or [np.zeros(_ANGLES + _RANGES)]
    for index, (echoes, opposite) in enumerate(zip(sides, fits[::-1], strict=True)):
        shaded = _in_long_shadow(echoes, *opposite)
        if echoes.counts[shaded].sum() > 0.03 * echoes.counts.sum():
            curves[index] = _fit_side(echoes[~shaded])[0]
    return GainModel(*np.hsplit(np.stack([curves[0], curves[-1]]), [_ANGLES]))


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
    return np.maximum(altitude_m, _NEAREST_M)


def _pool_pings(values: np.ndarray) -> np.ndarray:
    padding = [(0, -len(values) % _CELL_PINGS)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, padding, constant_values=np.nan)
    return known_mean(padded.reshape(-1, _CELL_PINGS, *values.shape[1:]), axis=1)


def _table(curve_db: np.ndarray) -> np.ndarray:
    knots = np.arange(len(curve_db))
    fine_db = np.interp(np.arange(len(knots) * _TABLE_STEPS) / _TABLE_STEPS, knots, curve_db)
    return (10 ** (fine_db / 20)).astype(np.float32)


def _table_index(knot: np.ndarray) -> np.ndarray:
    knot *= _TABLE_STEPS
    knot += 0.5
    return knot.astype(np.int32)


@dataclass(frozen=True, eq=False)
class _Echoes:
    """The filled bins of one side's histogram."""

    altitude: np.ndarray
    angle: np.ndarray
    level_db: np.ndarray
    counts: np.ndarray

    def __getitem__(self, bins: np.ndarray) -> Self:
        return type(self)(*(column[bins] for column in vars(self).values()))

    def range_knot(self) -> np.ndarray:
        log_range = self.altitude * _ALTITUDE_STEP + np.log(
            np.cosh((self.angle + 0.5) * _ANGLE_STEP)
        )
        return np.minimum(log_range / _RANGE_STEP, _RANGES - 2)

    def design(self) -> sparse.csr_array:
        """For each bin, its own knot of the angle curve and the two nearest of the range curve."""
        share, knot = np.modf(self.range_knot())
        columns = np.stack([self.angle, _ANGLES + knot, _ANGLES + knot + 1], axis=1).astype(int)
        values = np.stack([np.ones(len(share)), 1 - share, share], axis=1)
        return sparse.csr_array(
            (values.ravel(), columns.ravel(), 3 * np.arange(len(share) + 1)),
            shape=(len(share), _ANGLES + _RANGES),
        )


def _fit_side(echoes: _Echoes) -> tuple[np.ndarray, float]:
    """Both curves end to end, and the spread about them. Huber's weights lead into Tukey's."""
    places = echoes.altitude * _ANGLES + echoes.angle
    _, first, place = np.unique(places, return_index=True, return_inverse=True)
    design, counts = echoes[first].design(), echoes.counts
    mean_db = np.average(echoes.level_db, weights=counts)
    level_db = echoes.level_db - mean_db
    weights, spread_db = counts.astype(float), 1.0
    for iteration in range(12):
        normal = (design.T @ (design * np.bincount(place, weights)[:, None])).toarray()
        curves = linalg.cho_solve(
            linalg.cho_factor(normal + spread_db**2 * _roughness()),
            design.T @ np.bincount(place, weights * level_db),
        )
        error_db = np.abs(level_db - (design @ curves)[place])
        spread_db = max(1.5 * _weighted_median(error_db, counts), _LEVEL_STEP_DB)
        if iteration < 6:
            weights = counts * np.minimum(0.5 * spread_db / (error_db + 1e-9), 1)
        else:
            weights = counts * np.maximum(1 - (error_db / (4 * spread_db)) ** 2, 0) ** 2
    curves[:_ANGLES] += mean_db
    return curves, spread_db


def _in_long_shadow(echoes: _Echoes, opposite: np.ndarray, spread_db: float) -> np.ndarray:
    """Which bins are far darker than the other side, at ranges where some are not.

    Behind a bank or a wreck, shadow can be the majority, and then no robust fit rejects it.
    """
    above_db = echoes.level_db - echoes.design() @ opposite
    near = echoes.angle <= max(_NEAR_ANGLE / _ANGLE_STEP, echoes.angle.min())
    above_db -= _weighted_median(above_db[near], echoes.counts[near])
    knot, dark_db = echoes.range_knot().astype(int), -min(4 * spread_db, _SHADOW_DB)
    lit = np.bincount(knot, echoes.counts * (above_db > dark_db / 2))
    return (above_db < dark_db) & (lit > 0.1 * np.bincount(knot, echoes.counts))[knot]


@cache
def _roughness() -> np.ndarray:
    """The prior's precision. The bends allowed, in dB a knot, are widest near the nadir."""
    angle_bend_db = 0.03 + np.exp(-_ANGLE_STEP * np.arange(_ANGLES - 2) / 0.35)
    blocks = []
    for knots, bend_db in ((_ANGLES, angle_bend_db[:, None]), (_RANGES, 0.1)):
        bends = np.diff(np.eye(knots), 2, axis=0) / bend_db
        slopes = np.diff(np.eye(knots), axis=0)
        blocks.append(bends.T @ bends + slopes.T @ slopes + 1e-6 * np.eye(knots))
    return linalg.block_diag(*blocks)


def _weighted_median(values_db: np.ndarray, counts: np.ndarray) -> float:
    step_db, lowest_db = 0.05, float(values_db.min())
    running = np.bincount(((values_db - lowest_db) / step_db).astype(int), counts).cumsum()
    return lowest_db + step_db * (float(np.searchsorted(running, running[-1] / 2)) + 0.5)
