"""Triton's eXtended Triton Format."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sonarkit.errors import InputError
from sonarkit.io import xtf_layout as xtf
from sonarkit.io.clock import counter_seconds, mend_times, midnight_of
from sonarkit.io.echoes import ECHO, ENCODINGS, PORT, gain_of, pair_sides
from sonarkit.io.log import Contents, no_side_scan
from sonarkit.io.options import LogOptions
from sonarkit.io.records import (
    Batch,
    Damage,
    MarkedFraming,
    fields_at,
    joined,
    structure,
    values_at,
    walk,
)
from sonarkit.io.series import positive, usual
from sonarkit.io.tracks import Readings, Series
from sonarkit.io.xtf_probes import looks_signed, port_looks_near_first

_MAX_CHANNELS = 254
_HIGHEST_KHZ = 5000
_LONGEST_ARM_M = 500


_packets = partial(MarkedFraming, xtf.PACKET_MARK, length_at=10)


@dataclass(frozen=True)
class _Header:
    file: np.void
    channels: np.ndarray
    size: int
    version: int


def recognises(head: bytes) -> bool:
    # 123 is also "{", but text has no zero bytes where the units and the channel counts lie.
    signs = head[:1] == bytes([xtf.FILE_MARK]), head[165:170:2] == bytes(3)
    return sum((*signs, _packets().marker.match(head, 1024) is not None)) >= 2


def decode(path: Path, options: LogOptions, damage: Damage) -> Contents:
    header = _read_header(path)
    pings, channels, sensors = _scan(path, header, damage)
    bands = _bands(header, channels)
    if not bands:
        declared = np.isin(header.channels["kind"], (xtf.PORT, xtf.STARBOARD)).any()
        held = "none was recorded" if declared else "only multibeam, sub-bottom or navigation"
        raise no_side_scan(path, damage, held)
    frequencies = tuple(khz for khz, _ in bands)
    tally = np.bincount(channels["index"])
    band = options.choose_band(str(path), frequencies, [tally[both].sum() for _, both in bands])
    indices = bands[band][1]
    channels = channels.compress(np.isin(channels["index"], indices))
    described = header.channels[indices]
    ground_range = bool((described["correction"] == xtf.GROUND_RANGE).all())

    packet = channels["packet"]
    sides = (header.channels["kind"] == xtf.STARBOARD).astype(np.int8)[channels["index"]]
    echoes = _echoes(channels, header, pings["sound_speed"][packet], ground_range)
    echoes["far_first"] = sides == PORT
    # Some recorders give each side a packet of its own.
    together = (np.diff(packet) == 0).any()
    table, first = pair_sides(echoes, sides, packet if together else pings["number"][packet])

    notes = []
    if not described["unipolar"].any() and (name := _encoding(described[0]))[0] == "u":
        if looks_signed(table, path, int(name[1])):
            table["encoding"] = ENCODINGS[f"i{name[1]}"]
        else:
            notes.append("the header calls the samples signed, but they are not")
    if options.port_order is None and port_looks_near_first(table, path):
        table["far_first"] = False
        notes.append("the port side is stored near range first, unlike most XTF; it was turned")
    return Contents(
        echoes=table,
        readings=_readings(header, described, pings.take(packet[first]), sensors, options, notes),
        sample_files=(path, path),
        frequencies_khz=frequencies,
        band=band,
        ground_range=ground_range,
        notes=notes,
    )


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        head = file.read(xtf.FILE_BYTES + (_MAX_CHANNELS + 8) * xtf.DESCRIPTION_BYTES)
    if len(head) < 1024:
        raise InputError(f"{path} is cut short inside its XTF header; copy it again")
    fields = np.frombuffer(head, structure(xtf.FILE, xtf.FILE_BYTES), 1)[0]
    count = int(fields["sonar_channels"]) + int(fields["bathymetry_channels"])
    size = -(-(xtf.FILE_BYTES + max(count, 1) * xtf.DESCRIPTION_BYTES) // 1024) * 1024
    # The first packet says where the header really ends, should a count be corrupt.
    marks = (at for at in range(1024, size, 1024) if head[at : at + 2] == b"\xce\xfa")
    size = min(next(marks, size), len(head))
    starts = np.arange(xtf.FILE_BYTES, size - xtf.DESCRIPTION_BYTES + 1, xtf.DESCRIPTION_BYTES)
    # Isis writes its version 3.12 as "312". Other recorders' numbers mean nothing here.
    version = fields["version"].split(b"\0")[0].strip()
    isis = len(version) == 3 and version.isdigit()
    return _Header(
        fields, fields_at(head, starts, xtf.DESCRIPTION), size, int(version) if isis else 0
    )


def _scan(
    path: Path, header: _Header, damage: Damage
) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
    """The headers of all sonar packets and of their channels, and the sensor packets by type."""
    pings, channels = [], []
    sensors: dict[int, list[np.ndarray]] = {}
    total = 0
    for batch in walk(path, header.size, _packets(), damage):
        types = values_at(batch.data, batch.starts + 2, "u1")
        for kind, (layout, _) in xtf.SENSORS.items():
            if len(starts := batch.starts[(types == kind) & (batch.lengths >= xtf.SENSOR_BYTES)]):
                sensors.setdefault(kind, []).append(fields_at(batch.data, starts, layout))
        whole = batch.lengths[types == xtf.SONAR] >= xtf.PING_BYTES + xtf.CHANNEL_BYTES
        damage.bad_records += int((~whole).sum())
        starts = batch.starts[types == xtf.SONAR][whole]
        pings.append(fields_at(batch.data, starts, xtf.PING))
        channels.append(_channels(batch, starts, pings[-1], header, damage))
        channels[-1]["packet"] += total
        total += len(starts)
    if not total:
        return np.empty(0), np.empty(0, _LOCATED), {}
    by_type = {kind: joined(parts) for kind, parts in sensors.items()}
    return joined(pings), joined(channels), by_type


_LOCATED = np.dtype(
    [(name, dtype) for name, (_, dtype) in xtf.CHANNEL.items()]
    + [("packet", "i8"), ("offset", "i8")]
)


def _channels(
    batch: Batch, starts: np.ndarray, pings: np.ndarray, header: _Header, damage: Damage
) -> np.ndarray:
    """Every channel's header and place, in file order."""
    old_count, padded = 0 < header.version < 223, 303 <= header.version <= 312
    # Other recorders have reached the same version numbers as Isis, without its habits.
    habits = dict.fromkeys([(old_count, padded), (False, False)])
    tries = [_step_through(batch, starts, pings, header.channels, *habit) for habit in habits]
    channels, bad = max(tries, key=lambda found: (found[0]["slant_range"] > 0).sum() - found[1])
    damage.bad_records += bad + int((pings["channels"] == 0).sum())
    return channels.take(np.argsort(channels["offset"], kind="stable"))


