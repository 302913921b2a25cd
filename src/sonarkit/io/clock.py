"""Ping times: from calendar fields, and mended where the recorder's clock misbehaved."""

import numpy as np

from sonarkit.io.series import changed, running_median

DAY_S = 86400.0
_ASSUMED_INTERVAL_S = 0.1
_WILD_S = 2.0


def midnight_of(year: np.ndarray, month: np.ndarray | int, day: np.ndarray) -> np.ndarray:
    """Unix seconds, NaN for an impossible date. `day` may be a day of the year, with month 1."""
    year = year.astype(np.int64)
    year = np.where((year > 0) & (year < 100), year + np.where(year < 70, 2000, 1900), year)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    valid = (year >= 1970) & (year < 2106) & (month >= 1) & (month <= 12) & (day >= 1)
    return np.where(valid & (day <= 366), days * DAY_S, np.nan)


def mend_times(time: np.ndarray) -> np.ndarray:
    """Finite times for all pings. Good ones are unchanged, and so are real pauses and jumps.

    Missing and isolated wild times are interpolated, a date that missed midnight is moved on,
    and pings that share a time stamp are spread out.
    """
    place = np.arange(len(time))
    known = np.flatnonzero(np.isfinite(time))
    values = through_midnight(time[known])
    steps = np.abs(np.diff(values))
    if len(known) > 4 and steps.max() > _WILD_S:
        allowed = _WILD_S + 4 * running_median(np.r_[steps[0], steps], 7)
        # A real pause leaves the order intact, so it passes the median unless it is at an end.
        sound = np.abs(values - running_median(values, 7)) <= allowed
        sound[:3] |= _just_before(values[:3], values[3])
        sound[-3:] |= _just_before(-values[-3:], -values[-4])
        known, values = known[sound], values[sound]
    fresh = changed(values)
    if fresh.sum() > 2 and np.diff(np.flatnonzero(fresh))[1] > 1:
        fresh[0] = False  # A coarse stamp was already old at the first ping.
    known, values = known[fresh], values[fresh]
    if len(known) == len(time):
        return values
    if len(known) < 2:
        return (values[0] if len(known) else 0.0) + place * _ASSUMED_INTERVAL_S
    rates = np.diff(values) / np.diff(known)
    typical = running_median(np.abs(rates), 5)
    rates = np.r_[np.where((rates > 0) & (rates < 2 * typical), rates, typical), typical[-1]]
    latest = np.maximum(np.searchsorted(known, place, side="right") - 1, 0)
    mended = values[latest] + (place - known[latest]) * rates[latest]
    return np.clip(mended, min(values.min(), 0), None)


def _just_before(times: np.ndarray, later: float) -> np.ndarray:
    return (times <= later) & (times > later - 3600)


def through_midnight(time: np.ndarray) -> np.ndarray:
    """Undo steps of a whole day: the time of day has wrapped, and the date is early or late."""
    steps = np.diff(time, prepend=time[:1])
    slipped = np.abs(np.abs(steps) - DAY_S) < 60
    near_midnight = np.abs((time + DAY_S / 2) % DAY_S - DAY_S / 2) < 120
    return time - DAY_S * np.cumsum(np.sign(steps) * (slipped & near_midnight))


def counter_seconds(milliseconds: np.ndarray) -> np.ndarray:
    """Seconds on a 32-bit counter of milliseconds, which may have wrapped during the log."""
    counts = milliseconds.astype(np.int64)
    middle = counts[len(counts) // 2]
    return (middle + (counts - middle + 2**31) % 2**32 - 2**31) / 1000


def steady_clock(time: np.ndarray) -> np.ndarray:
    """Seconds from the first ping that always rise, even where the clock was set back."""
    steps = np.diff(time)
    if (steps > 0).all():
        return time - time[0]
    typical = np.median(steps[steps > 0]) if (steps > 0).any() else _ASSUMED_INTERVAL_S
    return np.r_[0, np.cumsum(np.where(steps > 0, steps, typical))]
