"""From what a log says about navigation to the transducer's `Track`, alike for all makers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from sonarkit.io.clock import steady_clock
from sonarkit.io.fixes import course_made_good, headings_at, is_fix, positions_at
from sonarkit.io.ground import Ground
from sonarkit.io.options import LogOptions
from sonarkit.io.series import changed, fill_gaps, positive, running_median, usual, wrapped
from sonarkit.model import LONGITUDE_LATITUDE, Track

_LONGEST_LAYBACK_M = 20_000.0
_SAME_PLACE_M = 0.5
_DEEPEST_M = 12_000.0
_NEAR_NORTH_DEG = 4.0


@dataclass(frozen=True)
class Series:
    """Logged positions [2, n] or headings [n]: one a ping, unless they have their own times."""

    values: np.ndarray
    time: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class Readings:
    """A log's navigation, uncleaned but for `time`. Each list is in order of preference.

    Attributes:
        sensor: Positions said to be the sonar's, which are often just the antenna's.
        ship: Positions of the ship's antenna.
        grid_m: What the format rounds positions to.
        antenna_arm_m: (starboard, forward) from the antenna to the ship's reference or tow point.
        transducer_arm_m: From there, or from the sonar's own position, to the transducer.
        yaw_deg: How far the transducer is turned to the right of the logged heading.
        zero_ship_heading: The log has a field for the ship's heading, and it is always zero.
    """

    time: np.ndarray
    dated: bool
    geographic: bool
    sensor: list[Series]
    headings: list[Series]
    altitude_m: np.ndarray
    ship: list[Series] = field(default_factory=list)
    grid_m: float = 0.0
    layback_m: np.ndarray | None = None
    antenna_arm_m: tuple[float, float] = (0.0, 0.0)
    transducer_arm_m: tuple[float, float] = (0.0, 0.0)
    yaw_deg: float = 0.0
    latency_s: float = 0.0
    zero_ship_heading: bool = False


def make_track(readings: Readings, options: LogOptions, notes: list[str]) -> Track:
    """Clean the navigation and move it to the transducer. Each choice made is added to `notes`."""
    clock = steady_clock(readings.time)
    geographic = _in_degrees(readings, notes)
    latency_s = readings.latency_s if options.latency_s is None else options.latency_s
    if latency_s:
        notes.append(f"fixes were taken to be {latency_s:g} s old when logged")
    sensor, ship = (
        _positions(sources, readings, clock, geographic, latency_s)
        for sources in (readings.sensor, readings.ship)
    )
    crs = LONGITUDE_LATITUDE if geographic else options.crs
    if crs is None and np.isfinite([sensor, ship]).any():
        notes.append("positions are metres in a coordinate system that the log does not name")
    ground = Ground.along(np.where(np.isnan(sensor), ship, sensor), geographic, crs)

    course = cache(
        lambda: course_made_good(clock, sensor if np.isfinite(sensor).any() else ship, ground)
    )
    heading = _headings(readings, clock, course, notes)
    apart = ground.metres(sensor - ship)
    if not options.layback_m and _fixed_to_north(apart, course, readings):
        turned = ship + ground.steps(apart, heading)
        sensor = np.where(np.isnan(turned), sensor, turned)
        notes.append("the recorder laid its tow offset due south; it was turned to lie astern")
    xy, arm = _tow_geometry(readings, options, sensor, ship, usual(np.hypot(*apart)) or 0.0, notes)
    if arm.any():
        # With no heading the offset has no direction, and the logged position is the best left.
        xy = xy + np.nan_to_num(ground.steps(arm, heading))
    return Track(
        time=readings.time,
        x=wrapped(xy[0]) if geographic else xy[0],
        y=xy[1],
        heading_deg=(heading + readings.yaw_deg) % 360,
        altitude_m=positive(readings.altitude_m, _DEEPEST_M),
        crs=crs if np.isfinite(xy).any() else None,
        dated=readings.dated,
    )


def _in_degrees(readings: Readings, notes: list[str]) -> bool:
    """Go by the header, unless the numbers plainly contradict it."""
    for source in readings.sensor + readings.ship:
        xy = source.values[:, is_fix(source.values, geographic=False)]
        if not xy.size:
            continue
        could_be_degrees = is_fix(xy, geographic=True).mean() > 0.5
        if readings.geographic and not could_be_degrees and np.median(np.abs(xy).max(axis=0)) > 360:
            notes.append("the header says degrees, but the positions can only be metres")
            return False
        if not readings.geographic and could_be_degrees:
            steps = np.abs(np.diff(xy)).max(axis=0)
            if len(moves := steps[steps > 0]) >= 10 and np.median(moves) < 1e-4:
                notes.append("the header says metres, but the positions move like degrees")
                return True
        break
    return readings.geographic


def _timed(
    source: Series, time: np.ndarray, clock: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pings' times, the source's rising times on the same clock, and its values."""
    if source.time is None:
        return clock, clock, source.values
    known = np.flatnonzero(np.isfinite(source.time))
    own, first = np.unique(source.time[known], return_index=True)
    return time - time[0], own - time[0], source.values[..., known[first]]