def _step_through(
    batch: Batch,
    starts: np.ndarray,
    pings: np.ndarray,
    descriptions: np.ndarray,
    old_count: bool,
    padded: bool,
) -> tuple[np.ndarray, int]:
    """The channels of many packets at once, and how many were impossible."""
    at, ends = starts + xtf.PING_BYTES, starts + pings["length"]
    packets = np.arange(len(starts))
    found, bad = [np.empty(0, _LOCATED)], 0
    for place in range(len(descriptions)):
        # Dual-frequency packets may declare more channels than they hold.
        room = ends[packets] - at[packets]
        packets = packets[(place < pings["channels"][packets]) & (room > xtf.CHANNEL_BYTES)]
        if not len(packets):
            break
        fields = fields_at(batch.data, at[packets], xtf.CHANNEL)
        described = descriptions.take(fields["index"], mode="clip")
        width = described["sample_bytes"].astype(np.int64)
        first = at[packets] + xtf.CHANNEL_BYTES
        room = ends[packets] - first
        old_fits = (described["count"] > 0) & (described["count"] * width <= room)
        use_old = old_fits & ((fields["count"] == 0) | old_count)
        fields["count"] = np.where(use_old, described["count"], fields["count"])
        size = fields["count"] * width
        sound = (fields["index"] < len(descriptions)) & np.isin(width, (1, 2, 4)) & (size <= room)
        bad += int((~sound).sum())

        located = np.empty(len(packets), _LOCATED)
        located[list(xtf.CHANNEL)] = fields
        located["packet"], located["offset"] = packets, batch.base + first
        found.append(located.compress(sound & (size > 0)))
        at[packets] = first + size + padded * (-size % 64)
        packets = packets[sound]
    return joined(found), bad


