"""The mosaic's pixels: where they lie, how many there may be, and which pings reach which."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from affine import Affine

from sonarkit.errors import InputError
from sonarkit.geometry import Poses

TILE_PX = 1024
# The bounding box, of which the empty parts cost next to nothing.
MAX_GRID_PX = 10**12
# Past both of these, covered pixels only magnify the samples.
MAX_COVERED_PX, MAX_PX_A_SAMPLE = 250_000_000, 25

_ROUND_SIZES = np.outer(10.0 ** np.arange(-3, 5), [1, 2, 2.5, 5]).ravel().round(4)
_PINGS_A_BOX = 32


@dataclass(frozen=True)
class Grid:
    """North-up pixels. `transform` takes their corners to the map, as in rasterio."""

    transform: Affine
    shape: tuple[int, int]
    crs: str | None
    pixel_m: float

    @classmethod
    def around(cls, points: np.ndarray, crs: str | None, pixel_m: float) -> Self:
        """The smallest grid that holds the map points and has its corners on whole pixels."""
        size = pixel_m * _units_a_metre(crs, points[:, 1].mean())
        west, south = np.floor(points.min(axis=0) / size)
        east, north = np.ceil(points.max(axis=0) / size)
        transform = Affine(size[0], 0, west * size[0], 0, -size[1], north * size[1])
        return cls(transform, (int(north - south), int(east - west)), crs, pixel_m)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        east, south = self.transform @ self.shape[::-1]
        return self.transform.c, south, east, self.transform.f

    @property
    def to_pixels(self) -> np.ndarray:
        """The 3 x 3 matrix from the map to (x, y), with pixel centres on whole numbers."""
        return np.reshape(Affine.translation(-0.5, -0.5) @ ~self.transform, (3, 3))

    def window(self, row: int, column: int, shape: tuple[int, int]) -> Self:
        """The same pixels from another corner, which may lie outside."""
        transform = self.transform @ Affine.translation(column, row)
        return replace(self, transform=transform, shape=shape)

    def tile(self, index: tuple[int, int]) -> tuple[int, int, Self]:
        """A tile's first row and column, and its pixels, which stop at this grid's edge."""
        row, column = (TILE_PX * int(place) for place in index)
        shape = min(self.shape[0] - row, TILE_PX), min(self.shape[1] - column, TILE_PX)
        return row, column, self.window(row, column, shape)

    def halved(self, times: int) -> Self:
        factor = 2**times
        shape = (math.ceil(self.shape[0] / factor), math.ceil(self.shape[1] / factor))
        transform = self.transform @ Affine.scale(factor)
        return replace(self, transform=transform, shape=shape, pixel_m=self.pixel_m * factor)

    def halvings_to_fit(self, side_px: int, total_px: float = math.inf) -> int:
        times = 0
        while max(shape := self.halved(times).shape) > side_px or math.prod(shape) > total_px:
            times += 1
        return times


def round_resolution(pixel_m: float) -> float:
    """The nearest of 0.1, 0.2, 0.25, 0.5 and so on."""
    return float(_ROUND_SIZES[np.abs(np.log(_ROUND_SIZES / pixel_m)).argmin()])


def check_size(grid: Grid, covered_m2: float, samples: int) -> None:
    """Refuse a mosaic past the limits, and name a resolution that is within them."""
    allowed_px = max(MAX_COVERED_PX, MAX_PX_A_SAMPLE * samples)
    grid_m2 = math.prod(side * grid.pixel_m for side in grid.shape)
    finest_m = math.sqrt(max(grid_m2 / MAX_GRID_PX, covered_m2 / allowed_px))
    if grid.pixel_m < finest_m:
        fitting = _ROUND_SIZES[np.searchsorted(_ROUND_SIZES, 1.05 * finest_m)]
        raise InputError(
            f"a mosaic of {grid.shape[1]:,} x {grid.shape[0]:,} pixels at {grid.pixel_m:g} m is "
            f"past the limit for this survey; use --resolution {fitting:g} or coarser"
        )


def swath_boxes(poses: Poses, reach_m: float) -> np.ndarray:
    """[box, low or high, x or y]: the bounds of the swath for each few pings in turn."""
    ends = poses.xy + np.array([-reach_m, reach_m])[:, None, None] * poses.starboard
    starts = np.arange(0, len(poses), _PINGS_A_BOX)
    low = np.minimum.reduceat(ends.min(axis=0), starts)
    return np.stack([low, np.maximum.reduceat(ends.max(axis=0), starts)], axis=1)


def pings_by_tile(
    grid: Grid, poses: Sequence[Poses], reach_m: Sequence[float], margins: Sequence[int]
) -> dict[tuple[int, int], list[tuple[int, slice]]]:
    """For each (row, column) of tiles that has any: which pass reaches it, and with which pings."""
    tiles: dict[tuple[int, int], list[tuple[int, slice]]] = defaultdict(list)
    last_tile = (np.array(grid.shape[::-1]) - 1) // TILE_PX
    for index, (pose, reach, margin) in enumerate(zip(poses, reach_m, margins, strict=True)):
        boxes = swath_boxes(pose.mapped(grid.to_pixels), reach) + np.array([[-2], [2]])
        spans = np.clip(boxes // TILE_PX, 0, last_tile).astype(np.intp).tolist()
        for box, ((left, top), (right, bottom)) in enumerate(spans):
            start, stop = max(box * _PINGS_A_BOX - margin, 0), (box + 1) * _PINGS_A_BOX + margin
            for row in range(top, bottom + 1):
                for column in range(left, right + 1):
                    found = tiles[row, column]
                    joins = found and found[-1][0] == index and found[-1][1].stop >= start
                    found.append((index, slice(found.pop()[1].start if joins else start, stop)))
    return dict(sorted(tiles.items()))


def _units_a_metre(crs: str | None, latitude: float) -> np.ndarray:
    """Along x and y, for a map in metres, feet or degrees."""
    if crs is None:
        return np.ones(2)
    from pyproj import CRS

    system = CRS(crs)
    if system.is_geographic:
        return np.array([1 / math.cos(math.radians(latitude)), 1]) / 111_200
    return np.full(2, 1 / system.axis_info[0].unit_conversion_factor)
