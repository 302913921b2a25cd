"""Steady a log's track, and split it at gaps and turns."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sonarkit.errors import NavigationError, warn
from sonarkit.geometry import path_length, project, track_crs, transform_points
from sonarkit.model import LONGITUDE_LATITUDE, Track

_FEWEST_PINGS = 8
_SHORTEST_M = 3.0
_TOP_SPEED_M_S = 15.0
_TURN_DEG = 75.0
_SMOOTHING_S = (0.5, 1.0, 2.0, 4.0, 8.0)


@dataclass(frozen=True, eq=False)
class Stretch:
    """Pings of one file with no gap among them.

    Attributes:
        first_ping: Where it starts in the file. Every other ping number counts from here.
        track: Steadied, in longitude and latitude or in metres without a CRS.
        reach_m: The largest ground range.
        lines: Start and stop of each survey line. The pings between lines are turns.
        from_sonar: False for a GeoTIFF strip, whose track is only its long axis.
    """

    first_ping: int
    track: Track
    reach_m: float
    lines: list[tuple[int, int]]
    from_sonar: bool = True

    def __len__(self) -> int:
        return len(self.track)


def split_track(track: Track, reach_m: np.ndarray, name: str) -> list[Stretch]:
    """The stretches of a log that can go on a map. `reach_m` is each ping's range."""
    crs = track_crs(track)
    xy = transform_points(np.column_stack([track.x, track.y]), track.crs, crs)
    time = _even_time(track.time)
    stretches = []
    for pings in _believable(_between_gaps(xy, time), xy, time):
        steady = _steady_positions(xy[pings], time[pings])
        if np.hypot(*np.ptp(steady, axis=0)) < _SHORTEST_M:
            continue
        x, y = transform_points(steady, crs, LONGITUDE_LATITUDE).T
        part = replace(track[pings], x=x, y=y, crs=crs and LONGITUDE_LATITUDE)
        part = replace(part, heading_deg=_steady_heading(part, crs, time[pings], name))
        reach = float(np.nanmax(reach_m[pings]))
        stretches.append(Stretch(pings.start, part, reach, _between_turns(steady, reach)))
    if not stretches:
        raise NavigationError(
            f"{name} has too few pings, or the sonar hardly moved; use sonarkit waterfall on it"
        )
    if lost := len(track) - sum(map(len, stretches)):
        warn(f"{name}: {lost:,} pings with no believable position or no movement are not mapped")
    return stretches


def _even_time(time: np.ndarray) -> np.ndarray:
    """Spread pings that share a time stamp, as from a clock that counts whole seconds."""
    pings = np.arange(len(time))
    ticks = np.flatnonzero(np.diff(time, prepend=-np.inf))
    if len(ticks) < 2:
        return pings * 0.1
    past_last = np.maximum(pings - ticks[-1], 0) * np.median(np.diff(time[ticks]) / np.diff(ticks))
    return np.interp(pings, ticks, time[ticks] - time[0]) + past_last


def _between_gaps(xy: np.ndarray, time: np.ndarray) -> list[slice]:
    steps, waits = np.hypot(*np.diff(xy, axis=0).T), np.diff(time)
    if np.isfinite(steps).sum() < _FEWEST_PINGS:
        return []
    joined = (steps <= max(2.0, 8 * np.nanmedian(steps))) & (waits > 0)
    joined &= waits <= max(5.0, 10 * np.median(waits))
    edges = [0, *(np.flatnonzero(~joined) + 1).tolist(), len(xy)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop - start >= _FEWEST_PINGS]


def _believable(parts: list[slice], xy: np.ndarray, time: np.ndarray) -> list[slice]:
    """Drop runs of fixes that no boat could have reached from the longest part."""
    if not parts:
        return []
    longest = max(parts, key=lambda part: part.stop - part.start)

    def reachable(part: slice) -> bool:
        nearest = min(max(part.start, longest.start), longest.stop - 1)
        own = min(max(nearest, part.start), part.stop - 1)
        distance = np.hypot(*(xy[own] - xy[nearest]))
        return bool(distance < 500 + _TOP_SPEED_M_S * abs(time[own] - time[nearest]))

    return [part for part in parts if reachable(part)]


def _steady_positions(xy: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Smooth just enough that the speed is steady: hardly at all, for good navigation."""
    steady = smooth(xy, time, _SMOOTHING_S[0])
    for seconds in _SMOOTHING_S[1:]:
        steadier = smooth(xy, time, seconds)
        jitter, step = (np.hypot(*np.diff(v, axis=0).T) for v in (steady - steadier, steadier))
        if np.median(jitter) < 0.03 * np.median(step):
            break
        steady = steadier
    return steady


def _steady_heading(track: Track, crs: str | None, time: np.ndarray, name: str) -> np.ndarray:
    """The logged heading without its jitter, or the course where it is plainly not a heading."""
    north = project(replace(track, heading_deg=np.zeros(len(track))), crs)
    velocity = np.gradient(smooth(north.xy, time, 2.0), axis=0)
    course = np.arctan2(*((velocity * v).sum(axis=1) for v in (north.starboard, north.forward)))
    heading = np.where(np.isfinite(track.heading_deg), np.radians(track.heading_deg), course)
    if np.average(np.cos(heading - course), weights=np.hypot(*velocity.T)) < 0.5:
        warn(f"{name}: the logged heading is far from the course, so the course is used instead")
        heading = course
    return np.degrees(smooth(np.unwrap(heading)[:, None], time, 0.4)[:, 0]) % 360


def smooth(values: np.ndarray, time: np.ndarray, seconds: float) -> np.ndarray:
    """A Gaussian filter over uneven time for (N, k) values, which does not cut corners."""
    even = np.linspace(time[0], time[-1], len(time))
    width = min(seconds / (even[1] - even[0]), len(time) / 8)
    margin = int(8 * width) + 1
    smoothed = []
    for column in values.T:
        padded = np.pad(np.interp(even, time, column), margin, "reflect", reflect_type="odd")
        once = gaussian_filter1d(padded, width)
        # Smoothing what was taken off, and putting it back, keeps a steady curve exactly.
        twiced = once + gaussian_filter1d(padded - once, width)
        smoothed.append(np.interp(time, even, twiced[margin:-margin]))
    return np.column_stack(smoothed)


def _between_turns(xy: np.ndarray, reach_m: float) -> list[tuple[int, int]]:
    """A turn is a large change of course, so tight that the swath folds over on the inside."""
    distance = path_length(xy)
    step_m = reach_m / 20
    stations = np.arange(0, distance[-1], step_m)
    if len(stations) < 8:
        return [(0, len(xy))]
    path = np.column_stack([np.interp(stations, distance, column) for column in xy.T])
    course = np.unwrap(np.arctan2(*np.gradient(path, axis=0).T))
    turning = np.gradient(gaussian_filter1d(course, 2, mode="nearest"))
    tight = np.abs(turning) > step_m / reach_m
    edges = np.flatnonzero(np.diff(tight, prepend=False, append=False)).reshape(-1, 2)
    turns = [edge for edge in edges if abs(turning[slice(*edge)].sum()) > np.radians(_TURN_DEG)]
    bounds = np.concatenate([[0], *turns, [len(stations) + 1]]).reshape(-1, 2) * step_m
    lines = np.searchsorted(distance, bounds[bounds[:, 1] - bounds[:, 0] > reach_m / 2])
    return [(int(start), int(stop)) for start, stop in lines] or [(0, len(xy))]
