"""EdgeTech's JSF."""

from functools import partial
from pathlib import Path

import numpy as np

from sonarkit.errors import InputError
from sonarkit.io.clock import DAY_S, mend_times, midnight_of
from sonarkit.io.echoes import ECHO, ENCODINGS, gain_of, pair_sides
from sonarkit.io.log import Contents, no_side_scan
from sonarkit.io.nmea import parse_sentences
from sonarkit.io.options import LogOptions
from sonarkit.io.records import (
    Batch,
    Damage,
    Layout,
    MarkedFraming,
    fields_at,
    joined,
    walk,
)
from sonarkit.io.series import positive, usual
from sonarkit.io.tracks import Readings, Series

_HEADER_BYTES = 16
_HEADER: Layout = {"type": (4, "<u2"), "subsystem": (7, "u1"), "side": (8, "u1")}
_SONAR, _OLD_SONAR, _NMEA, _ATTITUDE = 80, 82, 2002, 2020
_SIDE_SCAN_SUBSYSTEMS = range(20, 30)

_SONAR_FIELDS: Layout = {
    "seconds": (0, "<i4"),
    "start": (4, "<u4"),
    "number": (8, "<u4"),
    "high_bits": (16, "<u2"),
    "valid": (30, "<u2"),
    "format": (34, "<i2"),
    "tow_aft_cm": (36, "<i2"),
    "tow_starboard_cm": (38, "<i2"),
    "x": (80, "<i4"),
    "y": (84, "<i4"),
    "units": (88, "<i2"),
    "count": (114, "<u2"),
    "interval_ns": (116, "<u4"),
    "start_frequency": (126, "<u2"),
    "end_frequency": (128, "<u2"),
    "altitude_mm": (144, "<i4"),
    "sound_speed": (148, "<f4"),
    "year": (156, "<i2"),
    "day": (158, "<i2"),
    "weight": (168, "<i2"),
    "heading": (172, "<u2"),
    "course": (192, "<i2"),
    "ms_of_day": (200, "<u4"),
    "layback": (228, "<f4"),
}
_OLD_SONAR_FIELDS: Layout = {
    "number": (4, "<u4"),
    "count": (12, "<u4"),
    "interval_ns": (16, "<u4"),
    "start": (20, "<u4"),
    "weight": (24, "<i2"),
    "format": (36, "<u2"),
    "ms_of_day": (40, "<u4"),
    "year": (44, "<i2"),
    "day": (46, "<u2"),
    "heading_arcmin": (54, "<i2"),
}
_SONAR_MESSAGES = {_SONAR: (_SONAR_FIELDS, 240), _OLD_SONAR: (_OLD_SONAR_FIELDS, 80)}
_STAMP_FIELDS: Layout = {"seconds": (0, "<i4"), "ms": (4, "<i4")}
_ATTITUDE_FIELDS: Layout = {**_STAMP_FIELDS, "heading": (34, "<u2"), "valid": (36, "<i4")}

# Both sonar messages are read into this one table; what message 82 lacks stays zero.
_TRACE = np.dtype(
    [(name, dtype) for name, (_, dtype) in (_HEADER | _SONAR_FIELDS | _OLD_SONAR_FIELDS).items()]
    + [("offset", "i8"), ("room", "i8")]
)
_POSITION, _COURSE, _HEADING, _ALTITUDE, _INTERPOLATED, _SOUND_SPEED = 0, 1, 3, 6, 13, 14
_ATTITUDE_HEADING = 9
_FORMATS = {0: "u2", 1: "complex", 2: "i2", 9: "complex"}
_DEGREES = 2
_COUNTS_PER_UNIT = {1: 1000, _DEGREES: 600_000, 3: 10, 4: 100}


framing = partial(MarkedFraming, 0x1601, length_at=12, uncounted=_HEADER_BYTES)


def recognises(head: bytes) -> bool:
    return framing().marker.match(head) is not None


