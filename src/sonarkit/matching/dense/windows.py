"""Compare A with B under a fit, block by block, and read a displacement from each window."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter

from sonarkit.matching.dense._kernels import BLOCK_CELLS, block_correlations
from sonarkit.matching.dense.descriptors import Described
from sonarkit.matching.dense.steering import ORIGIN_PX, SAME_LOOK, SHADING_FROM
from sonarkit.matching.registration import LocalWarp, rotation_deg_of
from sonarkit.matching.resampling import apply_matrix, grid_points
from sonarkit.threads import parallel_map
from sonarkit.tiling import Tile, cut_tiles

_WANTED_WINDOW_SCORE = 4.0
_TILE_BLOCKS = 64


@dataclass(frozen=True, eq=False)
class Fit:
    """A map from A to B, and how their looks are taken to differ (`steering.SAME_LOOK`, ...)."""

    matrix: np.ndarray
    look: int = SAME_LOOK
    local: LocalWarp | None = None

    def __call__(self, xy: np.ndarray) -> np.ndarray:
        moved = apply_matrix(self.matrix, xy)
        return moved if self.local is None else moved + self.local(xy)


@dataclass(frozen=True, eq=False)
class Windows:
    """What each window says, on the grid of blocks.

    Attributes:
        points_a, points_b: [row, column, 2]: its centre in A, and its own best place in B.
        information: [row, column, 2, 2]: the inverse covariance of that place. Along a ripple's
            crest or a trawl mark it is nearly zero.
        score: The peak's height, in spreads of chance.
        blocks: How many blocks a window sums, and so how many times each is counted.
    """

    points_a: np.ndarray
    points_b: np.ndarray
    information: np.ndarray
    score: np.ndarray
    blocks: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """Correlations [row, column, dy, dx] of A's blocks with B, offset from `fit` by whole cells.

    `variance` is that of each block's correlation by chance, and `spread` that of their sum.
    """

    fit: Fit
    stride: int
    points_a: np.ndarray
    volume: np.ndarray
    variance: np.ndarray
    spread: float

    @property
    def radius(self) -> int:
        return self.volume.shape[-1] // 2

    @cached_property
    def surface(self) -> np.ndarray:
        """The whole overlap's score at each offset, in spreads of chance."""
        return self.volume.sum((0, 1), dtype=float) / self.spread

    @property
    def score(self) -> float:
        return float(self.surface[self.radius, self.radius])

    def windows(self) -> Windows:
        """Windows just large enough to have a peak of their own: the fainter, the larger."""
        blocks = np.count_nonzero(self.variance) * (_WANTED_WINDOW_SCORE / self.surface.max()) ** 2
        sigma = min(max(math.sqrt(blocks / (4 * np.pi)), 0.75), 2.5)
        blocks = 4 * np.pi * sigma**2
        sums = gaussian_filter(self.volume, (sigma, sigma, 0, 0), mode="constant", truncate=2.5)
        variance = gaussian_filter(self.variance, sigma / math.sqrt(2), mode="constant") / blocks
        sums /= np.sqrt(variance + 1e-20)[..., None, None]
        offset, curvature, score = _peaks(sums)
        score *= self.variance > 0
        points_b = self.fit(self.points_a + self.stride * offset)
        to_a = np.linalg.inv(self.fit.matrix[:2, :2]) / self.stride
        information = to_a.T @ (score[..., None, None] * curvature) @ to_a
        return Windows(self.points_a, points_b, information, score, blocks)


