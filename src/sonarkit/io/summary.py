"""What a log or an image holds, as plain values fit for JSON."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from sonarkit.io import holds_image, open_log
from sonarkit.io.ground import metres_per_unit
from sonarkit.io.log import Log
from sonarkit.io.output import PathLike
from sonarkit.io.series import wrapped
from sonarkit.model import LONGITUDE_LATITUDE, Track

_ALWAYS = ("format", "pings", "samples_per_side", "slant_range_m", "start_time", "crs")


def summarise(path: PathLike, **options: Any) -> dict[str, Any]:
    """Describe a file without reading its samples or pixels. What is unknown is None."""
    facts = _of_image(Path(path)) if holds_image(path) else _of_log(open_log(path, **options))
    return {"file": str(path), **dict.fromkeys(_ALWAYS), **facts}


def _of_log(log: Log) -> dict[str, Any]:
    track = log.track
    altitudes = track.altitude_m[np.isfinite(track.altitude_m)]
    return {
        "format": log.format,
        "pings": len(log),
        "samples_per_side": log.samples_per_side,
        "slant_range_m": round(log.slant_range_m, 4),
        "start_time": _iso_time(track.time[0]) if track.dated else None,
        "crs": track.crs,
        "duration_s": round(float(np.ptp(track.time)), 3),
        "frequency_khz": log.frequency_khz,
        "frequencies_khz": list(log.frequencies_khz),
        "ground_range": log.ground_range,
        "altitude_m": np.quantile(altitudes, [0, 1]).round(2).tolist() if len(altitudes) else None,
        **_of_positions(track),
        "notes": list(log.notes),
    }


def _iso_time(seconds: float) -> str:
    time = datetime.fromtimestamp(round(seconds, 3), UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _of_positions(track: Track) -> dict[str, Any]:
    if not track.has_positions:
        return dict.fromkeys(("first_xy", "last_xy", "track_length_m"))
    geographic = track.crs == LONGITUDE_LATITUDE
    xy = np.stack([track.x, track.y])[:, np.isfinite(track.x)]
    steps = wrapped(np.diff(xy)) if geographic else np.diff(xy)
    length_m = np.hypot(*steps * metres_per_unit(xy[1, 1:], geographic)).sum()
    first, last = xy[:, [0, -1]].round(7 if geographic else 2).T.tolist()
    return {"first_xy": first, "last_xy": last, "track_length_m": round(float(length_m), 1)}


def _of_image(path: Path) -> dict[str, Any]:
    from sonarkit.io.image import image_format, open_image

    with open_image(path) as source:
        header, (height, width) = source.header, source.shape
    transform, format = header.transform, image_format(path)
    if format == "GTiff":
        format = "TIFF" if transform is None else "GeoTIFF"
    has_nodata = header.nodata is not None and np.isfinite(header.nodata)
    return {
        "format": format,
        "crs": header.crs,
        "width": width,
        "height": height,
        "dtype": header.dtype,
        "nodata": float(header.nodata or 0) if has_nodata else None,
        "pixel_m": header.pixel_m,
        "transform": None if transform is None else list(transform)[:6],
    }
