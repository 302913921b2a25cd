"""A log as one true-to-scale picture, made a piece at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from sonarkit.correction.blocks import (
    BLOCKS_AT_ONCE,
    MARGIN_PINGS,
    block_pings,
    read_clean,
    scan_log,
)
from sonarkit.correction.bottom import fill_altitude
from sonarkit.correction.gain import GainModel, fit_gain, normalise_gain
from sonarkit.correction.ground import (
    check_length,
    columns_per_side,
    distance_run,
    is_leap,
    to_ground_range,
)
from sonarkit.errors import OptionError, warn
from sonarkit.io.log import Log
from sonarkit.model import Raster, Swath
from sonarkit.threads import parallel_iter
from sonarkit.tiling import Window

Filter = Callable[[Swath], Swath]

MAX_COLUMNS = 65_536

_PIECE_PIXELS = 5_000_000
_ALWAYS_ALLOWED_PIXELS = 500_000_000
_MAX_PIXELS_A_SAMPLE = 20
_BREAK_M = 5.0
_ROUND_NUMBERS = np.outer(10.0 ** np.arange(-4, 3), (1, 2, 5)).ravel().round(4)


@dataclass(frozen=True, eq=False)
class Waterfall:
    """A log's waterfall, laid out but not yet drawn. Port is on the left, the first ping on top.

    Attributes:
        tracked_m: The altitude of each ping, NaN where it is unknown.
        column_m: The width of a column. The nadir lies between the two middle ones.
        to_scale: Whether a row is as long as a column is wide. If not, each row is one ping.
        row_of_ping: Where each ping lies; never decreasing.
        breaks: Pings that follow a break in the recording, which is drawn as a short blank.
    """

    log: Log | Swath
    tracked_m: np.ndarray
    gain: GainModel
    column_m: float
    reach_m: float
    to_scale: bool
    row_of_ping: np.ndarray
    breaks: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return round(self.row_of_ping[-1]) + 1, 2 * columns_per_side(self.reach_m, self.column_m)

    @property
    def pixel_m(self) -> float | None:
        return self.column_m if self.to_scale else None

    @cached_property
    def altitude_m(self) -> np.ndarray:
        """The altitudes that the pings are drawn with."""
        return fill_altitude(self.tracked_m)

    @cached_property
    def raster(self) -> Raster:
        """The whole picture in memory."""
        values = np.empty(self.shape, np.float32)
        for window, piece in self.pieces():
            values[window] = piece
        return Raster(values, pixel_m=self.pixel_m, name=self.log.name)

    def pieces(self, despeckle: Filter | None = None) -> Iterator[tuple[Window, np.ndarray]]:
        """The picture from top to bottom, in bounded memory."""
        rows, columns = self.shape
        by_pings = np.rint(self.row_of_ping[:: block_pings(self.log)]).astype(int).tolist()
        cuts = [0]
        for stop in [*by_pings, rows]:
            cuts += [*range(cuts[-1], stop, max(_PIECE_PIXELS // columns, 1)), stop][1:]
        spans = list(map(slice, cuts[:-1], cuts[1:]))
        draw = partial(self.draw, despeckle=despeckle)
        drawn = parallel_iter(draw, spans, "Drawing", at_most=BLOCKS_AT_ONCE)
        return zip(((span, slice(0, columns)) for span in spans), drawn, strict=True)

    def draw(self, rows: slice, despeckle: Filter | None = None) -> np.ndarray:
        """Some rows. Each is the mean of the pings in it, or lies between the two nearest.

        Args:
            despeckle: Applied in slant range, before resampling has changed the speckle.
        """
        low, high = self._pings_of(rows)
        total, weight = np.zeros((2, len(low), self.shape[1]), np.float32)
        first, last = int(low[0]), int(np.ceil(high[-1]))
        size = min(block_pings(self.log) + MARGIN_PINGS, max(_PIECE_PIXELS // self.shape[1], 1))
        for start in range(first, last, size):
            stop = min(start + size, last)
            values = self._ground_rows(start, stop, despeckle)
            shares = _shares(low - start, high - start, stop - start)
            missing = np.isnan(values)
            values[missing] = 0
            total += shares @ values
            weight += shares @ (~missing).astype(np.float32)
        weight[weight < (high - low)[:, None].astype(np.float32) / 2] = np.nan
        total /= weight
        for ping in self.breaks[(self.breaks >= first) & (self.breaks <= last)]:
            before, after = np.rint(self.row_of_ping[ping - 1 : ping + 1]).astype(int) - rows.start
            total[max(before + 1, 0) : max(after, 0)] = np.nan
        return total

    @cached_property
    def _ping_middles(self) -> np.ndarray:
        return np.arange(len(self.log)) + 0.5

    def _pings_of(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The span of each row, at least one ping long. Ping `p` spans `p` to `p + 1`."""
        count = len(self.log)
        edges = np.arange(rows.start, rows.stop + 1) - 0.5
        edges = np.interp(edges, self.row_of_ping, self._ping_middles, left=0, right=count)
        middle, half = (edges[1:] + edges[:-1]) / 2, np.maximum(np.diff(edges), 1) / 2
        return np.maximum(middle - half, 0), np.minimum(middle + half, count)

    def _ground_rows(self, start: int, stop: int, despeckle: Filter | None) -> np.ndarray:
        margin = MARGIN_PINGS if despeckle else 0
        first = max(start - margin, 0)
        block = normalise_gain(
            read_clean(self.log, first, stop + margin, self.altitude_m), self.gain
        )
        if despeckle:
            block = despeckle(block)[start - first : stop - first]
        return to_ground_range(block, pixel_m=self.column_m, reach_m=self.reach_m).samples


