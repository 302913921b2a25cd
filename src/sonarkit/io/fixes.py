"""From logged fixes and headings to one clean value for each ping.

Every repair is triggered by the fault that it mends, so good navigation passes unchanged.
"""

from collections.abc import Iterator

import numpy as np

from sonarkit.io.ground import Ground, metres_per_unit
from sonarkit.io.series import changed, distance_to, running_median, wrapped

_LONGEST_BRIDGE_S = 30.0
_LONGEST_EXTRAPOLATION_S = 3.0
_PAUSE_S = 5.0
_WILD_M, _WILD_STEPS, _WILD_WINDOW = 3.0, 6, 11
_COARSEST_GRID_M = 20.0
_WIDEST_SMOOTHING_S = 5.0
_LONGEST_HEADING_HOLD_S = 2.0
_COURSE_HALF_WINDOW_S = 3.0
_SLOWEST_M_S = 0.1


def is_fix(xy: np.ndarray, geographic: bool) -> np.ndarray:
    """Whether each column of [2, n] is a position. (0, 0) means that there was none."""
    limits = [[360], [90]] if geographic else [[1e9], [1e9]]
    return (np.abs(xy) <= limits).all(axis=0) & (xy != 0).any(axis=0)


def positions_at(
    at: np.ndarray, time: np.ndarray, xy: np.ndarray, geographic: bool, grid_m: float = 0.0
) -> np.ndarray:
    """[2, len(at)] positions from fixes at rising times; NaN where none is near in time.

    Longitudes come back unwrapped. `grid_m` is the format's rounding, where that is known.
    """
    valid = is_fix(xy, geographic)
    time, xy = time[valid], xy[:, valid]
    if not len(time):
        return np.full((2, len(at)), np.nan)
    scale = metres_per_unit(np.median(xy[1], keepdims=True), geographic)
    if geographic:
        middle = np.sort(xy[0])[len(time) // 2]
        xy[0] -= 360 * np.rint((xy[0] - middle) / 360)
    sound = _not_wild(time, xy * scale)
    if sound.any():
        time, xy = time[sound], xy[:, sound]

    fresh = changed(*xy)
    held = (np.diff(np.flatnonzero(fresh), append=len(fresh)) > 1).mean() > 0.1
    steps = np.abs(np.diff(xy[:, fresh] * scale))
    grid_m = grid_m or (_grid_of(steps) if held else 0.0)
    if fresh.sum() < 2:
        positions, interval = np.repeat(xy[:, :1], len(at), axis=1), 0.0
    else:
        intervals = np.diff(time[fresh])
        interval = float(np.median(intervals))
        rounded = np.quantile(steps.max(axis=0), 0.9) < 1.5 * grid_m
        current = _still_true(time, fresh, np.hypot(*steps), 0 if rounded else 3 * interval)
        time, xy = time[current], xy[:, current]
        if held and not rounded:
            # The first fix was already old when logging began.
            time[0] = min(time[0], time[1] - interval)
        positions = _interpolate(at, time, xy)
        if grid_m:
            speed = np.median(np.hypot(*steps) / intervals)
            positions = _smooth(at, positions, min(4 * grid_m / speed, _WIDEST_SMOOTHING_S))

    before, after = distance_to(time, at)
    near = np.minimum(before, after) <= max(
        _LONGEST_EXTRAPOLATION_S, min(interval, _LONGEST_BRIDGE_S)
    )
    return np.where(near | (before + after <= _LONGEST_BRIDGE_S), positions, np.nan)


def _not_wild(time: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """False for a fix, or a burst of up to five, that jumps off the track and back."""
    fresh = changed(*metres)
    points = metres[:, fresh]
    steps = np.hypot(*np.diff(points))
    if steps.max(initial=0) <= _WILD_M:
        return np.ones(len(time), bool)
    if points.shape[1] < 5:
        # Too few to judge by their steps, so go by what no survey vessel could do.
        off = np.hypot(*(metres - np.sort(metres)[:, [len(time) // 2]]))
        return off <= 1000 + 50 * (time[-1] - time[0])
    middle = np.stack([running_median(axis, _WILD_WINDOW) for axis in points])
    usual_step = running_median(np.r_[steps[0], steps], 2 * _WILD_WINDOW + 1)
    sound = np.hypot(*(points - middle)) <= _WILD_M + _WILD_STEPS * usual_step
    return sound[np.cumsum(fresh) - 1]


def _grid_of(steps: np.ndarray) -> float:
    """The size of the grid that positions were rounded to, from their [2, n] steps, or 0."""
    grids = []
    for axis in steps:
        moves = axis[axis > 0]
        if len(moves) < 4:
            continue
        smallest = moves.min()
        # At speed even the smallest step spans several cells; then differences show the cell.
        gaps = np.diff(np.unique(moves))
        grid = min(smallest, gaps[gaps > smallest / 50].min(initial=np.inf))
        if np.abs(moves / grid - np.rint(moves / grid)).max() > 0.05:
            return 0.0
        grids.append(grid)
    # Equal steps in one direction are a steady course, and no sign of a grid.
    turns = np.abs(wrapped(np.diff(np.degrees(np.arctan2(*steps))))) > 0.5
    if not grids or turns.mean() < 0.05 or max(grids) > _COARSEST_GRID_M:
        return 0.0
    return float(max(grids))


def _still_true(
    time: np.ndarray, fresh: np.ndarray, steps_m: np.ndarray, stale_s: float
) -> np.ndarray:
    """The fresh fixes, and those repeats that mean that the vessel had not moved.

    A hold of up to `stale_s` is a wait for the next fix. A longer one is a stop, or just the
    rounding, unless it ends in a jump: then the receiver had frozen.
    """
    starts = np.flatnonzero(fresh)
    ends = np.r_[starts[1:], len(time)] - 1
    paused = time[starts[1:]] - time[ends[:-1]] > _PAUSE_S
    no_jump = np.r_[(steps_m <= 2.5 * np.median(steps_m)) | paused, True]
    stopped = no_jump & (time[ends] - time[starts] > stale_s)
    return fresh | stopped[np.cumsum(fresh) - 1]


def _interpolate(at: np.ndarray, time: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Linear between the fixes, and carried on briefly past the ends."""
    positions = np.stack([np.interp(at, time, axis) for axis in xy])
    if time[-1] > time[0]:
        for end, inner in ((0, min(time[0] + 1, time[-1])), (-1, max(time[-1] - 1, time[0]))):
            there = np.array([np.interp(inner, time, axis) for axis in xy])
            velocity = (xy[:, end] - there) / (time[end] - inner)
            beyond = at < time[0] if end == 0 else at > time[-1]
            positions[:, beyond] += velocity[:, None] * (at[beyond] - time[end])
    return positions


def _stretches(clock: np.ndarray) -> Iterator[slice]:
    """The runs of pings between pauses in logging."""
    steps = np.diff(clock)
    pause = max(_PAUSE_S, 5 * np.median(steps)) if len(steps) else 0
    breaks = np.flatnonzero((steps > pause) | (steps < 0)) + 1
    return map(slice, [0, *breaks], [*breaks, len(clock)])


def _smooth(clock: np.ndarray, xy: np.ndarray, sigma_s: float) -> np.ndarray:
    """Take the stairs out of a track with a kernel that keeps parabolas, and so turns."""
    smooth = xy.copy()
    for run in _stretches(clock):
        time = clock[run]
        if len(time) < 5 or time[-1] <= time[0]:
            continue
        even, step = np.linspace(time[0], time[-1], len(time), retstep=True)
        half = int(np.clip(4 * sigma_s / step, 2, min(len(time) - 1, 2000)))
        taps = np.arange(-half, half + 1) / half
        bell = np.exp(-8 * taps**2)
        kernel = bell * ((bell * taps**4).sum() - (bell * taps**2).sum() * taps**2)
        kernel /= kernel.sum()
        for axis, out in zip(xy[:, run], smooth[:, run], strict=True):
            values = np.interp(even, time, axis - axis[0])
            padded = np.r_[_continued(values[::-1], half)[::-1], values, _continued(values, half)]
            out[:] = axis[0] + np.interp(time, even, np.convolve(padded, kernel, "valid"))
    return smooth


def _continued(values: np.ndarray, count: int) -> np.ndarray:
    """`count` more values, along a fit to the last ones."""
    fit = np.polyfit(np.arange(-count, 1), values[-count - 1 :], 2 if count > 8 else 1)
    return np.polyval(fit, np.arange(1, count + 1))


def course_made_good(clock: np.ndarray, xy: np.ndarray, ground: Ground) -> np.ndarray:
    """The direction of travel at each ping, carried across stops. NaN if it never moves."""
    velocity = np.zeros_like(xy)
    known = np.flatnonzero(np.isfinite(xy[0]))
    for run in _stretches(clock[known]) if len(known) else ():
        pings = known[run]
        time = clock[pings]
        # The window shrinks towards the ends, where a one-sided chord would lag in a turn.
        half = np.clip(np.minimum(time - time[0], time[-1] - time), 1.0, _COURSE_HALF_WINDOW_S)
        early, late = np.maximum(time - half, time[0]), np.minimum(time + half, time[-1])
        chord = [np.interp(late, time, a) - np.interp(early, time, a) for a in xy[:, pings]]
        velocity[:, pings] = chord / np.maximum(late - early, 1e-3)
    east, north = ground.metres(velocity)
    course = np.where(
        np.hypot(east, north) > _SLOWEST_M_S, np.degrees(np.arctan2(east, north)), np.nan
    )
    return headings_at(clock, clock, course, np.inf)


def headings_at(
    at: np.ndarray, time: np.ndarray, degrees: np.ndarray, reach_s: float = 2.0
) -> np.ndarray:
    """Headings in [0, 360), interpolated the short way round; NaN beyond `reach_s` of any."""
    known = np.abs(degrees) <= 720
    time, degrees = time[known], degrees[known]
    if not len(time):
        return np.full(len(at), np.nan)
    fresh = changed(degrees)
    if fresh.mean() < 0.75:
        # The compass is slower than the sonar. A long hold is a steady course, and stays.
        starts = time[fresh]
        hold = np.diff(starts, append=np.inf)[np.cumsum(fresh) - 1]
        news = fresh | (hold > _LONGEST_HEADING_HOLD_S)
        time, degrees = time[news], degrees[news]
    before, after = distance_to(time, at)
    last = np.maximum(np.searchsorted(time, at, side="right") - 1, 0)
    turn = wrapped(np.diff(degrees, append=degrees[-1]))[last]
    between = np.isfinite(before + after) & (before > 0)
    share = np.divide(before, before + after, out=np.zeros(len(at)), where=between)
    headings = (degrees[last] + share * turn) % 360 % 360  # A tiny negative first gives 360.
    return np.where(np.minimum(before, after) <= reach_s, headings, np.nan)