def _positions(
    sources: list[Series], readings: Readings, clock: np.ndarray, geographic: bool, latency_s: float
) -> np.ndarray:
    xy = np.full((2, len(clock)), np.nan)
    for source in sources:
        if np.isnan(xy).any():
            at, time, fixes = _timed(source, readings.time, clock)
            found = positions_at(at + latency_s, time, fixes, geographic, readings.grid_m)
            xy = np.where(np.isnan(xy), found, xy)
    return xy


def _headings(
    readings: Readings, clock: np.ndarray, course: Callable[[], np.ndarray], notes: list[str]
) -> np.ndarray:
    heading = np.full(len(clock), np.nan)
    for source in readings.headings:
        if np.isnan(heading).any():
            at, time, degrees = _timed(source, readings.time, clock)
            found = headings_at(at, time, np.where(degrees == 0, np.nan, degrees))
            heading = np.where(np.isnan(heading), found, heading)
    zero = readings.headings[0].values == 0
    compass_works = np.nan_to_num(readings.headings[0].values).any()
    logged = np.isfinite(heading)
    if not logged.all():
        heading = np.where(logged, heading, course())
        if not logged.any() and np.isfinite(heading).any():
            notes.append("no heading was logged, so the direction of the track stands in for it")
    if compass_works:
        # Then a run of zeros means north if a reading beside it says so, or else the track does.
        run, northward = np.cumsum(changed(zero)), np.abs(wrapped(heading)) < _NEAR_NORTH_DEG
        by_compass = np.bincount(run, logged & northward) > 0
        by_track = np.bincount(run, ~logged & northward) > np.bincount(run, ~logged) / 2
        heading[zero & (by_compass | by_track)[run]] = 0
    return heading


def _tow_geometry(
    readings: Readings,
    options: LogOptions,
    sensor: np.ndarray,
    ship: np.ndarray,
    apart_m: float,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray]:
    """The positions to start from, and the [2, n] metres starboard and forward to the sonar."""
    layback = _layback(readings, options)
    typical = usual(layback[layback != 0]) or 0.0
    corrected = apart_m > max(typical / 2, _SAME_PLACE_M) and not options.layback_m
    first, second = (ship, sensor) if options.layback_m else (sensor, ship)
    xy = np.where(np.isnan(first), second, first)
    # The pings whose position is still the antenna's.
    raw = np.isnan(sensor[0]) | (not corrected)
    if corrected and typical:
        notes.append(f"the layback of {typical:.1f} m is already in the logged positions")
    elif typical:
        notes.append(f"positions were moved astern by the layback, typically {typical:.1f} m")
    elif corrected:
        layback[:] = apart_m
    arm = np.outer([0, -1], layback * raw)

    if options.lever_arm_m is None:
        lever = np.outer(readings.antenna_arm_m, raw) + np.c_[list(readings.transducer_arm_m)]
    else:
        lever = np.outer(options.lever_arm_m, np.ones(len(raw)))
    if lever.any():
        starboard, forward = np.median(lever, axis=1)
        notes.append(f"lever arm applied: {starboard:.2f} m starboard, {forward:.2f} m forward")
    return xy, arm + lever


def _layback(readings: Readings, options: LogOptions) -> np.ndarray:
    count = len(readings.time)
    if options.layback_m is not None or readings.layback_m is None:
        return np.full(count, options.layback_m or 0, np.float64)
    # Writers disagree on the sign, and no towfish swims ahead of its ship.
    logged = positive(np.abs(readings.layback_m), _LONGEST_LAYBACK_M)
    known = np.isfinite(logged)
    if known.mean() < 0.05 or known.sum() < min(3, count):
        return np.zeros(count)
    logged = fill_gaps(logged, known)
    middle = running_median(logged, 5)
    return np.where(np.abs(logged - middle) > 1 + 0.2 * middle, middle, logged)


def _fixed_to_north(
    apart: np.ndarray, course: Callable[[], np.ndarray], readings: Readings
) -> bool:
    """Whether the sonar was put behind a ship taken to head north, whatever its real course."""
    no_heading = not np.nan_to_num(readings.headings[0].values).any()
    towed = np.hypot(*apart) > _SAME_PLACE_M
    if not (no_heading or readings.zero_ship_heading) or towed.mean() < 0.5:
        return False
    bearing = np.degrees(np.arctan2(*-apart[:, towed]))
    off_north = abs(np.median(bearing))
    if off_north > 30 or np.quantile(np.abs(bearing - np.median(bearing)), 0.9) > 1:
        return False
    # A sonar not exactly due south may be there by design, and then only a gross miss is proof.
    miss = np.quantile(np.abs(wrapped(course()[towed] - bearing)), 0.75)
    return bool(miss > (5 if off_north < 0.5 else 45))
