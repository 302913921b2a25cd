"""The index of a log's samples, and reading any pings through it.

An echo is one side of one ping. A log is a [ping, side] table of them, port first.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sonarkit.io.records import Damage, Window, map_window
from sonarkit.io.series import fill_gaps, running_median
from sonarkit.threads import parallel_map

PORT, STARBOARD = 0, 1
MAX_SAMPLES_PER_SIDE = 2**20

ECHO = np.dtype(
    [
        ("offset", "i8"),  # of the first stored sample in the side's file
        ("count", "i8"),  # 0 where the side is missing
        ("encoding", "u1"),  # a value of ENCODINGS
        ("far_first", "?"),
        ("gain", "f4"),
        ("spacing_m", "f8"),
        ("start_m", "f8"),  # range at which recording began
    ],
    align=True,
)
_STORED_AS = {name: f"<{name}" for name in ("u1", "i1", "u2", "i2", "u4", "i4", "f4")}
_STORED_AS |= {"ibm": "<u4", "complex": "<u4"}
ENCODINGS = {name: code for code, name in enumerate(_STORED_AS)}
_SAMPLE_BYTES = np.array([np.dtype(stored).itemsize for stored in _STORED_AS.values()])

_SAME_SPACING = 1e-3
_SPACING_LIMITS_M = (1e-6, 50.0)
_WILD_RATIO = 10
_MANY_SAMPLES = 2**15
_SAMPLES_AT_ONCE = 2**21


def gain_of(weight: np.ndarray) -> np.ndarray:
    """2 ** -weight. Old recorders left rubbish in the field, which counts as no weight."""
    weight = weight.astype(np.int64)
    return 2.0 ** -np.where(np.abs(weight) <= 64, weight, 0)


def pair_sides(
    echoes: np.ndarray, sides: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Join echoes, given in time order, that are close together and share a key.

    Returns the [ping, side] table, and for each ping the index of its first echo.
    """
    order = np.argsort(keys, kind="stable")
    # Ping numbers can restart, so an equal key far away in the file is another ping.
    joins = (np.diff(keys[order]) == 0) & (np.diff(sides[order]) != 0) & (np.diff(order) < 64)
    place = np.arange(len(order))
    chain_start = np.maximum.accumulate(np.where(np.r_[False, joins], 0, place))
    leader = np.empty_like(order)
    leader[order] = order[place - (place - chain_start) % 2]
    leads = leader == place
    table = np.zeros((leads.sum(), 2), ECHO)
    table.put(2 * (np.cumsum(leads) - 1)[leader] + sides, echoes)
    return table, np.flatnonzero(leads)


def mend_ranges(table: np.ndarray, damage: Damage) -> bool:
    """Replace missing or corrupt ranges by their neighbours'. False if the log has none at all.

    No corrupt field may decide the width of the array that the pings are read into.
    """
    present = table["count"] > 0
    spacing, start = table["spacing_m"][present], table["start_m"][present]
    good = (spacing > _SPACING_LIMITS_M[0]) & (spacing < _SPACING_LIMITS_M[1])
    if good.any():
        # A real change of count moves the spacing or the range, but not both.
        ranges = (spacing * table["count"][present])[good]
        good[good] = ~(_stands_out(spacing[good]) & _stands_out(ranges))
    spacing = fill_gaps(spacing, good) if good.any() else np.ones(len(spacing))
    table["spacing_m"][present] = spacing
    table["start_m"][present] = np.where(good & (start > 0), start, 0)

    widths, counts = columns_needed(table)[present], table["count"][present]
    # Columns that no stored sample fills come from a delay or from the other side's spacing.
    suspect = (widths > 2 * counts) | (widths > _MANY_SAMPLES)
    wild = (widths > _WILD_RATIO**2 * counts) | (widths > MAX_SAMPLES_PER_SIDE)
    if suspect.any():
        wild |= suspect & (widths > _WILD_RATIO * running_median(widths, 7))
    table["count"][present] *= ~wild
    damage.bad_records += int(wild.sum())
    return bool(good.any())


def _stands_out(values: np.ndarray) -> np.ndarray:
    if values.max() < _WILD_RATIO * values.min():
        return np.zeros(len(values), bool)
    return np.abs(np.log(values / running_median(values, 7))) >= np.log(_WILD_RATIO)


def ping_spacing(table: np.ndarray) -> np.ndarray:
    """Metres per column: the finer of the two sides."""
    spacing = np.where(table["count"] > 0, table["spacing_m"], np.inf)
    return np.minimum(spacing[:, PORT], spacing[:, STARBOARD])


def columns_needed(table: np.ndarray) -> np.ndarray:
    """How many columns each echo reaches out from the middle."""
    first, stretch = _placement(table)
    return first + np.rint(table["count"] * stretch)


