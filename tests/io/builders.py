"""Logs of each format, built field by field from the published offsets.

Nothing here uses sonarkit's own layout tables, so a wrong offset in those cannot hide.
"""

import struct
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce
from operator import xor

import numpy as np
from pyproj import Geod

START = datetime(2024, 5, 17, 9, 30, tzinfo=UTC).timestamp()
FOOT = 0.3048


@dataclass
class Ping:
    """Both sides are near range first. `extra` holds (offset, struct code, value) to overwrite."""

    port: np.ndarray | None
    starboard: np.ndarray | None
    time: float
    x: float
    y: float
    heading: float = 40.0
    altitude: float = 6.0
    range_m: float = 30.0
    extra: list = field(default_factory=list)
    side_extra: list = field(default_factory=list)


def make_pings(count=20, samples=48, dtype="u2", seed=0):
    """A straight run north-east at 2 m/s and 10 Hz, with random samples."""
    rng = np.random.default_rng(seed)
    top = 200 if np.dtype(dtype).itemsize == 1 else 30000
    return [
        Ping(
            *rng.integers(1, top, (2, samples)).astype(dtype),
            time=START + i / 10,
            x=-4 + i * 1.8e-6,
            y=50 + i * 1.4e-6,
        )
        for i in range(count)
    ]


def expected(pings):
    """The samples that a reader should give."""
    width = max(len(side) for p in pings for side in (p.port, p.starboard) if side is not None)
    sides = np.full((len(pings), 2, width), np.nan, np.float32)
    for row, ping in zip(sides, pings, strict=True):
        for out, side in zip(row, (ping.port, ping.starboard), strict=True):
            if side is not None:
                out[: len(side)] = side
    return np.hstack([sides[:, 0, ::-1], sides[:, 1]])


def changed(pings, **changes):
    return [replace(ping, **changes) for ping in pings]


def offsets_from(pings, track):
    """Bearing and distance from the logged positions to the track's."""
    x, y = [p.x for p in pings], [p.y for p in pings]
    bearing, _, distance = Geod(ellps="WGS84").inv(x, y, track.x.tolist(), track.y.tolist())
    return np.array(bearing) % 360, np.array(distance)


def block(size, *fields):
    data = bytearray(size)
    for offset, code, *values in fields:
        struct.pack_into(f"<{code}", data, offset, *values)
    return bytes(data)


def save(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(parts))
    return path


# XTF


def xtf_date(offset, time):
    return (offset, "H5B", *datetime.fromtimestamp(int(time), UTC).timetuple()[:6])


