"""What every matching method takes, besides the two images, and what it gives back."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sonarkit.errors import InputError, OptionError, SonarkitError
from sonarkit.matching.resampling import apply_matrix, resample
from sonarkit.model import Image, name_of, values_of


@dataclass(frozen=True)
class Search:
    """How far from the identity the answer may lie.

    Attributes:
        max_rotation_deg: Either way; 180 allows any heading.
        max_shift_px: How far a point of the overlap may lie from the same pixel coordinates in
            the other image. None allows any place.
        max_scale_change: 0.15 allows either image to be up to 15% larger than the other.
        opposite_looks: Whether the overlap is lit from opposite sides, where the tracks tell.
    """

    max_rotation_deg: float = 180.0
    max_shift_px: float | None = None
    max_scale_change: float = 0.15
    opposite_looks: bool | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.max_rotation_deg <= 180:
            raise OptionError(
                f"max_rotation_deg must be from 0 to 180, not {self.max_rotation_deg}"
            )
        if self.max_shift_px is not None and not 0 <= self.max_shift_px < math.inf:
            raise OptionError(
                f"max_shift_px must be 0 or more, and finite, not {self.max_shift_px}"
            )
        if not 0 <= self.max_scale_change <= 0.5:
            raise OptionError(
                f"max_scale_change must be from 0 to 0.5, not {self.max_scale_change}; "
                "for a larger difference, give each image its pixel size"
            )


@dataclass(frozen=True, eq=False)
class LocalWarp:
    """A smooth correction, added after the global matrix.

    `offsets[j, i]` is (dx, dy), in B's pixels, for A's point `(i * step_px, j * step_px)`.
    It is bilinear between those points and constant beyond the outer ones.
    """

    step_px: float
    offsets: np.ndarray

    def __call__(self, xy: np.ndarray) -> np.ndarray:
        """The offsets at A's points `xy`, of shape (..., 2)."""
        from scipy.ndimage import map_coordinates

        nodes = np.nan_to_num(xy.reshape(-1, 2).T[::-1] / self.step_px)
        offsets = [
            map_coordinates(self.offsets[..., axis], nodes, np.float64, order=1, mode="nearest")
            for axis in (0, 1)
        ]
        return np.stack(offsets, axis=-1).reshape(xy.shape)


@dataclass(frozen=True, eq=False)
class Registration:
    """Where image A's ground lies in image B, or why that could not be told.

    Attributes:
        ok: Whether the images were registered.
        reason: Why not, in a sentence. Empty when `ok`.
        shape_a: Rows and columns of A.
        matrix: The global 3 x 3 part, from A's (x, y) to B's. NaN when declined.
        points_a, points_b: Tie points, float64 N x 2, each in its own image's pixels.
        sigma_px: (N,) standard uncertainty of each tie along one axis, in B's pixels.
        confidence: From 0 to 1; 0 when declined.
        local: What is added after `matrix` because tracks wander, or None.
        shape_b, nodata: B's rows and columns, and the no-data value that `match` was given.
    """

    ok: bool
    reason: str
    method: str
    shape_a: tuple[int, ...]
    matrix: np.ndarray
    points_a: np.ndarray
    points_b: np.ndarray
    sigma_px: np.ndarray
    confidence: float
    local: LocalWarp | None = None
    shape_b: tuple[int, ...] | None = field(default=None, kw_only=True)
    nodata: float | None = field(default=None, kw_only=True)

    @classmethod
    def declined(cls, reason: str, method: str, shape_a: tuple[int, ...]) -> Self:
        matrix, no_points = np.full((3, 3), np.nan), np.empty((0, 2))
        return cls(False, reason, method, shape_a, matrix, no_points, no_points, np.empty(0), 0.0)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        outcome = f"{len(self.points_a)} ties, confidence {self.confidence:.3g}"
        return (
            f"<Registration by {self.method}: {outcome if self.ok else 'declined: ' + self.reason}>"
        )

    @property
    def mirrored(self) -> bool:
        """Whether B shows the ground turned over, as a waterfall does against a map."""
        return self.ok and bool(np.linalg.det(self.matrix) < 0)

    @property
    def rotation_deg(self) -> float:
        """How far the ground is turned clockwise in B; if mirrored, after turning A upside down."""
        return rotation_deg_of(self.matrix * [1, -1 if self.mirrored else 1, 1])

    @property
    def scale(self) -> float:
        """B's pixels to one of A's."""
        return scale_of(self.matrix)

    @property
    def residuals_px(self) -> np.ndarray:
        """How far each tie lies from where `transform` puts it, in B's pixels."""
        return np.linalg.norm(self.transform(self.points_a) - self.points_b, axis=1)

    def transform(self, xy: ArrayLike) -> np.ndarray:
        """Points of A, of shape (..., 2), to points of B, local warp included."""
        self._require_ok()
        points = np.asarray(xy, np.float64)
        if points.shape[-1:] != (2,):
            raise InputError(f"the points have shape {points.shape}; pass (x, y) or N x 2")
        return self._to_b(points)

    def warp(self, b: Image) -> np.ndarray:
        """B, or any image on B's grid, resampled onto A's: float32, NaN where B has no data."""
        self._require_ok()
        values = values_of(b, self.nodata)
        if self.shape_b not in (None, values.shape):
            raise InputError(
                f"{name_of(b)} has shape {values.shape} but B had {self.shape_b}; "
                "pass the second image of the match, or one on its grid"
            )
        return resample(values, self._to_b, self.shape_a, scale=least_scale_of(self.matrix))

    def _to_b(self, xy: np.ndarray) -> np.ndarray:
        moved = apply_matrix(self.matrix, xy)
        return moved if self.local is None else moved + self.local(xy)

    def _require_ok(self) -> None:
        if not self.ok:
            raise SonarkitError(f"the images were not registered ({self.reason}); check .ok first")


def rotation_deg_of(matrix: np.ndarray) -> float:
    """The turn of the similarity nearest to `matrix`."""
    return math.degrees(math.atan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1]))


def scale_of(matrix: np.ndarray) -> float:
    """The factor by which `matrix` changes lengths, as a geometric mean over directions."""
    return math.sqrt(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))


def least_scale_of(matrix: np.ndarray) -> float:
    """The same factor in the direction where it is least."""
    return float(np.linalg.svd(matrix[:2, :2], compute_uv=False).min())
