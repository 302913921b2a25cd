"""Where the fields of an XTF file lie. The reader and the writer share these tables."""

from sonarkit.io.records import Layout

FILE_MARK, PACKET_MARK = 123, 0xFACE
METRES, DEGREES = 0, 3
PORT, STARBOARD = 1, 2
SLANT_RANGE, GROUND_RANGE = 1, 2
IBM_FLOAT, IEEE_FLOAT = 1, 5
SONAR = 0

FILE_BYTES, DESCRIPTION_BYTES, PING_BYTES, CHANNEL_BYTES, SENSOR_BYTES = 256, 128, 256, 64, 64

FILE: Layout = {
    "mark": (0, "u1"),
    "system": (1, "u1"),
    "program": (2, "S8"),
    "version": (10, "S8"),
    "units": (164, "<u2"),
    "sonar_channels": (166, "<u2"),
    "bathymetry_channels": (168, "<u2"),
    "latency_ms": (204, "<i4"),
    "antenna_forward": (216, "<f4"),
    "antenna_starboard": (220, "<f4"),
}
DESCRIPTION: Layout = {
    "kind": (0, "u1"),
    "number": (1, "u1"),
    "correction": (2, "<u2"),
    "unipolar": (4, "<u2"),
    "sample_bytes": (6, "<u2"),
    "count": (8, "<u4"),
    "name": (12, "S16"),
    "frequency": (32, "<f4"),
    "starboard": (48, "<f4"),
    "forward": (52, "<f4"),
    "yaw": (60, "<f4"),
    "sample_format": (74, "u1"),
}
_PACKET: Layout = {"mark": (0, "<u2"), "type": (2, "u1"), "length": (10, "<u4")}


def _date(offset: int) -> Layout:
    parts = enumerate(("month", "day", "hour", "minute", "second"), start=offset + 2)
    return {"year": (offset, "<u2")} | {name: (at, "u1") for at, name in parts}


PING: Layout = {
    **_PACKET,
    "channels": (4, "<u2"),
    **_date(14),
    "fraction": (21, "u1"),
    "number": (28, "<u4"),
    "sound_speed": (32, "<f4"),
    "ship_heading": (124, "<f4"),
    "ship_y": (128, "<f8"),
    "ship_x": (136, "<f8"),
    "y": (160, "<f8"),
    "x": (168, "<f8"),
    "cable_m": (182, "<u2"),
    "layback": (184, "<f4"),
    "altitude": (196, "<f4"),
    "auxiliary_altitude": (200, "<f4"),
    "heading": (212, "<f4"),
    "clock_ms": (224, "<u4"),
}
CHANNEL: Layout = {
    "index": (0, "<u2"),
    "slant_range": (4, "<f4"),
    "ground_range": (8, "<f4"),
    "delay": (12, "<f4"),
    "duration": (16, "<f4"),
    "frequency": (26, "<u2"),
    "count": (42, "<u4"),
    "weight": (58, "<i2"),
}

# Navigation and attitude packets by type: their layout, and the seconds in a unit of "fraction".
_STAMP: Layout = {**_date(14), "fraction": (21, "<u4"), "clock_ms": (29, "<u4")}
SENSORS: dict[int, tuple[Layout, float]] = {
    3: (
        {**_date(54), "fraction": (61, "<u2"), "clock_ms": (46, "<u4"), "heading": (50, "<f4")},
        1e-3,
    ),
    42: ({**_STAMP, "y": (33, "<f8"), "x": (41, "<f8")}, 1e-6),
    84: ({**_STAMP, "heading": (33, "<f4")}, 1e-6),
    107: (
        {
            **_date(14),
            "fraction": (21, "<u2"),
            "y": (23, "<f8"),
            "x": (31, "<f8"),
            "heading": (59, "<f4"),
        },
        1e-4,
    ),
}