def compare(
    a: Described, b: Described, fit: Fit, stride: int, radius: int, box: np.ndarray
) -> Comparison:
    """Compare the part of A within `box`, [[left, top], [right, bottom]] in pixels."""
    field_a, field_b = a.at(stride), b.at(stride)
    block_px = BLOCK_CELLS * stride
    last = (np.array(a.shape[::-1]) - 1) // block_px
    low, high = (np.clip(corner // block_px, 0, last).astype(int) for corner in box)
    columns, rows = high + 1 - low
    volume = np.empty((rows, columns, 2 * radius + 1, 2 * radius + 1), np.float32)
    variance = np.empty((rows, columns), np.float32)
    turn = -math.radians(rotation_deg_of(fit.matrix))

    def run(tile: Tile) -> list[float]:
        y, x = (
            np.arange(BLOCK_CELLS * (start + span.start), BLOCK_CELLS * (start + span.stop))
            for start, span in zip(low[::-1], tile.core, strict=True)
        )
        own = field_a.values[y[0] : y[-1] + 1, x[0] : x[-1] + 1]
        cells_a = np.zeros((len(y), len(x), own.shape[2]), np.float32)
        cells_a[: len(own), : own.shape[1]] = own
        cells_a[..., SHADING_FROM:] *= abs(fit.look)
        around = (np.arange(axis[0] - radius, axis[-1] + radius + 1) for axis in (x, y))
        cells_b = field_b.sample(fit(ORIGIN_PX + stride * grid_points(*around)), turn, fit.look)
        volume[tile.core] = block_correlations(cells_a, cells_b, radius)
        energy_a = field_a.energy(cells_a)
        energy_b = field_b.energy(cells_b[radius : radius + len(y), radius : radius + len(x)])
        variance[tile.core] = _block_sums(energy_a) * _block_sums(energy_b) / BLOCK_CELLS**2
        joint = energy_a * energy_b
        shared = joint > 0
        return [joint.sum(), energy_a[shared].sum(), energy_b[shared].sum(), shared.sum()]

    sums = parallel_map(run, cut_tiles((rows, columns), _TILE_BLOCKS))
    joint, total_a, total_b, cells = np.sum(sums, 0, dtype=float)
    chance = np.float32(field_a.chance_spread(fit.look) * field_b.chance_spread(fit.look))
    # That features meet at all is evidence, but one pair of stones will meet somewhere by chance.
    spread = math.sqrt(chance * math.sqrt(joint * total_a * total_b / max(cells, 1)) + 1e-20)
    first_centre = ORIGIN_PX + stride * (BLOCK_CELLS - 1) / 2
    blocks = grid_points(np.arange(low[0], high[0] + 1), np.arange(low[1], high[1] + 1))
    return Comparison(
        fit, stride, first_centre + block_px * blocks, volume, chance * variance, spread
    )


def _block_sums(cells: np.ndarray) -> np.ndarray:
    rows = cells.reshape(-1, BLOCK_CELLS, cells.shape[1]).sum(1)
    return rows.reshape(len(rows), -1, BLOCK_CELLS) @ np.ones(BLOCK_CELLS, np.float32)


def _peaks(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each surface's sub-cell peak (x, y) from its middle, its 2 x 2 curvature and its height."""
    grid, side = scores.shape[:2], scores.shape[-1]
    scores = scores.reshape(-1, side, side)
    inner = np.arange(1, side - 1) - side // 2
    # On a ridge, or between equal ripples, stay with the fit.
    nearness = 1 - 0.02 * (inner[:, None] ** 2 + inner**2)
    row, column = np.divmod(
        (scores[:, 1:-1, 1:-1] * nearness).reshape(len(scores), -1).argmax(1), side - 2
    )
    three = np.arange(3)
    near = scores[
        np.arange(len(scores))[:, None, None],
        (row[:, None] + three)[:, :, None],
        (column[:, None] + three)[:, None, :],
    ].astype(float)
    height = near[:, 1, 1]
    slope = np.stack([near[:, 1, 2] - near[:, 1, 0], near[:, 2, 1] - near[:, 0, 1]], -1) / 2
    xx = np.maximum(2 * height - near[:, 1, 2] - near[:, 1, 0], 0)
    yy = np.maximum(2 * height - near[:, 2, 1] - near[:, 0, 1], 0)
    xy = (near[:, 0, 2] + near[:, 2, 0] - near[:, 0, 0] - near[:, 2, 2]) / 4
    xy = np.clip(xy, -np.sqrt(xx * yy), np.sqrt(xx * yy))
    curvature = np.stack([xx, xy, xy, yy], -1).reshape(-1, 2, 2)
    damping = (0.02 * (xx + yy) + 1e-6)[:, None, None] * np.eye(2)
    step = np.clip(solve_2x2(curvature + damping, slope), -1, 1)
    offset = np.column_stack([inner[column], inner[row]]) + step
    return (
        offset.reshape(*grid, 2),
        curvature.reshape(*grid, 2, 2),
        np.maximum(height, 0).reshape(grid),
    )


def solve_2x2(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve many symmetric 2 x 2 systems; LAPACK's overhead is ten times the arithmetic."""
    xx, xy, yy = matrix[..., 0, 0], matrix[..., 0, 1], matrix[..., 1, 1]
    x, y = vector[..., 0], vector[..., 1]
    return np.stack([yy * x - xy * y, xx * y - xy * x], -1) / (xx * yy - xy * xy)[..., None]
