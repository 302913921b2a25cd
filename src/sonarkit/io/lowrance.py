"""Lowrance SL2 and SL3."""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sonarkit.io.clock import counter_seconds, mend_times
from sonarkit.io.echoes import ECHO, ENCODINGS, PORT, STARBOARD, pair_sides
from sonarkit.io.log import Contents, no_side_scan
from sonarkit.io.options import LogOptions
from sonarkit.io.records import Damage, Framing, Layout, fields_at, values_at, walk
from sonarkit.io.series import distance_to, usual
from sonarkit.io.tracks import Readings, Series

# Name to type and offsets in SL2 and SL3.
_FIELDS = {
    "length": ("<u2", 28, 8),
    "channel": ("<u2", 32, 12),
    "count": ("<u2", 34, 44),
    "index": ("<u4", 36, 16),
    "first_ft": ("<f4", 40, 20),
    "last_ft": ("<f4", 44, 24),
    "frequency": ("u1", 53, 52),
    "published_frequency": ("u1", 50, 52),
    "created": ("<i4", 60, 40),
    "depth_ft": ("<f4", 64, 48),
    "x": ("<i4", 108, 92),
    "y": ("<i4", 112, 96),
    "course": ("<f4", 120, 104),
    "heading": ("<f4", 128, 112),
    "valid": ("<u2", 132, 116),
    "ms": ("<i4", 140, 124),
}
_LAYOUTS: dict[int, Layout] = {
    version: {name: (offsets[version - 2], dtype) for name, (dtype, *offsets) in _FIELDS.items()}
    for version in (2, 3)
}
_FILE_HEADER_BYTES = 8
_SHORTEST_HEADER = {2: 144, 3: 128}
_USUAL_HEADER = {2: 144, 3: 168}
_DOWNWARD, _PORT_ONLY, _STARBOARD_ONLY, _BOTH_SIDES = (0, 1, 2), 3, 4, 5
_CHANNELS, _FEWEST_SAMPLES = 32, 16
_FRESH_POSITION, _VALID_HEADING = 0x10, 0x100
_KHZ = {3: 455.0, 4: 800.0}
_FOOT_M = 0.3048
_EARTH_RADIUS_M = 6356752.3142
_YEAR_2005 = 1_104_537_600
_STALE_M = 100


class Frames(Framing):
    """Frames have no marker, but each begins with its own offset in the file.

    Where bytes were lost or added, all later offsets are out. Those frames are known by a length
    that is exactly their count and a header.
    """

    def __init__(self, version: int) -> None:
        self._version = version
        self._header_sizes = (_SHORTEST_HEADER[version], _USUAL_HEADER[version])
        self._start = struct.Struct("<I24xH2xHH" if version == 2 else "<I4xH2xH30xH").unpack_from

    def length(self, data: mmap.mmap, at: int) -> int:
        try:
            claimed, length, channel, count = self._start(data, at)
        except struct.error:
            return 0
        if (
            length - count in self._header_sizes
            and channel < _CHANNELS
            and count >= _FEWEST_SAMPLES
        ):
            return length
        if claimed != (self.base + at) % 2**32:
            return 0
        stated = length if length >= _SHORTEST_HEADER[self._version] else 0
        if self._version == 2 or (stated and self._ends_a_frame(data, at + stated)):
            return stated
        by_count = _USUAL_HEADER[3] + count
        return by_count if self._ends_a_frame(data, at + by_count) else stated

    def _ends_a_frame(self, data: mmap.mmap, at: int) -> bool:
        return at == len(data) or data[at : at + 4] == struct.pack("<I", (self.base + at) % 2**32)

    def candidates(self, data: mmap.mmap, start: int, stop: int) -> Iterator[int]:
        stop = min(stop, len(data) - _SHORTEST_HEADER[self._version] + 1)
        layout = _LAYOUTS[self._version]
        for first in range(start, stop, 2**13):
            at = np.arange(first, min(first + 2**13, stop))
            claimed, length, count = (
                values_at(data, slice(first + offset, at[-1] + 1 + offset), dtype)
                for offset, dtype in ((0, "<u4"), layout["length"], layout["count"])
            )
            header = length - count
            sized = (header == self._header_sizes[0]) | (header == self._header_sizes[1])
            yield from at[sized | (claimed == (self.base + at).astype(np.uint32))].tolist()


def version_of(head: bytes) -> int | None:
    """2 or 3 for a file that starts like SL2 or SL3."""
    if len(head) < _FILE_HEADER_BYTES:
        return None
    version, variant, block_bytes = struct.unpack_from("<3H", head)
    likely = head[8:12] == b"\x08\0\0\0" or (variant < 4 and block_bytes in (1970, 3200))
    return version if version in _LAYOUTS and likely else None