def _placement(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each echo's first column, and its columns per sample."""
    spacing = ping_spacing(table)[:, None]
    present = table["count"] > 0
    stretch = np.where(present, table["spacing_m"], 0) / spacing
    first = np.rint(np.where(present, table["start_m"], 0) / spacing)
    return first, np.where(stretch < 1 + _SAME_SPACING, 1.0, stretch)


def read_samples(table: np.ndarray, files: Sequence[Path], per_side: int) -> np.ndarray:
    """The pings of `table` as float32 [ping, 2 * per_side]. `files` holds each side's file."""
    samples = np.empty((len(table), 2 * per_side), np.float32)
    first, stretch = _placement(table)
    step = max(_SAMPLES_AT_ONCE // per_side, 1)

    def read_block(start: int) -> None:
        rows = slice(start, start + step)
        windows = _map_echoes(table[rows], files)
        halves = samples[rows, :per_side][:, ::-1], samples[rows, per_side:]
        for side, out in enumerate(halves):
            _read_side(
                out,
                table[rows, side],
                first[rows, side],
                stretch[rows, side],
                windows.get(files[side]),
            )

    parallel_map(read_block, range(0, len(table), step))
    return samples


def _map_echoes(table: np.ndarray, files: Sequence[Path]) -> dict[Path, Window]:
    """One window on each file, as mapping pages costs as much as copying them."""
    windows = {}
    for path in set(files):
        echoes = table[(table["count"] > 0) & [file == path for file in files]]
        if len(echoes):
            ends = echoes["offset"] + echoes["count"] * _SAMPLE_BYTES[echoes["encoding"]]
            windows[path] = map_window(path, int(echoes["offset"].min()), int(ends.max()))
    return windows


def _read_side(
    out: np.ndarray,
    echoes: np.ndarray,
    first: np.ndarray,
    stretch: np.ndarray,
    window: Window | None,
) -> None:
    """Fill `out`, near range first, one run of like echoes at a time."""
    traits = echoes["count"], echoes["encoding"], echoes["far_first"], first, stretch
    changes = np.flatnonzero(np.diff(np.stack(traits)).any(axis=0)) + 1
    for start, stop in zip([0, *changes], [*changes, len(out)], strict=True):
        rows, near = out[start:stop], int(first[start])
        values = _stored_values(echoes[start:stop], window)
        if stretch[start] != 1:
            # Repeating samples keeps the stored values and their speckle; blending would not.
            columns = np.arange(np.rint(values.shape[1] * stretch[start]))
            nearest = ((columns + 0.5) / stretch[start]).astype(np.int64)
            values = values.take(nearest, axis=1, mode="clip")
        far = near + values.shape[1]
        rows[:, :near] = rows[:, far:] = np.nan
        rows[:, near:far] = values
        gain = echoes["gain"][start:stop, None]
        if (gain != 1).any():
            with np.errstate(all="ignore"):
                rows *= gain
        if values.dtype.kind == "f":
            rows[np.isinf(rows)] = np.nan


def _stored_values(echoes: np.ndarray, window: Window | None) -> np.ndarray:
    count, offsets = int(echoes["count"][0]), echoes["offset"]
    if count == 0 or window is None:
        return np.empty((len(echoes), 0), np.uint8)
    encoding = list(ENCODINGS)[echoes["encoding"][0]]
    stored = np.dtype(_STORED_AS[encoding])
    size = count * stored.itemsize
    data, base = window
    every_start = np.ndarray(
        (len(data) - size + 1, count), stored, data, strides=(1, stored.itemsize)
    )
    steps = np.diff(offsets)
    if len(steps) and steps[0] > 0 and (steps == steps[0]).all():
        values = every_start[offsets[0] - base :: steps[0]][: len(offsets)]  # A view: no copy.
    else:
        values = every_start[offsets - base]
    if encoding == "ibm":
        values = _from_ibm(values)
    elif encoding == "complex":
        parts = values.view("<i2").astype(np.float32)
        values = np.sqrt(parts[:, ::2] ** 2 + parts[:, 1::2] ** 2)
    return values[:, ::-1] if echoes["far_first"][0] else values


def _from_ibm(words: np.ndarray) -> np.ndarray:
    """IBM floats have a sign, a 7-bit exponent of 16 in excess 64, and a 24-bit fraction."""
    exponent = 4 * ((words >> 24 & 0x7F).astype(np.int32) - 64) - 24
    with np.errstate(over="ignore", under="ignore"):
        magnitude = np.ldexp((words & 0xFFFFFF).astype(np.float32), exponent)
    return np.where(words >> 31, -magnitude, magnitude)
