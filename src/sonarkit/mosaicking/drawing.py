"""Draw passes onto a grid of pixels.

Each pixel takes its detail from the one pass that saw it best, since an average of opposite
looks gives every object two shadows. Only the brightness over many metres is shared between
passes, and that hides the seams.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from sonarkit.geometry import Poses, column_of
from sonarkit.mosaicking import _kernels as kernels
from sonarkit.mosaicking.levels import Levels, shrink

# Passes mix where their qualities differ by less than this share: about half a metre of seam.
_FEATHER = 0.02
_CHUNK_PINGS = 2048


@dataclass(frozen=True, eq=False)
class Layer:
    """Some pings of one pass, ready to draw. Slice it by ping, counted from its own start.

    Attributes:
        read: Gives ground-range rows `start:stop` of the whole pass, with the seabed near 1.
        spacing_m, step_m: The distance between columns, and typically between rows.
        altitude_m: Sets the width of the nadir. None for a strip of a map, which has its nadir,
            if any, in the middle of its data.
        weight: From 0 to 1; lower where any other pass should be preferred.
        side: -1 draws port alone, 1 starboard alone and 0 both.
        first: The row of the whole pass that this layer starts at.
    """

    read: Callable[[int, int], np.ndarray]
    spacing_m: float
    step_m: float
    reach_m: float
    poses: Poses
    altitude_m: np.ndarray | None
    weight: np.ndarray
    side: np.ndarray
    levels: Levels | None = None
    first: int = 0

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, pings: slice) -> Self:
        return replace(
            self,
            poses=self.poses[pings],
            altitude_m=None if self.altitude_m is None else self.altitude_m[pings],
            weight=self.weight[pings],
            side=self.side[pings],
            first=self.first + pings.indices(len(self))[0],
        )

    def margin(self, pixel_m: float) -> int:
        """How many pings beyond a pixel can reach it through the anti-aliasing filter."""
        return int(3 * pixel_m / self.step_m) + 3


def draw(
    layers: Iterable[Layer], shape: tuple[int, int], pixel_m: float, *, mask_nadir: bool = False
) -> np.ndarray:
    """Draw layers whose poses are in pixels. The result is float32, and NaN where none reaches."""
    canvas = np.zeros((*shape, 6), np.float32)
    for layer in layers:
        chunk = max(_CHUNK_PINGS, 2 * layer.margin(pixel_m))
        for start in range(0, len(layer), chunk):
            _paint(canvas, layer, start, min(start + chunk, len(layer)), pixel_m, mask_nadir)
    best, detail, second, second_detail, level_sum, level_weight = cv2.split(canvas)
    with np.errstate(invalid="ignore"):
        mixed = np.maximum(0.5 - (1 - second / best) / (4 * _FEATHER), 0)
        return (detail + mixed * (second_detail - detail)) * level_sum / level_weight


def _paint(
    canvas: np.ndarray, layer: Layer, start: int, stop: int, pixel_m: float, mask_nadir: bool
) -> None:
    """Average pings `start:stop` down to about the pixel's size, and paint them."""
    pixel = (pixel_m / layer.step_m, pixel_m / layer.spacing_m)
    tall, wide = (max(int(cells / 2.2), 1) for cells in pixel)
    # Bins start at the same pings whichever tile asks, so that tiles join without a step.
    low = max(start - layer.margin(pixel_m), 0)
    low += -(layer.first + low) % tall
    high = min(stop + layer.margin(pixel_m), len(layer))
    if low >= high:
        return
    pings = layer.read(layer.first + low, layer.first + high)
    blur = [np.sqrt(max(p**2 - b**2, 0)) / b / 2 for p, b in zip(pixel, (tall, wide), strict=True)]
    values = np.pad(shrink(pings, (tall, wide), blur), ((1, 1), (0, 1)), "edge")
    ping = low + (np.arange(len(values)) - 1) * tall + (tall - 1) / 2
    ping = np.clip(ping, -1, len(layer))
    # Chunks share one row. The repeated outer rows let a line's end meet the next file's start.
    kept = slice(
        np.searchsorted(ping, start) if start else 0,
        np.searchsorted(ping, stop) + 1 if stop < len(layer) else None,
    )
    values, ping = values[kept], ping[kept]

    spacing_m = layer.spacing_m * wide
    sonar = (column_of(0, layer.spacing_m, pings.shape[1] // 2) - (wide - 1) / 2) / wide
    poses = layer.poses.at(ping)
    nearest = np.clip(np.rint(ping).astype(np.intp), 0, len(layer) - 1)
    seen = np.isfinite(values[:, :-1])
    first, last = seen.argmax(axis=1) - 0.5, seen.shape[1] - 0.5 - seen[:, ::-1].argmax(axis=1)
    if layer.altitude_m is None:
        middle, half_width = (first + last) / 2, (last - first) / 2
        altitude = half_width / 10
    else:
        middle, half_width = np.full(len(ping), sonar), np.maximum(sonar - first, last - sonar)
        altitude = layer.altitude_m[nearest] / spacing_m
    side = layer.side[nearest]
    rows = np.column_stack(
        [
            poses.xy - sonar * spacing_m * poses.starboard,
            spacing_m * poses.starboard,
            np.where(side > 0, middle, first),
            np.where(side < 0, middle, last),
            middle,
            half_width,
            np.clip(0.6 * altitude, 0.04 * half_width, 0.3 * half_width) * mask_nadir,
            np.clip(1.5 * altitude / half_width, 0.15, 0.4),
            layer.weight[nearest],
        ]
    )
    if layer.levels is None:
        levels = np.ones_like(values)
    else:
        columns = np.arange(values.shape[1]) * wide + (wide - 1) / 2
        levels = layer.levels.at(layer.first + ping, columns)
    kernels.paint(canvas, values, levels, rows)
