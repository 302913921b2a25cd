"""An image as a pyramid of descriptor fields."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sonarkit.matching.contrast import standardise
from sonarkit.matching.dense._kernels import lag_products, sample_bilinear
from sonarkit.matching.dense.steering import (
    CHANNELS,
    ORIGIN_PX,
    SAME_LOOK,
    SHADING_FROM,
    STRIDE_PX,
    steering_matrix,
)
from sonarkit.matching.dense.whitening import whiten
from sonarkit.matching.resampling import grid_points
from sonarkit.threads import parallel_map
from sonarkit.tiling import Tile, cut_tiles

_SIDE_MULTIPLE_PX = 16
_TILE_PX = 640
_MARGIN_PX = 48
_OUTLINE_POINTS = 1500
_CHANCE_LAGS = 6
_SLOW_LEVELS = 3

# From a standardised image, with sides that are multiples of 16, to [row, column, channel].
Describer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Field:
    """Descriptors [row, column, channel] with their local mean taken off; zero for no data.

    Cell (i, j) lies at pixel (ORIGIN_PX + j * stride, ORIGIN_PX + i * stride).
    """

    values: np.ndarray
    stride: int
    energy_floor: float

    def chance_spread(self, look: int) -> float:
        """How much more unrelated fields correlate than if every number in them were independent.

        Channels resemble each other and cells their neighbours, on ripples most of all.
        """
        used = slice(None if look else SHADING_FROM)
        covariance, products = self._moments
        covariance, products = covariance[used, used], products[..., used].sum(-1, dtype=float)
        area = (2 * np.square(products / (products[:, :1] + 1e-20)).sum(1) - 1).prod()
        return math.sqrt(area) * float(np.linalg.norm(covariance) / (np.trace(covariance) + 1e-20))

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        cells = self.values.reshape(-1, CHANNELS)
        return cells.T @ cells, lag_products(self.values, _CHANCE_LAGS, 1 + len(self.values) // 40)

    def sample(self, xy: np.ndarray, turn_rad: float, look: int = SAME_LOOK) -> np.ndarray:
        """Descriptors at a grid of pixels, as they would be in the image turned by `turn_rad`."""
        x, y = (((xy[..., axis] - ORIGIN_PX) / self.stride).astype(np.float32) for axis in (0, 1))
        sampled = sample_bilinear(self.values, x, y)
        steering = steering_matrix(turn_rad, look)
        return (sampled.reshape(-1, CHANNELS) @ steering).reshape(sampled.shape)

    def energy(self, descriptors: np.ndarray) -> np.ndarray:
        """Squared lengths, with a floor so that blank seabed cannot pass for evidence."""
        squares = np.einsum("ijc,ijc->ij", descriptors, descriptors)
        return squares + np.float32(self.energy_floor) * (squares > 0)


class Described:
    """One image's descriptors at strides of 4, 8, 16 ... pixels, each made on first use."""

    def __init__(self, values: np.ndarray, describe: Describer) -> None:
        self.shape = values.shape
        rows, columns = (math.ceil(side / STRIDE_PX) for side in values.shape)
        padding = [(0, -side % _SIDE_MULTIPLE_PX) for side in values.shape]
        valid = np.pad(np.isfinite(values), padding).view(np.uint8) * np.uint8(255)
        share = cv2.resize(valid, None, None, 1 / STRIDE_PX, 1 / STRIDE_PX, cv2.INTER_AREA)
        descriptors = _run(describe, np.pad(standardise(values), padding), share > 127)
        self.valid = share[:rows, :columns] > 127
        self._pyramid = [(descriptors[:rows, :columns], self.valid.astype(np.float32))]
        self._fields: dict[int, Field] = {}

    @cached_property
    def area_px(self) -> int:
        return int(self.valid.sum()) * STRIDE_PX**2

    @cached_property
    def outline_points(self) -> np.ndarray:
        """A sparse N x 2 grid of pixels that have data."""
        step = max(1, round(math.sqrt(self.valid.sum() / _OUTLINE_POINTS)))
        rows, columns = np.nonzero(self.valid[::step, ::step])
        return ORIGIN_PX + STRIDE_PX * step * np.column_stack([columns, rows])

    def covers(self, xy: np.ndarray) -> np.ndarray:
        """Whether the image has data at each point."""
        cells = np.rint((xy - ORIGIN_PX) / STRIDE_PX).astype(int)
        nearest = np.clip(cells, 0, np.array(self.valid.shape[::-1]) - 1)
        return (cells == nearest).all(-1) & self.valid[nearest[..., 1], nearest[..., 0]]

    def at(self, stride: int) -> Field:
        if stride not in self._fields:
            level = (stride // STRIDE_PX).bit_length() - 1
            descriptors, weight = self._level(level)
            # What varies slowly says more about the range and the look than about the ground.
            slow, slow_weight = self._level(level + _SLOW_LEVELS)
            mean = slow / np.maximum(slow_weight, 1e-6)[..., None]
            cells = grid_points(*(np.arange(side) / 2**_SLOW_LEVELS for side in weight.shape[::-1]))
            x, y = (np.minimum(cells[..., i], mean.shape[1 - i] - 1, dtype="f4") for i in (0, 1))
            values = sample_bilinear(mean, x, y)
            values *= -weight[..., None]
            values += descriptors
            values[weight < 0.25] = 0
            typical = float(np.vdot(values, values)) / max(weight.sum(), 1)
            self._fields[stride] = Field(values, stride, 0.25 * typical)
        return self._fields[stride]

    def _level(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        while len(self._pyramid) <= level:
            descriptors, weight = self._pyramid[-1]
            self._pyramid.append((cv2.pyrDown(descriptors), cv2.pyrDown(weight)))
        return self._pyramid[level]


def _run(describe: Describer, image: np.ndarray, valid: np.ndarray) -> np.ndarray:
    descriptors = np.zeros((*(side // STRIDE_PX for side in image.shape), CHANNELS), np.float32)

    def cells(window: tuple[slice, slice]) -> tuple[slice, ...]:
        return tuple(slice(span.start // STRIDE_PX, span.stop // STRIDE_PX) for span in window)

    def run(tile: Tile) -> None:
        if image[tile.core].any():
            described = whiten(describe(image[tile.padded]), valid[cells(tile.padded)])
            descriptors[cells(tile.core)] = described[cells(tile.core_in_padded)]

    parallel_map(run, cut_tiles(image.shape, _TILE_PX, _MARGIN_PX), "Describing the seabed")
    return descriptors