def decode(path: Path, options: LogOptions, damage: Damage) -> Contents:
    traces, attitudes = [np.empty(0, _TRACE)], []
    sentences: list[tuple[float, bytes]] = []
    for batch in walk(path, 0, framing(), damage):
        headers = fields_at(batch.data, batch.starts, _HEADER)
        traces += [_traces(batch, headers, kind, damage) for kind in _SONAR_MESSAGES]
        sentences += _sentences(batch, headers)
        sensed = (headers["type"] == _ATTITUDE) & (batch.lengths >= _HEADER_BYTES + 40)
        attitudes.append(
            fields_at(batch.data, batch.starts[sensed] + _HEADER_BYTES, _ATTITUDE_FIELDS)
        )
    found = _readable(joined(traces), path, damage)

    subsystems, tally = np.unique(found["subsystem"], return_counts=True)
    frequencies = tuple(_frequency_khz(found, found["subsystem"] == each) for each in subsystems)
    band = options.choose_band(str(path), frequencies, tally.tolist())
    chosen = found["subsystem"] == subsystems[band]
    newer = chosen & (found["type"] == _SONAR)
    found = found.compress(newer if newer.sum() >= chosen.sum() / 4 else chosen & ~newer)

    table, first = pair_sides(_echoes(found), found["side"].astype(np.int8), found["number"])
    return Contents(
        echoes=table,
        readings=_readings(found.take(first), sentences, joined(attitudes)),
        sample_files=(path, path),
        frequencies_khz=frequencies,
        band=band,
    )


def _traces(batch: Batch, headers: np.ndarray, kind: int, damage: Damage) -> np.ndarray:
    layout, size = _SONAR_MESSAGES[kind]
    wanted = (headers["type"] == kind) & np.isin(headers["subsystem"], _SIDE_SCAN_SUBSYSTEMS)
    sound = wanted & (batch.lengths >= _HEADER_BYTES + size) & (headers["side"] < 2)
    damage.bad_records += int(wanted.sum() - sound.sum())
    payloads = batch.starts[sound] + _HEADER_BYTES
    traces = np.zeros(len(payloads), _TRACE)
    traces[list(_HEADER)] = headers[sound]
    traces[list(layout)] = fields_at(batch.data, payloads, layout)
    traces["count"] += (traces["high_bits"].astype(np.uint32) >> 8 & 15) << 16
    traces["offset"] = batch.base + payloads + size
    traces["room"] = batch.lengths[sound] - _HEADER_BYTES - size
    return traces


def _readable(traces: np.ndarray, path: Path, damage: Damage) -> np.ndarray:
    if len(traces) and (traces["format"] > 255).all():
        raise InputError(
            f"{path} holds samples in one of EdgeTech's private formats; export it as XTF, "
            "or as JSF without compression"
        )
    sample_bytes = np.where(np.isin(traces["format"], (0, 2)), 2, 4)
    sound = np.isin(traces["format"], list(_FORMATS))
    sound &= (traces["count"] > 0) & (traces["count"] * sample_bytes <= traces["room"])
    damage.bad_records += int((~sound).sum())
    if not sound.any():
        raise no_side_scan(path, damage, "only sub-bottom, bathymetry or sensor messages")
    return traces.compress(sound)


def _sentences(batch: Batch, headers: np.ndarray) -> list[tuple[float, bytes]]:
    text_at = _HEADER_BYTES + 12
    wanted = (headers["type"] == _NMEA) & (batch.lengths > text_at) & (batch.lengths < 512)
    starts, ends = batch.starts[wanted], (batch.starts + batch.lengths)[wanted]
    times = _stamp(fields_at(batch.data, starts + _HEADER_BYTES, _STAMP_FIELDS))
    spans = zip(times.tolist(), starts.tolist(), ends.tolist(), strict=True)
    return [(time, batch.data[start + text_at : end]) for time, start, end in spans]


def _stamp(messages: np.ndarray) -> np.ndarray:
    return messages["seconds"] + messages["ms"] % 1000 / 1000