def _bands(header: _Header, channels: np.ndarray) -> list[tuple[float | None, list[int]]]:
    """Each side-scan frequency, rising, with the indices of its one or two channels."""
    by_side: dict[int, list[tuple[float, int]]] = {xtf.PORT: [], xtf.STARBOARD: []}
    for index in np.flatnonzero(np.bincount(channels["index"])).tolist():
        described = header.channels[index]
        if described["kind"] in by_side:
            logged = usual(
                positive(channels["frequency"][channels["index"] == index], _HIGHEST_KHZ)
            )
            named = usual(positive(np.array([described["frequency"]]), 1000 * _HIGHEST_KHZ)) or 0
            khz = logged or (named / 1000 if named > _HIGHEST_KHZ else named)
            by_side[described["kind"]].append((khz, index))
    most, fewest = sorted(map(sorted, by_side.values()), key=len, reverse=True)
    bands = []
    for place, (khz, index) in enumerate(most):
        partner = min(fewest, key=lambda other: abs(other[0] - khz), default=None)
        later = [other for other, _ in most[place + 1 :]]
        if partner and len(later) >= len(fewest):
            nearest = min(abs(other - partner[0]) for other in later)
            partner = partner if abs(khz - partner[0]) <= nearest else None
        if partner:
            fewest.remove(partner)
        bands.append((khz or None, [index, partner[1]] if partner else [index]))
    return bands


def _encoding(described: np.void) -> str:
    width, code = int(described["sample_bytes"]), int(described["sample_format"])
    if width == 4 and code in (xtf.IBM_FLOAT, xtf.IEEE_FLOAT):
        return "ibm" if code == xtf.IBM_FLOAT else "f4"
    return f"u{width}"


def _echoes(
    channels: np.ndarray, header: _Header, sound_speed: np.ndarray, ground_range: bool
) -> np.ndarray:
    echoes = np.zeros(len(channels), ECHO)
    echoes["offset"], echoes["count"] = channels["offset"], channels["count"]
    codes = [ENCODINGS.get(_encoding(described), 0) for described in header.channels]
    echoes["encoding"] = np.array(codes)[channels["index"]]
    echoes["gain"] = gain_of(channels["weight"])

    # The field holds the speed of sound, half of it, or nothing.
    one_way = np.where(sound_speed > 1000, sound_speed / 2, sound_speed)
    one_way = np.where((one_way > 650) & (one_way < 850), one_way, 750.0)
    recorded = positive(channels["duration"], 100) * one_way
    start = np.nan_to_num(positive(channels["delay"], 100)) * one_way
    span = positive(channels["slant_range"], 1e5)
    # After a delay the range is either that of the last sample or the span of those recorded.
    is_span = (np.abs(span - recorded) < np.abs(span - start - recorded)) | (span <= start)
    span = np.where(np.isnan(span), recorded, np.where(is_span, span, span - start))
    if ground_range:
        ground = positive(channels["ground_range"], 1e5)
        span, start = np.where(np.isnan(ground), span, ground), np.zeros(len(channels))
    echoes["spacing_m"], echoes["start_m"] = span / channels["count"], start
    return echoes


