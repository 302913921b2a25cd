"""Fit a curve over angle and a curve over range to the echo levels of each side."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import linalg, ndimage, sparse

# Altitude and range are in natural logarithms, counted from NEAREST_M.
NEAREST_M = 0.1
ANGLE_STEP, ANGLES = 0.04, 192
ALTITUDE_STEP, ALTITUDES = 0.03, 320
RANGE_STEP, RANGES = 0.08, 128

_ALTITUDES_A_BAND = 4
_UNKNOWNS = ANGLES + RANGES + ALTITUDES // _ALTITUDES_A_BAND
_LEAST_SPREAD_DB = 0.5
_SHADOW_DB, _NEAR_ANGLE = 6.0, 1.2
_TILTS_DB = np.linspace(-30, 30, 241)


@dataclass(frozen=True, eq=False)
class Echoes:
    """The filled bins of one side's histogram. `altitude` and `angle` count steps."""

    altitude: np.ndarray
    angle: np.ndarray
    level_db: np.ndarray
    counts: np.ndarray

    def __getitem__(self, bins: np.ndarray) -> Self:
        return type(self)(*(column[bins] for column in vars(self).values()))

    def range_knot(self) -> np.ndarray:
        log_range = self.altitude * ALTITUDE_STEP + _log_secant(self.angle)
        return np.minimum(log_range / RANGE_STEP, RANGES - 2)

    def excess_db(self, curves: np.ndarray) -> np.ndarray:
        by_range = np.interp(self.range_knot(), np.arange(RANGES), curves[ANGLES:])
        return self.level_db - curves[self.angle] - by_range


def fit_sides(sides: list[Echoes]) -> list[np.ndarray]:
    """For each side, its angle curve and its range curve end to end, in dB."""
    fits = [_fit(echoes) for echoes in sides]
    curves = []
    for echoes, (own, _), opposite in zip(sides, fits, fits[::-1], strict=True):
        shaded = _in_long_shadow(echoes, *opposite)
        matters = echoes.counts[shaded].sum() > 0.03 * echoes.counts.sum()
        curves.append(_fit(echoes[~shaded])[0] if matters else own)
    return curves


def _fit(echoes: Echoes) -> tuple[np.ndarray, float]:
    """The curves, and the spread of the levels about them."""
    curves = _fit_shapes(echoes)
    curves += _fit_tilt(echoes, echoes.excess_db(curves)) * _log_altitude_curves(echoes)
    excess_db = echoes.excess_db(curves)
    middle_db = _weighted_median(excess_db, echoes.counts)
    for _ in range(3):
        weights, spread_db = _robust_weights(excess_db - middle_db, echoes.counts, strict=True)
        middle_db = np.average(excess_db, weights=weights)
    curves[:ANGLES] += middle_db
    return curves, spread_db


def _fit_shapes(echoes: Echoes) -> np.ndarray:
    """Smooth curves by reweighted least squares.

    Each band of altitude has a free level, so that mud in the hollows does not bend the curves.
    """
    places = echoes.altitude * ANGLES + echoes.angle
    _, first, place = np.unique(places, return_index=True, return_inverse=True)
    design = _design(echoes[first])
    level_db = echoes.level_db - np.average(echoes.level_db, weights=echoes.counts)
    weights, spread_db = echoes.counts.astype(float), 1.0
    for iteration in range(9):
        normal = (design.T @ (design * np.bincount(place, weights)[:, None])).toarray()
        normal += spread_db**2 * _prior()
        unknowns = linalg.cho_solve(
            linalg.cho_factor(normal, overwrite_a=True),
            design.T @ np.bincount(place, weights * level_db),
        )
        error_db = level_db - (design @ unknowns)[place]
        weights, spread_db = _robust_weights(error_db, echoes.counts, strict=iteration > 3)
    return unknowns[: ANGLES + RANGES]


def _design(echoes: Echoes) -> sparse.csr_array:
    """For each bin: its angle's knot, the two nearest knots of range, and its band of altitude."""
    share, knot = np.modf(echoes.range_knot())
    band = ANGLES + RANGES + echoes.altitude // _ALTITUDES_A_BAND
    columns = np.stack([echoes.angle, ANGLES + knot, ANGLES + knot + 1, band], axis=1).astype(int)
    ones = np.ones(len(share))
    values = np.stack([ones, 1 - share, share, ones], axis=1)
    starts = 4 * np.arange(len(share) + 1)
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(share), _UNKNOWNS))


