"""Take a GeoTIFF strip from another tool for a pass: rows of pings along its long axis."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonarkit.errors import InputError
from sonarkit.geometry import across_of, project, track_crs, transform_points, utm_zone
from sonarkit.io.image import ImageSource, open_image
from sonarkit.matching.borders import without_border
from sonarkit.matching.resampling import apply_matrix, resample
from sonarkit.model import LONGITUDE_LATITUDE, Track
from sonarkit.navigation.lines import Stretch
from sonarkit.tiling import cut_tiles

MAX_WIDTH_PX = 8192

_THUMBNAIL_PX = 1024


@dataclass(frozen=True, eq=False)
class MapStrip:
    """`transform` is 3 x 3, from pixel centres to `crs`. `typical` is the median value."""

    path: Path
    crs: str | None
    transform: np.ndarray
    pixel_m: float
    fill: float
    typical: float

    def read(self, track: Track, spacing_m: float, columns_a_side: int) -> np.ndarray:
        """A row for each point of the track, as amplitudes with the seabed near 1."""
        shape = (len(track), 2 * columns_a_side)
        corners = np.array([(x, y) for x in (0, shape[1]) for y in (0, shape[0])], float)
        crs = track_crs(track)
        across_m = across_of(corners[:, 0], spacing_m, columns_a_side)
        on_map = transform_points(
            project(track, crs).to_map(corners[:, 1], across_m), crs, self.crs
        )
        pixels = apply_matrix(np.linalg.inv(self.transform), on_map)
        first = np.maximum(np.floor(pixels.min(axis=0)).astype(int) - 2, 0)
        last = np.maximum(np.ceil(pixels.max(axis=0)).astype(int) + 2, 0)
        with open_image(self.path) as image:
            first = np.minimum(first, np.array(image.shape[::-1]) - 1)
            last = np.maximum(last, first + 1)
            values = image.read((slice(first[1], last[1]), slice(first[0], last[0])))
        values[values == self.fill] = np.nan
        # Only decibels are mostly negative.
        values = values / self.typical if self.typical > 0 else 10 ** ((values - self.typical) / 20)
        matrix = np.linalg.lstsq(np.c_[corners, np.ones(4)], pixels - first)[0]
        return resample(np.maximum(values, 0), lambda xy: xy @ matrix[:2] + matrix[2], shape)


def lay_strip(path: Path, assumed_crs: str | None) -> tuple[MapStrip, Stretch]:
    """Find the strip's long axis. `assumed_crs` serves for a file that names none."""
    with open_image(path) as image:
        header = image.header
        if header.transform is None:
            raise InputError(f"{path} is not georeferenced; give logs or GeoTIFFs")
        thumbnail, step = _thumbnail(image)
    inner = without_border(thumbnail)
    border = thumbnail[np.isnan(inner) & np.isfinite(thumbnail)]
    levels, counts = np.unique(border, return_counts=True)
    fill = float(levels[counts.argmax()]) if header.nodata is None and len(border) else math.nan
    rows, columns = np.nonzero(np.isfinite(thumbnail) & (thumbnail != fill))
    if len(rows) < 64:
        raise InputError(f"{path} has next to no data; export it again")

    crs = header.crs or assumed_crs
    transform = np.array(header.transform).reshape(3, 3) @ [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
    pixels = step * np.column_stack([columns, rows])
    points = apply_matrix(transform, np.vstack([pixels[0] + np.eye(2), pixels]))
    metric = crs and utm_zone(*transform_points(points[::64], crs, LONGITUDE_LATITUDE).T)
    sides, points = np.split(transform_points(points, crs, metric), [2])
    pixel_m = float(np.hypot(*(sides - points[0]).T).min())
    if not 0 < pixel_m < 1000:
        raise InputError(f"{path} has georeferencing that fits no sonar image; export it again")
    starboard, forward = np.linalg.eigh(np.cov(points.T))[1].T
    across, along = ((points - points[0]) @ axis for axis in (starboard, forward))
    reach_m = float(np.ptp(across) / 2 + step * pixel_m)
    if 2 * reach_m > MAX_WIDTH_PX * pixel_m:
        raise InputError(
            f"{path} is over {MAX_WIDTH_PX} pixels across; export a strip for each line"
        )

    stations = np.arange(along.min() - step * pixel_m, along.max() + step * pixel_m, pixel_m)
    axis = points[0] + (across.min() + across.max()) / 2 * starboard + np.outer(stations, forward)
    x, y = transform_points(axis, metric, LONGITUDE_LATITUDE).T
    unknown = np.full(len(axis), np.nan)
    track = Track(unknown, x, y, np.zeros(len(axis)), unknown, crs and LONGITUDE_LATITUDE, False)
    north = project(track, metric)
    track.heading_deg[:] = (
        np.degrees(np.arctan2(north.starboard @ forward, north.forward @ forward)) % 360
    )
    typical = float(np.median(thumbnail[rows, columns]))
    strip = MapStrip(path, crs, transform, pixel_m, fill, typical)
    return strip, Stretch(0, track, reach_m, [(0, len(track))], from_sonar=False)


def _thumbnail(image: ImageSource) -> tuple[np.ndarray, int]:
    """Every so many pixels of every so many rows, and how many that is."""
    step = math.ceil(math.sqrt(math.prod(image.shape)) / _THUMBNAIL_PX)
    thumbnail = np.empty([math.ceil(side / step) for side in image.shape], np.float32)
    for tile in cut_tiles(image.shape, step * max(2048 // step, 1)):
        part = image.read(tile.core)[::step, ::step]
        top, left = (span.start // step for span in tile.core)
        thumbnail[top : top + part.shape[0], left : left + part.shape[1]] = part
    return thumbnail, step