def _times(packets: np.ndarray, fraction_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Each packet's midnight and its seconds since, NaN where they are impossible."""
    hour, minute, second = (packets[name].astype(np.int64) for name in ("hour", "minute", "second"))
    fraction = packets["fraction"] * fraction_s
    valid = (hour < 24) & (minute < 60) & (second <= 60) & (fraction <= 1)
    seconds = np.where(valid, 3600 * hour + 60 * minute + second + fraction, np.nan)
    day = np.where(packets["day"] <= 31, packets["day"], 0)
    return midnight_of(packets["year"], packets["month"], day), seconds


def _ping_times(pings: np.ndarray) -> tuple[np.ndarray, bool]:
    midnight, seconds = _times(pings, 0.01)
    if np.isfinite(midnight + seconds).mean() > 0.1:
        return mend_times(midnight + seconds), True
    time = mend_times(
        seconds if np.nan_to_num(seconds).any() else counter_seconds(pings["clock_ms"])
    )
    return time - time[0], False


def _sensor_times(
    packets: np.ndarray, kind: int, pings: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """By their dates where those fall among the pings, otherwise by the shared counter."""
    dates = np.add(*_times(packets, xtf.SENSORS[kind][1]))
    among_pings = (dates > time.min() - 60) & (dates < time.max() + 60)
    counted = "clock_ms" in xtf.SENSORS[kind][0] and pings["clock_ms"].any()
    if among_pings.mean() > 0.5 or not counted:
        return dates
    counter = counter_seconds(np.r_[pings["clock_ms"], packets["clock_ms"]])
    return counter[len(pings) :] + np.median(time - counter[: len(pings)])


def _readings(
    header: _Header,
    described: np.ndarray,
    pings: np.ndarray,
    sensors: dict[int, np.ndarray],
    options: LogOptions,
    notes: list[str],
) -> Readings:
    time, dated = _ping_times(pings)
    ship = [Series(np.stack([pings["ship_x"], pings["ship_y"]]))]
    headings = [Series(pings["heading"].astype(np.float64))]
    for kind, packets in sorted(sensors.items()):
        own_time = _sensor_times(packets, kind, pings, time)
        if "x" in xtf.SENSORS[kind][0]:
            ship.append(Series(np.stack([packets["x"], packets["y"]]), own_time))
        if "heading" in xtf.SENSORS[kind][0]:
            headings.append(Series(packets["heading"].astype(np.float64), own_time))
    headings.append(Series(pings["ship_heading"].astype(np.float64)))
    cable_m = np.median(pings["cable_m"])
    if cable_m and not pings["layback"].any() and options.layback_m is None:
        notes.append(f"{cable_m:.0f} m of cable was out, but no layback was logged or applied")
    file = header.file
    return Readings(
        time=time,
        dated=dated,
        geographic=bool(file["units"] != xtf.METRES),
        sensor=[Series(np.stack([pings["x"], pings["y"]]))],
        ship=ship,
        headings=headings,
        altitude_m=pings["altitude" if pings["altitude"].any() else "auxiliary_altitude"],
        layback_m=pings["layback"],
        antenna_arm_m=(
            -_believed(file["antenna_starboard"], _LONGEST_ARM_M),
            -_believed(file["antenna_forward"], _LONGEST_ARM_M),
        ),
        transducer_arm_m=(
            _believed(described["starboard"], _LONGEST_ARM_M),
            _believed(described["forward"], _LONGEST_ARM_M),
        ),
        # Near 90 degrees the field says which way the side looks, and is no misalignment.
        yaw_deg=_believed(described["yaw"], 45),
        latency_s=_believed(file["latency_ms"] / 1000, 60),
        zero_ship_heading=not pings["ship_heading"].any(),
    )


def _believed(values: np.ndarray, limit: float) -> float:
    """The mean of a header's values, or 0 if any is rubbish."""
    return float(np.mean(values)) if (np.abs(values) < limit).all() else 0.0