def xtf_header(kinds=(1, 2), width=2, khz=None, extra=(), side_extra=(), version=b"340"):
    fields = [(0, "B", 123), (10, "8s", version), (164, "HH", 3, len(kinds)), *extra]
    for index, kind in enumerate(kinds):
        own = [(0, "BBHHH", kind, index, 1, 1, width), (32, "f", khz[index] if khz else 400)]
        fields += [(256 + 128 * index + at, *rest) for at, *rest in (*own, *side_extra)]
    return block(-(-(256 + 128 * len(kinds)) // 1024) * 1024, *fields)


def xtf_packet(ping, number=0, channels=None, pad_channels=False):
    """`channels` is (index, samples as stored); by default port far to near, then starboard."""
    if channels is None:
        channels = [(0, None if ping.port is None else ping.port[::-1]), (1, ping.starboard)]
    channels = [(index, samples) for index, samples in channels if samples is not None]
    body = b""
    for index, samples in channels:
        fields = (0, "H", index), (4, "f", ping.range_m), (42, "I", len(samples))
        body += block(64, *fields, *ping.side_extra) + samples.tobytes()
        body += bytes(-len(body) % 64 if pad_channels else 0)
    body += bytes(-len(body) % 64)
    seconds, hundredths = divmod(round(ping.time * 100), 100)
    header = block(
        256,
        (0, "HBBH", 0xFACE, 0, 0, len(channels)),
        (10, "I", 256 + len(body)),
        xtf_date(14, seconds),
        (21, "B", hundredths),
        (28, "I", number),
        (160, "dd", ping.y, ping.x),
        (196, "f", ping.altitude),
        (212, "f", ping.heading),
        *ping.extra,
    )
    return header + body


def xtf_other(kind, *fields, size=64):
    return block(size, (0, "HB", 0xFACE, kind), (10, "I", size), *fields)


def xtf_parts(pings, **header):
    return [xtf_header(**header), *(xtf_packet(ping, i) for i, ping in enumerate(pings))]


# JSF


def jsf_message(kind, payload, subsystem=0, side=0):
    fields = (0, "HBBH", 0x1601, 13, 0, kind), (7, "BB", subsystem, side)
    return block(16, *fields, (12, "i", len(payload))) + payload


def jsf_ping(ping, number=0, subsystem=20, khz=400, kind=80):
    seconds, ms = divmod(round(ping.time * 1000), 1000)
    date, of_day = datetime.fromtimestamp(seconds, UTC).timetuple(), seconds % 86400 * 1000 + ms
    messages = b""
    for side, samples in enumerate((ping.port, ping.starboard)):
        if samples is None:
            continue
        count, tens = len(samples), khz * 100
        interval = round(ping.range_m / count / 750 * 1e9)
        fields = [
            (0, "iII", seconds, 0, number),
            (16, "H", (tens >> 16) * 0x11 | count >> 16 << 8),
            (30, "H", 0b1001001),
            (80, "iih", round(ping.x * 6e5), round(ping.y * 6e5), 2),
            (114, "HI", count & 0xFFFF, interval),
            (126, "HH", tens & 0xFFFF, tens & 0xFFFF),
            (144, "i", round(ping.altitude * 1000)),
            (156, "hh", date.tm_year, date.tm_yday),
            (172, "H", round(ping.heading * 100)),
            (200, "I", of_day),
        ]
        if kind == 82:
            fields = [
                (0, "HHI", subsystem, side, number),
                (12, "II", count, interval),
                (40, "IhH", of_day, date.tm_year, date.tm_yday),
                (54, "h", round(ping.heading * 60)),
            ]
        header = block(240 if kind == 80 else 80, *fields, *ping.extra)
        messages += jsf_message(kind, header + samples.tobytes(), subsystem, side)
    return messages


def jsf_nmea(time, body, checksum=None):
    checksum = reduce(xor, body.encode()) if checksum is None else checksum
    stamp = block(12, (0, "ii", *divmod(round(time * 1000), 1000)))
    return jsf_message(2002, stamp + f"${body}*{checksum:02X}".encode(), 100)


def jsf_parts(pings, **options):
    return [b"", *(jsf_ping(ping, i, **options) for i, ping in enumerate(pings))]


# Humminbird


def humminbird_xy(ping):
    y = np.arcsinh(np.tan(np.radians(ping.y)) / 1.0067642927)
    return round(np.radians(ping.x) * 6378388), round(y * 6378388)


def son_ping(ping, beam, number=0, late_ms=0, header_bytes=67):
    samples = ping.port if beam == 2 else ping.starboard
    if samples is None:
        return b""
    x, y = humminbird_xy(ping)
    tags = [(0x80, number), (0x81, round((ping.time - START) * 1000) + late_ms)]
    tags += [(0x82, x), (0x83, y), (0x84, 65536 + round(ping.heading * 10)), (0x85, 65536 + 20)]
    tags += [(0x86, 0)] * (header_bytes > 67)
    tags += [(0x87, round(ping.altitude * 10)), (0x50, beam), (0x51, 0x21), (0x92, 455000)]
    tags += [(0x53, 7), (0x54, 1), (0x95, 0x21212121), (0x56, 118), (0x57, 139)]
    tags += [(0x98 + i % 8, 0x21) for i in range((header_bytes - 72) // 5)]
    tags += [(0xA0, len(samples))]
    packed = (struct.pack(">Bi" if tag >= 0x80 else ">BB", tag, value) for tag, value in tags)
    header = b"\xc0\xde\xab\x21" + b"".join(packed) + b"\x21"
    assert len(header) == header_bytes
    return header + samples.tobytes()


def son_parts(pings, beam=2, **options):
    return [b"", *(son_ping(p, beam, 2 * i + beam, **options) for i, p in enumerate(pings))]


def save_humminbird(path, pings, water=0, solix=False, late_ms=0, header_bytes=67):
    dat = bytearray(96 if solix else 64)
    dat[:2] = 0xC3 if solix else 0xC1, water
    order = "<" if solix else ">"
    struct.pack_into(f"{order}Iii", dat, 20, int(START), *humminbird_xy(pings[0]))
    struct.pack_into(f"{order}II", dat, 44, 2 * len(pings), round((pings[-1].time - START) * 1000))
    for beam in (2, 3):
        parts = son_parts(pings, beam, late_ms=late_ms * (beam - 2), header_bytes=header_bytes)
        save(path.with_suffix("") / f"B00{beam}.SON", *parts)
    return save(path, dat)


# Lowrance


def lowrance_frame(version, offset, ping, channel, index, created=-1, counter_ms=0):
    feet = ping.range_m / FOOT
    samples = ping.port if channel == 3 else ping.starboard
    if channel == 5:
        samples = np.r_[ping.port[::-1], ping.starboard]
    size = 144 if version == 2 else 128 if channel in (7, 8) else 168
    radius = 6356752.3142
    xy = np.radians(ping.x) * radius, np.arcsinh(np.tan(np.radians(ping.y))) * radius
    fields = [
        (0, 0, "I", offset),
        (28, 8, "H", size + len(samples)),
        (32, 12, "H", channel),
        (34, 44, "H", len(samples)),
        (36, 16, "I", index),
        (40, 20, "ff", -feet if channel == 5 else 0, feet),
        (53, 52, "B", 4),
        (60, 40, "i", created),
        (64, 48, "f", ping.altitude / FOOT),
        (108, 92, "ii", *map(round, xy)),
        (120, 104, "f", np.radians(ping.heading)),
        (132, 116, "H", 0x110),
        (140, 124, "i", counter_ms + round((ping.time - START) * 1000)),
    ]
    placed = [(at[version - 2], *rest) for at, rest in ((f[:2], f[2:]) for f in fields)]
    return block(size, *placed, *ping.extra) + samples.tobytes()


def lowrance_parts(pings, version=2, channels=(5,), created=int(START), counter_ms=0):
    """The file header, and the frames of each ping. A channel may be (number, changed ping)."""
    parts, offset = [struct.pack("<4H", version, 1, 3200, 0)], 8
    for index, ping in enumerate(pings):
        frames = b""
        for channel in channels:
            number, change = channel if isinstance(channel, tuple) else (channel, lambda p: p)
            stamp = -1 if index else created
            at = offset + len(frames)
            frames += lowrance_frame(version, at, change(ping), number, index, stamp, counter_ms)
        parts.append(frames)
        offset += len(frames)
    return parts


# Each format's main file as a header and then one part for each ping, with its sample type.
FORMATS = {
    "xtf": (xtf_parts, "u2"),
    "jsf": (jsf_parts, "u2"),
    "SON": (son_parts, "u1"),
    "sl2": (lowrance_parts, "u1"),
    "sl3": (lambda pings: lowrance_parts(pings, 3), "u1"),
}


def save_log(folder, suffix, pings, parts=None):
    """A log of any format. `parts` replaces its content; for Humminbird, that of both sides."""
    if suffix != "SON":
        return save(folder / f"line.{suffix}", *(parts or FORMATS[suffix][0](pings)))
    path = save_humminbird(folder / "R00001.DAT", pings)
    if parts:
        save(folder / "R00001" / "B002.SON", *parts)
        save(folder / "R00001" / "B003.SON", *parts)
    return path
