"""The corrections together, on a block of pings or a log of any length."""

from dataclasses import dataclass, replace

import numpy as np

from sonarkit.correction.bottom import fill_altitude, track_bottom
from sonarkit.correction.gain import GainModel, GainStatistics, measure_gain, normalise_gain
from sonarkit.correction.ground import ground_reach, to_ground_range
from sonarkit.correction.stripes import STRIPE_MARGIN_PINGS, remove_stripes
from sonarkit.errors import InputError
from sonarkit.io.log import Log
from sonarkit.model import Swath
from sonarkit.threads import parallel_iter

MARGIN_PINGS = 64

_BLOCK_SAMPLES = 4_000_000
# So that memory does not grow with the number of cores.
BLOCKS_AT_ONCE = 6


@dataclass(frozen=True, eq=False)
class LogScan:
    """What a first pass over a log learns.

    Attributes:
        altitude_m: The tracked bottom for each ping, NaN where it is unknown.
        spacing_m: The usual spacing of the samples.
        reach_m: The largest ground range.
    """

    altitude_m: np.ndarray
    statistics: GainStatistics
    spacing_m: float
    reach_m: float


def clean_pings(swath: Swath, *, min_altitude_m: float = 0.3) -> Swath:
    """Put the tracked bottom in `track.altitude_m`, and remove stripes and dropouts."""
    return remove_stripes(with_altitude(swath, track_bottom(swath, min_altitude_m=min_altitude_m)))


def correct(swath: Swath, *, pixel_m: float | None = None, gain: GainModel | None = None) -> Swath:
    """Every correction that keeps one row for each ping: ground range, with plain seabed at 1."""
    _require_pings(swath)
    return to_ground_range(normalise_gain(clean_pings(swath), gain), pixel_m=pixel_m)


def read_clean(
    log: Log | Swath,
    start: int,
    stop: int,
    altitude_m: np.ndarray | None = None,
    *,
    min_altitude_m: float = 0.3,
) -> Swath:
    """`clean_pings` for a part of a log, with enough read around it that parts join seamlessly.

    Args:
        altitude_m: For every ping of the log. Given this, the bottom is not tracked again.
    """
    margin = MARGIN_PINGS if altitude_m is None else STRIPE_MARGIN_PINGS
    padded = slice(max(start - margin, 0), stop + margin)
    if altitude_m is None:
        clean = clean_pings(log[padded], min_altitude_m=min_altitude_m)
    else:
        clean = remove_stripes(with_altitude(log[padded], altitude_m[padded]))
    return clean[start - padded.start : stop - padded.start]


def scan_log(log: Log | Swath, *, min_altitude_m: float = 0.3) -> LogScan:
    """Track the bottom and measure the gain of a whole log, a block at a time."""
    _require_pings(log)
    size = block_pings(log)

    def scan(start: int) -> tuple[np.ndarray, GainStatistics, float]:
        block = read_clean(log, start, start + size, min_altitude_m=min_altitude_m)
        altitude_m = block.track.altitude_m
        if np.isnan(altitude_m).all():
            block = with_altitude(block, fill_altitude(altitude_m))
        return altitude_m, measure_gain(block), ground_reach(block)

    altitudes, reach_m = [], 0.0
    tracked = blind = GainStatistics.empty()
    for altitude_m, statistics, block_reach_m in parallel_iter(
        scan, range(0, len(log), size), "Tracking the bottom", at_most=BLOCKS_AT_ONCE
    ):
        altitudes.append(altitude_m)
        reach_m = max(reach_m, block_reach_m)
        if np.isnan(altitude_m).all():
            blind += statistics
        else:
            tracked += statistics
    return LogScan(
        np.concatenate(altitudes),
        tracked if len(tracked.keys) else blind,
        float(np.median(log.spacing_m)),
        reach_m,
    )


def block_pings(log: Log | Swath) -> int:
    """How many pings to work on at once."""
    return int(np.clip(_BLOCK_SAMPLES // max(2 * log.samples_per_side, 1), 128, 2048)) // 64 * 64


def with_altitude(swath: Swath, altitude_m: np.ndarray) -> Swath:
    return replace(swath, track=replace(swath.track, altitude_m=altitude_m))


def _require_pings(log: Log | Swath) -> None:
    if len(log) == 0 or log.samples_per_side == 0:
        raise InputError(f"{log.name} is empty; pass at least one ping with samples")