def decode(version: int, path: Path, options: LogOptions, damage: Damage) -> Contents:
    batches = [
        (
            fields_at(batch.data, batch.starts, _LAYOUTS[version]),
            batch.base + batch.starts,
            batch.lengths,
        )
        for batch in walk(path, _FILE_HEADER_BYTES, Frames(version), damage)
    ]
    if not batches:
        raise no_side_scan(path, damage, "it has no frames at all")
    frames, starts, lengths = map(np.concatenate, zip(*batches, strict=True))

    both = frames["channel"] == _BOTH_SIDES
    single = np.isin(frames["channel"], (_PORT_ONLY, _STARBOARD_ONLY))
    composite = 2 * both.sum() >= single.sum()
    wanted = both if composite else single
    misstated = (frames["length"] != lengths) | (
        frames["count"] > lengths - _SHORTEST_HEADER[version]
    )
    if version == 3 and misstated[wanted].sum() > wanted.sum() / 2:
        # This is a version's habit and not damage: the samples are whatever follows the header.
        frames["count"][misstated] = np.maximum(lengths - _USUAL_HEADER[version], 0)[misstated]
        misstated[:] = False
    sound = wanted & ~misstated & (frames["count"] > 1)
    damage.bad_records += int(wanted.sum() - sound.sum())
    if not sound.any():
        raise no_side_scan(path, damage, "only down-looking channels")
    pings, offsets = frames[sound], (starts + lengths - frames["count"])[sound]
    if composite:
        table = _split_sides(pings, offsets)
    else:
        sides = (pings["channel"] == _STARBOARD_ONLY).astype(np.int8)
        table, first = pair_sides(_single_sides(pings, offsets), sides, pings["index"])
        pings = pings[first]
    table["encoding"], table["gain"] = ENCODINGS["u1"], 1

    codes = (usual(pings[name]) for name in ("frequency", "published_frequency"))
    frequency = next((_KHZ[int(code)] for code in codes if code in _KHZ), None)
    return Contents(
        echoes=table,
        readings=_readings(pings, frames),
        sample_files=(path, path),
        frequencies_khz=(frequency,),
        band=options.choose_band(str(path), [frequency]),
        scale="display",
    )


def _limits_m(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, last = (frames[name].astype(np.float64) * _FOOT_M for name in ("first_ft", "last_ft"))
    return first, last


def _split_sides(frames: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """One frame runs from far port to far starboard, with nadir where its range is zero."""
    first, last = _limits_m(frames)
    straddles = (first * last < 0) & np.isfinite(first * last)
    span = np.where(straddles, np.abs(last - first), 2 * np.fmax(np.abs(first), np.abs(last)))
    port_share = np.where(straddles, np.abs(first) / span, 0.5)
    # Nadir further out than this is a corrupt limit.
    port_share[np.abs(port_share - 0.5) > 0.45] = 0.5
    port_count = np.rint(frames["count"] * port_share).astype(np.int64)
    table = np.zeros((len(frames), 2), ECHO)
    table["offset"] = np.c_[offsets, offsets + port_count]
    table["count"] = np.c_[port_count, frames["count"] - port_count]
    table["spacing_m"] = (span / frames["count"])[:, None]
    table["far_first"][:, [PORT, STARBOARD]] = True, False
    return table


def _single_sides(frames: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    first, last = np.abs(_limits_m(frames))
    echoes = np.zeros(len(frames), ECHO)
    echoes["offset"], echoes["count"], echoes["far_first"] = offsets, frames["count"], first > last
    echoes["spacing_m"] = np.abs(last - first) / frames["count"]
    echoes["start_m"] = np.minimum(first, last)
    return echoes


def _readings(pings: np.ndarray, frames: np.ndarray) -> Readings:
    counter = counter_seconds(np.r_[pings["ms"], frames["ms"]])
    seconds, frame_seconds = mend_times(counter[: len(pings)]), counter[len(pings) :]
    opening = frames[:8]
    is_date = (opening["created"] > _YEAR_2005) & (opening["created"] != opening["ms"])
    dated = bool(is_date.any())
    # The first frame's own counter may be the corrupt one.
    zero = frame_seconds[0] if abs(frame_seconds[0] - seconds[0]) < 86400 else seconds[0]
    time = seconds - zero + opening["created"][is_date.argmax()] if dated else seconds - seconds[0]

    heading = np.where(pings["valid"] & _VALID_HEADING, pings["heading"], np.nan)
    x, y = _mercator(pings) / _EARTH_RADIUS_M
    return Readings(
        time=time,
        dated=dated,
        geographic=True,
        sensor=[Series(np.degrees([x, np.arctan(np.sinh(y))]))],
        grid_m=1.0,
        headings=[Series(np.degrees(a, dtype=np.float64)) for a in (heading, pings["course"])],
        altitude_m=_depth_ft(pings, seconds, frames, frame_seconds) * _FOOT_M,
    )


def _mercator(pings: np.ndarray) -> np.ndarray:
    """All positions, flagged or not, but for one left from the last trip until the first fix."""
    xy = np.stack([pings["x"], pings["y"]]).astype(np.float64)
    first = np.argmax(pings["valid"] & _FRESH_POSITION > 0)
    unchanged = not np.diff(xy[:, :first]).any()
    if unchanged and np.hypot(*(xy[:, first] - xy[:, 0])) > _STALE_M:
        xy[:, :first] = np.nan
    return xy


def _depth_ft(
    pings: np.ndarray, seconds: np.ndarray, frames: np.ndarray, frame_seconds: np.ndarray
) -> np.ndarray:
    """The pings' own depth, or else that of a down-looking channel at the same moment."""
    own = pings["depth_ft"].astype(np.float64)
    sounded = np.isin(frames["channel"], _DOWNWARD) & (frames["depth_ft"] > 0)
    if not sounded.any():
        return own
    time, first = np.unique(frame_seconds[sounded], return_index=True)
    borrowed = np.interp(seconds, time, frames["depth_ft"][sounded][first])
    return np.where((own > 0) | (np.minimum(*distance_to(time, seconds)) > 2), own, borrowed)
