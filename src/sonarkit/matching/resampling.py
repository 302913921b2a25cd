"""Move points through a matrix, and resample an image through any mapping."""

from collections.abc import Callable

import cv2
import numpy as np

from sonarkit.threads import parallel_map
from sonarkit.tiling import Tile, cut_tiles

PointMap = Callable[[np.ndarray], np.ndarray]

_TILE_PX = 512
_REMAP_LIMIT_PX = 32_000


def apply_matrix(matrix: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Points of shape (..., 2) through a 3 x 3 matrix."""
    x, y = xy[..., 0], xy[..., 1]
    u, v, w = (row[0] * x + row[1] * y + row[2] for row in matrix)
    return np.stack([u / w, v / w], axis=-1)


def grid_points(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Every (x, y) of a grid, as float64 [row, column, 2]."""
    return np.stack(np.meshgrid(xs, ys), axis=-1).astype(np.float64)


def resample(
    values: np.ndarray, to_source: PointMap, shape: tuple[int, ...], *, scale: float = 1.0
) -> np.ndarray:
    """An image of `shape` whose pixel at `xy` is `values` at `to_source(xy)`.

    No-data neither spreads nor darkens its neighbours, and either image may have any size.
    `scale` is the number of source pixels to a new one; they are averaged to avoid aliasing.
    """
    resampled = np.empty(shape, np.float32)
    block = max(1, int(scale + 0.3))

    def run(tile: Tile) -> None:
        rows, columns = (np.arange(span.start, span.stop) for span in tile.core)
        resampled[tile.core] = _sample(values, to_source(grid_points(columns, rows)), block)

    parallel_map(run, cut_tiles(shape, max(16, _TILE_PX // block)))
    return resampled


def _sample(values: np.ndarray, xy: np.ndarray, block: int) -> np.ndarray:
    x, y = xy[..., 0], xy[..., 1]
    inside = (x >= -0.5) & (y >= -0.5) & (x < values.shape[1] - 0.5) & (y < values.shape[0] - 0.5)
    if not inside.any():
        return np.full(inside.shape, np.nan, np.float32)
    x, y = ((axis + 0.5) / block - 0.5 for axis in (x, y))
    left, top = (max(int(axis[inside].min()), 0) for axis in (x, y))
    right, bottom = (int(axis[inside].max()) + 2 for axis in (x, y))
    if max(right - left, bottom - top) > _REMAP_LIMIT_PX:
        axis = int(np.argmax(inside.shape))
        halves = np.array_split(xy, 2, axis)
        return np.concatenate([_sample(values, half, block) for half in halves], axis)

    crop = values[top * block : bottom * block, left * block : right * block]
    valid = np.isfinite(crop)
    map_x = np.where(inside, x - left, 0).astype(np.float32)
    map_y = np.where(inside, y - top, 0).astype(np.float32)
    total, weight = (
        cv2.remap(
            _block_means(layer, block), map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        for layer in (np.where(valid, crop, np.float32(0)), valid.astype(np.float32))
    )
    return total / np.where(inside & (weight >= 0.5), weight, np.float32(np.nan))


def _block_means(layer: np.ndarray, block: int) -> np.ndarray:
    if block == 1:
        return layer
    layer = np.pad(layer, [(0, -side % block) for side in layer.shape], mode="edge")
    size = (layer.shape[1] // block, layer.shape[0] // block)
    return cv2.resize(layer, size, interpolation=cv2.INTER_AREA)
