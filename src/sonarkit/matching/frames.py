"""The grids on which a method sees the two images, and the way back to their own pixels."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from sonarkit.matching.registration import LocalWarp, Registration, Search, least_scale_of, scale_of
from sonarkit.matching.resampling import apply_matrix, grid_points, resample


@dataclass(frozen=True, eq=False)
class Frame:
    """A grid of `shape`, and the affine `matrix` from an image's own pixels onto it."""

    matrix: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        return cls(np.eye(3), image.shape)

    @property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.matrix)

    def resized(self, across: float, down: float) -> "Frame":
        """With pixels multiplied in number by these factors."""
        step = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        rows, columns = self.shape
        return Frame(step @ self.matrix, (math.ceil(rows * down), math.ceil(columns * across)))

    def upside_down(self) -> "Frame":
        flip = np.array([[1, 0, 0], [0, -1, self.shape[0] - 1], [0, 0, 1]])
        return Frame(flip @ self.matrix, self.shape)

    def show(self, image: np.ndarray) -> np.ndarray:
        if self.shape == image.shape and np.array_equal(self.matrix, np.eye(3)):
            return image
        to_image = partial(apply_matrix, self.inverse)
        return resample(image, to_image, self.shape, scale=least_scale_of(self.inverse))


@dataclass(frozen=True, eq=False)
class Layout:
    """Both frames, and the search between them."""

    a: Frame
    b: Frame
    search: Search

    @property
    def pixels(self) -> int:
        return max(math.prod(self.a.shape), math.prod(self.b.shape))

    def reduced_to(self, pixels: int) -> "Layout":
        if self.pixels <= pixels:
            return self
        factor = math.sqrt(pixels / self.pixels)
        frames = self.a.resized(factor, factor), self.b.resized(factor, factor)
        return Layout(*frames, with_shift_scaled(self.search, factor))

    def in_own_pixels(self, found: Registration, shape_a: tuple[int, ...]) -> Registration:
        """A result between the frames, as one between the images themselves."""
        if not found.ok:
            return replace(found, shape_a=shape_a)
        to_b = self.b.inverse
        return replace(
            found,
            shape_a=shape_a,
            matrix=to_b @ found.matrix @ self.a.matrix,
            points_a=apply_matrix(self.a.inverse, found.points_a),
            points_b=apply_matrix(to_b, found.points_b),
            sigma_px=found.sigma_px * scale_of(to_b),
            local=found.local and self._own_warp(found.local, shape_a),
        )

    def _own_warp(self, local: LocalWarp, shape_a: tuple[int, ...]) -> LocalWarp:
        if not np.array_equal(self.a.matrix, np.eye(3)):
            # The old nodes fall between the new ones, so the new grid is twice as fine.
            step_px = local.step_px / scale_of(self.a.matrix) / 2
            far = apply_matrix(self.a.inverse, corners_of(self.a.shape)).max(axis=0)
            xs, ys = (
                np.arange(0, end + step_px, step_px) for end in np.minimum(far, shape_a[::-1])
            )
            offsets = local(apply_matrix(self.a.matrix, grid_points(xs, ys)))
            local = LocalWarp(step_px, offsets)
        return LocalWarp(local.step_px, local.offsets @ self.b.inverse[:2, :2].T)


def corners_of(shape: tuple[int, ...]) -> np.ndarray:
    """The four outer corners of an image, as (x, y)."""
    return grid_points(np.array([0, shape[1]]), np.array([0, shape[0]])).reshape(4, 2) - 0.5


def with_shift_scaled(search: Search, factor: float) -> Search:
    if search.max_shift_px is None:
        return search
    return replace(search, max_shift_px=search.max_shift_px * factor)
