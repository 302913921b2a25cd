"""Write pings as XTF, a block at a time."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np

from sonarkit.errors import InputError, OptionError
from sonarkit.geometry import transform_points
from sonarkit.io import xtf_layout as xtf
from sonarkit.io.output import PathLike, replacing
from sonarkit.io.records import structure
from sonarkit.model import LONGITUDE_LATITUDE, Swath, as_amplitude

_SAMPLE_FORMATS = {"uint8": 8, "uint16": 3, "float32": xtf.IEEE_FLOAT}
_HALF_SOUND_SPEED = 750.0
_PINGS_AT_ONCE = 512


def write_xtf(
    swaths: Swath | Iterable[Swath],
    path: PathLike,
    *,
    dtype: Literal["uint8", "uint16", "float32"] = "uint16",
    gain: float = 1.0,
) -> None:
    """Write one swath, or consecutive blocks from any iterable, as a two-channel XTF.

    Samples are multiplied by `gain`; for an integer `dtype` they are then rounded and clipped,
    and no data becomes 0. Times are rounded to 0.01 s. XTF can name neither a scale nor a CRS, so
    intensities and decibels become amplitudes, and a projected track longitude and latitude.
    """
    if dtype not in _SAMPLE_FORMATS:
        raise OptionError(f"dtype must be one of {', '.join(_SAMPLE_FORMATS)}, not {dtype!r}")
    stored = np.dtype(dtype).newbyteorder("<")
    written = 0
    with replacing(path) as temporary, temporary.open("wb") as file:
        for swath in [swaths] if isinstance(swaths, Swath) else swaths:
            for start in range(0, len(swath), _PINGS_AT_ONCE):
                block = _in_degrees(as_amplitude(swath[start : start + _PINGS_AT_ONCE]))
                if not written:
                    file.write(_file_header(block, stored))
                file.write(_packets(block, written, stored, gain).data)
                written += len(block)
        if not written:
            raise InputError(f"there are no pings to write to {path}; pass at least one")


def _in_degrees(swath: Swath) -> Swath:
    track = swath.track
    if track.crs is None:
        return swath
    x, y = transform_points(np.column_stack([track.x, track.y]), track.crs, LONGITUDE_LATITUDE).T
    return replace(swath, track=replace(track, x=x, y=y, crs=LONGITUDE_LATITUDE))


def _file_header(swath: Swath, stored: np.dtype) -> bytes:
    header = np.zeros(1, structure(xtf.FILE, xtf.FILE_BYTES))
    header["mark"], header["system"] = xtf.FILE_MARK, 1
    header["program"], header["version"] = b"sonarkit", b"223"
    header["units"] = xtf.DEGREES if swath.track.crs == LONGITUDE_LATITUDE else xtf.METRES
    header["sonar_channels"] = 2
    descriptions = np.zeros(6, structure(xtf.DESCRIPTION, xtf.DESCRIPTION_BYTES))
    sides = descriptions[:2]
    sides["kind"], sides["number"] = (xtf.PORT, xtf.STARBOARD), (0, 1)
    sides["name"] = b"PORT", b"STARBOARD"
    sides["correction"] = xtf.GROUND_RANGE if swath.ground_range else xtf.SLANT_RANGE
    sides["unipolar"] = 1
    sides["sample_bytes"], sides["sample_format"] = stored.itemsize, _SAMPLE_FORMATS[stored.name]
    sides["count"] = swath.samples_per_side
    sides["frequency"] = swath.frequency_khz or 0
    return header.view(np.uint8).tobytes() + descriptions.view(np.uint8).tobytes()


def _packets(swath: Swath, first_number: int, stored: np.dtype, gain: float) -> np.ndarray:
    count = swath.samples_per_side
    side = np.dtype(
        [("header", structure(xtf.CHANNEL, xtf.CHANNEL_BYTES)), ("samples", stored, (count,))]
    )
    length = -(-(xtf.PING_BYTES + 2 * side.itemsize) // 64) * 64
    raw = np.zeros((len(swath), length), np.uint8)
    pings = np.ndarray(len(swath), structure(xtf.PING, xtf.PING_BYTES), raw, strides=(length,))
    sides = np.ndarray((len(swath), 2), side, raw, xtf.PING_BYTES, (length, side.itemsize))

    pings["mark"], pings["channels"], pings["length"] = xtf.PACKET_MARK, 2, length
    pings["number"] = first_number + np.arange(len(swath))
    pings["sound_speed"] = _HALF_SOUND_SPEED
    track = swath.track
    _set_times(pings, np.nan_to_num(track.time))
    pings["x"] = pings["ship_x"] = np.nan_to_num(track.x)
    pings["y"] = pings["ship_y"] = np.nan_to_num(track.y)
    pings["heading"] = pings["ship_heading"] = np.nan_to_num(track.heading_deg) % 360
    pings["altitude"] = np.nan_to_num(track.altitude_m)

    headers, range_m = sides["header"], swath.spacing_m[:, None] * count
    headers["index"], headers["count"] = (0, 1), count
    headers["slant_range"], headers["duration"] = range_m, range_m / _HALF_SOUND_SPEED
    headers["ground_range"] = range_m if swath.ground_range else 0
    headers["frequency"] = round(swath.frequency_khz or 0)
    samples = swath.samples * np.float32(gain)
    if stored.kind == "u":
        samples = np.minimum(np.fmax(np.rint(samples), 0), np.iinfo(stored).max)
    sides["samples"] = samples.reshape(len(swath), 2, count)
    return raw


def _set_times(pings: np.ndarray, time: np.ndarray) -> None:
    seconds, pings["fraction"] = np.divmod(np.rint(time * 100).astype(np.int64), 100)
    days = (seconds // 86400).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    pings["year"] = months.astype(np.int64) // 12 + 1970
    pings["month"] = months.astype(np.int64) % 12 + 1
    pings["day"] = (days - months).astype(np.int64) + 1
    pings["hour"], pings["minute"] = seconds // 3600 % 24, seconds // 60 % 60
    pings["second"] = seconds % 60