def _frequency_khz(traces: np.ndarray, chosen: np.ndarray) -> float | None:
    """The middle of the chirp."""
    high = traces["high_bits"][chosen].astype(np.int64)
    start = traces["start_frequency"][chosen] + ((high & 15) << 16)
    end = traces["end_frequency"][chosen] + ((high >> 4 & 15) << 16)
    return usual(positive(np.where(start * end, (start + end) / 2, start + end) / 100, np.inf))


def _if_valid(values: np.ndarray, messages: np.ndarray, bit: int) -> np.ndarray:
    return np.where(messages["valid"] >> bit & 1, values, np.nan)


def _echoes(traces: np.ndarray) -> np.ndarray:
    echoes = np.zeros(len(traces), ECHO)
    echoes["offset"], echoes["count"] = traces["offset"], traces["count"]
    for code, encoding in _FORMATS.items():
        echoes["encoding"][traces["format"] == code] = ENCODINGS[encoding]
    echoes["gain"] = gain_of(traces["weight"])
    speed = _if_valid(traces["sound_speed"].astype(np.float64), traces, _SOUND_SPEED)
    speed = np.where((speed > 1300) & (speed < 1700), speed, 1500)
    echoes["spacing_m"] = traces["interval_ns"] * 1e-9 * speed / 2
    echoes["start_m"] = traces["start"] * echoes["spacing_m"]
    return echoes


def _times(pings: np.ndarray) -> tuple[np.ndarray, bool]:
    of_day = np.where(pings["ms_of_day"] <= 1000 * DAY_S, pings["ms_of_day"] / 1000, np.nan)
    time = np.where(
        pings["seconds"] > 0,
        pings["seconds"] + pings["ms_of_day"] % 1000 / 1000,
        midnight_of(pings["year"], 1, pings["day"]) + of_day,
    )
    if np.isfinite(time).mean() > 0.1:
        return mend_times(time), True
    time = mend_times(of_day)
    return time - time[0], False


def _readings(
    pings: np.ndarray, sentences: list[tuple[float, bytes]], attitudes: np.ndarray
) -> Readings:
    time, dated = _times(pings)
    placed = (pings["valid"] >> _POSITION & 1 > 0) & np.isin(pings["units"], list(_COUNTS_PER_UNIT))
    geographic = not placed.any() or (pings["units"][placed] == _DEGREES).mean() > 0.5
    placed &= (pings["units"] == _DEGREES) == geographic
    per_unit = np.full(len(pings), np.nan)
    for units, counts in _COUNTS_PER_UNIT.items():
        per_unit[placed & (pings["units"] == units)] = counts
    xy = np.stack([pings["x"], pings["y"]]) / per_unit
    # Only an interpolated position can have had the layback applied. NMEA, if any, tells.
    interpolated = pings["valid"] >> _INTERPOLATED & 1 > 0

    fixes, true_headings, courses = parse_sentences(sentences)
    own_heading = np.where(
        pings["type"] == _SONAR,
        _if_valid(pings["heading"] / 100, pings, _HEADING),
        pings["heading_arcmin"] / 60,
    )
    sensed = _if_valid(attitudes["heading"] / 100, attitudes, _ATTITUDE_HEADING)
    return Readings(
        time=time,
        dated=dated,
        geographic=bool(geographic),
        sensor=[Series(np.where(interpolated, xy, np.nan))],
        ship=[Series(np.where(interpolated, np.nan, xy)), *(fixes if geographic else ())],
        headings=[
            Series(own_heading),
            Series(sensed, _stamp(attitudes)),
            *true_headings,
            Series(_if_valid(pings["course"].astype(np.float64), pings, _COURSE)),
            *courses,
        ],
        altitude_m=_if_valid(pings["altitude_mm"] / 1000, pings, _ALTITUDE),
        layback_m=pings["layback"],
        antenna_arm_m=(
            float(np.median(pings["tow_starboard_cm"])) / 100,
            -float(np.median(pings["tow_aft_cm"])) / 100,
        ),
    )
