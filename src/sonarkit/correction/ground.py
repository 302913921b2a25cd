"""True distances: across the track from the altitude, and along it from the navigation."""

import math
from dataclasses import replace

import numpy as np

from sonarkit.correction._averages import mean_between, running_mean
from sonarkit.correction.bottom import fill_altitude
from sonarkit.errors import InputError, OptionError
from sonarkit.model import LONGITUDE_LATITUDE, Swath, Track

_SMOOTHING_S = 1.0
_ADRIFT_M_S, _ADRIFT_M = 0.05, 20.0


def to_ground_range(
    swath: Swath, *, pixel_m: float | None = None, reach_m: float | None = None
) -> Swath:
    """Take out the water column and lay each ping on a level bed, `track.altitude_m` below.

    A pixel is the mean of the samples that fall in it, so coarse pixels do not alias. Pings
    without an altitude borrow their neighbours'. A swath already in ground range is only resampled.

    Args:
        pixel_m: The spacing of the result. By default, the usual spacing of the samples.
        reach_m: How far each side extends. By default, as far as the pings do.
    """
    pixel_m = float(np.median(swath.spacing_m)) if pixel_m is None else pixel_m
    check_length("pixel_m", pixel_m)
    reach_m = ground_reach(swath) if reach_m is None else reach_m
    check_length("reach_m", reach_m)
    edges_m = np.arange(columns_per_side(reach_m, pixel_m) + 1, dtype=np.float32) * float(pixel_m)
    slant_m = np.sqrt(edges_m**2 + _height_m(swath)[:, None].astype(np.float32) ** 2)
    return replace(
        swath,
        samples=mean_between(swath, slant_m),
        spacing_m=np.full(len(swath), float(pixel_m)),
        ground_range=True,
    )


def ground_reach(swath: Swath) -> float:
    """The farthest that any ping reaches over the ground, in metres."""
    if len(swath) == 0:
        raise InputError(f"{swath.name} is empty; pass at least one ping")
    squares = (swath.spacing_m * swath.samples_per_side) ** 2 - _height_m(swath) ** 2
    return float(np.sqrt(np.maximum(squares, swath.spacing_m**2).max()))


def columns_per_side(reach_m: float, pixel_m: float) -> int:
    return max(math.ceil(reach_m / pixel_m - 1e-6), 1)


def check_length(name: str, metres: float) -> None:
    if not 0 < metres < math.inf:
        raise OptionError(f"{name} must be a positive number of metres, not {metres}")


def distance_run(track: Track) -> np.ndarray | None:
    """Metres along the track at each ping, or None without navigation or without movement.

    Steps are averaged as vectors over two seconds, so that jitter in the fixes adds no distance.
    """
    fixed = np.flatnonzero(np.isfinite(track.x) & np.isfinite(track.y))
    if len(fixed) < 2:
        return None
    # Steps as complex numbers; pings between two fixes share the step between them.
    pings = np.diff(fixed)
    steps = np.repeat(_steps(track[fixed]) / pings, pings)
    duration_s = np.ptp(track.time[fixed])
    if not np.abs(steps.cumsum()).max() > min(_ADRIFT_M_S * duration_s, _ADRIFT_M):
        return None
    leaps = is_leap(np.abs(steps))
    radius = int(np.clip(_SMOOTHING_S / max(np.median(np.diff(track.time)), 1e-3), 1, 50))
    smooth = running_mean(np.where(leaps, np.nan, np.stack([steps.real, steps.imag])).T, radius)
    lengths = np.where(leaps, np.abs(steps), np.hypot(*smooth.T))
    lengths = np.pad(lengths, (fixed[0], len(track) - 1 - fixed[-1]), mode="edge")
    return np.concatenate([[0.0], lengths.cumsum()])


def is_leap(steps_m: np.ndarray) -> np.ndarray:
    """Which steps between pings are breaks in the recording."""
    return steps_m > max(20 * float(np.median(steps_m)), 5.0)


def _height_m(swath: Swath) -> np.ndarray:
    return np.zeros(len(swath)) if swath.ground_range else fill_altitude(swath.track.altitude_m)


def _steps(track: Track) -> np.ndarray:
    if track.crs != LONGITUDE_LATITUDE:
        return np.diff(track.y) + 1j * np.diff(track.x)
    from pyproj import Geod

    bearing_deg, _, metres = Geod(ellps="WGS84").inv(
        track.x[:-1], track.y[:-1], track.x[1:], track.y[1:]
    )
    return metres * np.exp(1j * np.radians(bearing_deg))