@cache
def _prior() -> np.ndarray:
    """Precisions. The bends allowed, in dB a knot, are widest near the nadir."""
    angle_bend_db = 0.03 + np.exp(-ANGLE_STEP * np.arange(ANGLES - 2) / 0.35)
    blocks = []
    for knots, bend_db in ((ANGLES, angle_bend_db[:, None]), (RANGES, 0.1)):
        bends = np.diff(np.eye(knots), 2, axis=0) / bend_db
        slopes = np.diff(np.eye(knots), axis=0)
        blocks.append(bends.T @ bends + slopes.T @ slopes + 1e-6 * np.eye(knots))
    return linalg.block_diag(*blocks, 0.1 * np.eye(_UNKNOWNS - ANGLES - RANGES))


def _fit_tilt(echoes: Echoes, excess_db: np.ndarray) -> float:
    """How the level changes with log altitude, which no single ping can show.

    Least squares would take a sediment that follows the depth for gain. The true slope is instead
    the one that best lines up the histograms of different altitudes, and of close ones above all.
    """
    step_db = 0.2
    level = ((excess_db - excess_db.min()) / step_db).astype(int)
    altitude = echoes.altitude - echoes.altitude.min()
    histograms = sparse.coo_array((echoes.counts.astype(float), (altitude, level))).toarray()
    histograms = ndimage.gaussian_filter1d(histograms, 1.5, axis=1, mode="constant")
    # The autocorrelation: how well histograms overlap, by difference in altitude and in level.
    rows, columns = histograms.shape
    overlaps = np.fft.irfft2(np.abs(np.fft.rfft2(histograms, (2 * rows, 2 * columns))) ** 2)
    overlaps = np.fft.fftshift(overlaps[:rows], axes=1)
    lags_db = step_db * np.arange(-columns, columns)
    agreement = 1e-6 * overlaps[0].max() * np.ones(len(_TILTS_DB))
    for apart in range(1, rows):
        overlap = np.interp(_TILTS_DB * apart * ALTITUDE_STEP, lags_db, overlaps[apart], 0, 0)
        agreement += (np.exp(-apart / 6) + 0.03) * overlap
    return float(_TILTS_DB[np.argmax(agreement * (1 - (_TILTS_DB / 300) ** 2))])


def _log_altitude_curves(echoes: Echoes) -> np.ndarray:
    """Two curves whose sum is the log of the altitude, and which are level beyond the echoes."""
    knot = echoes.range_knot()
    angles = np.arange(ANGLES).clip(echoes.angle.min(), echoes.angle.max())
    ranges = np.arange(RANGES).clip(np.floor(knot.min()), np.ceil(knot.max()))
    return np.concatenate([-_log_secant(angles), RANGE_STEP * ranges])


def _in_long_shadow(echoes: Echoes, opposite: np.ndarray, spread_db: float) -> np.ndarray:
    """Which bins are far darker than the other side, at ranges where some are not.

    Behind a bank or a wreck, shadow can be the majority, and then no robust fit rejects it.
    """
    above_db = echoes.excess_db(opposite)
    near = echoes.angle <= max(_NEAR_ANGLE / ANGLE_STEP, echoes.angle.min())
    above_db -= _weighted_median(above_db[near], echoes.counts[near])
    knot, dark_db = echoes.range_knot().astype(int), -min(4 * spread_db, _SHADOW_DB)
    lit = np.bincount(knot, echoes.counts * (above_db > dark_db / 2))
    return (above_db < dark_db) & (lit > 0.1 * np.bincount(knot, echoes.counts))[knot]


def _log_secant(angle: np.ndarray) -> np.ndarray:
    return np.log(np.cosh((angle + 0.5) * ANGLE_STEP))


def _robust_weights(
    error_db: np.ndarray, counts: np.ndarray, *, strict: bool
) -> tuple[np.ndarray, float]:
    """Huber's weights, or Tukey's if `strict`, and the spread that they are scaled by."""
    error_db = np.abs(error_db)
    spread_db = max(1.5 * _weighted_median(error_db, counts), _LEAST_SPREAD_DB)
    if strict:
        return counts * np.maximum(1 - (error_db / (4 * spread_db)) ** 2, 0) ** 2, spread_db
    return counts * np.minimum(0.5 * spread_db / (error_db + 1e-9), 1), spread_db


def _weighted_median(values_db: np.ndarray, counts: np.ndarray) -> float:
    step_db, lowest_db = 0.05, float(values_db.min())
    running = np.bincount(((values_db - lowest_db) / step_db).astype(int), counts).cumsum()
    return lowest_db + step_db * (float(np.searchsorted(running, running[-1] / 2)) + 0.5)