def make_waterfall(log: Log | Swath, *, resolution_m: float | None = None) -> Raster:
    """The corrected waterfall in memory, with plain seabed at 1. See `lay_waterfall`."""
    return lay_waterfall(log, resolution_m=resolution_m).raster


def lay_waterfall(
    log: Log | Swath, *, resolution_m: float | None = None, min_altitude_m: float = 0.3
) -> Waterfall:
    """Track the bottom, fit the gain and measure the distance run.

    Args:
        resolution_m: The side of a pixel. The default is a round number that gives about as many
            pixels as the log has samples.
        min_altitude_m: See `track_bottom`.
    """
    if resolution_m is not None:
        check_length("the resolution", resolution_m)
    run_m = distance_run(log.track)
    breaks = np.empty(0, int)
    if run_m is None:
        warn(
            f"{log.name} has no navigation or does not move, so each row is one ping and "
            "distances along the track are not to scale"
        )
        column_m = resolution_m or float(np.median(log.spacing_m) if len(log) else 1)
        row_of_ping = np.arange(len(log), dtype=float)
    else:
        steps_m = np.diff(run_m)
        breaks = np.flatnonzero(is_leap(steps_m)) + 1
        steps_m[breaks - 1] = _BREAK_M
        column_m = resolution_m or _natural_resolution(log, float(steps_m.mean()))
        row_of_ping = np.concatenate([[0], steps_m.cumsum()]) / column_m
    _check_size(log, row_of_ping, column_m)
    scan = scan_log(log, min_altitude_m=min_altitude_m)
    if not log.ground_range:
        _warn_of_misses(log.name, np.isnan(scan.altitude_m))
    gain, to_scale = fit_gain(scan.statistics), run_m is not None
    return Waterfall(
        log, scan.altitude_m, gain, column_m, scan.reach_m, to_scale, row_of_ping, breaks
    )


def _natural_resolution(log: Log | Swath, step_m: float) -> float:
    spacing_m = float(np.median(log.spacing_m))
    same_count_m = np.sqrt(spacing_m * max(step_m, spacing_m))
    return float(_ROUND_NUMBERS[np.abs(np.log(_ROUND_NUMBERS / same_count_m)).argmin()])


def _check_size(log: Log | Swath, row_of_ping: np.ndarray, column_m: float) -> None:
    columns = 2 * log.samples_per_side * log.spacing_m.max(initial=0) / column_m
    rows = row_of_ping.max(initial=0) + 1
    samples = 2 * log.samples_per_side * len(log)
    allowed = max(_ALWAYS_ALLOWED_PIXELS, _MAX_PIXELS_A_SAMPLE * samples)
    if (excess := max(columns / MAX_COLUMNS, np.sqrt(rows * columns / allowed))) > 1:
        raise OptionError(
            f"{log.name} would be {columns:,.0f} x {rows:,.0f} px at {column_m:g} m, far finer "
            f"than it was recorded; choose a resolution of {1.1 * excess * column_m:.2g} m or more"
        )


def _warn_of_misses(name: str, missed: np.ndarray) -> None:
    if missed.all():
        warn(f"no bottom was found in {name}, so its ranges are left as slant ranges")
    elif missed.mean() > 0.01:
        warn(
            f"no bottom was found in {missed.sum():,} of the {len(missed):,} pings of {name}; "
            "they are drawn with the altitude of the pings around them"
        )


def _shares(low: np.ndarray, high: np.ndarray, pings: int) -> sparse.csr_array:
    """How much of each ping lies in each span, as [span, ping]."""
    low, high = low.clip(0, pings), high.clip(0, pings)
    first = np.floor(low).astype(int)
    counts = np.ceil(high).astype(int) - first
    ends = np.concatenate([[0], counts.cumsum()])
    span = np.repeat(np.arange(len(low)), counts)
    ping = first[span] + np.arange(ends[-1]) - ends[span]
    share = np.minimum(high[span], ping + 1) - np.maximum(low[span], ping)
    return sparse.csr_array((share.astype(np.float32), ping, ends), shape=(len(low), pings))
