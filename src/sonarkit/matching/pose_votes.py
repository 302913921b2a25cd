"""Turn the scores of candidate matches into a few likely poses, by adding up their evidence."""

import math

import cv2
import numpy as np

from sonarkit.matching.consensus import as_matrix
from sonarkit.matching.registration import Search

_CELL_PX = 4
_ROTATION_STEP_DEG = 2.5
_SCALE_STEP = 0.045
_PEAK_CELLS = 7


class PoseVotes:
    """A Hough transform over shift, rotation and scale.

    Each keypoint of A adds a map of how likely each place in B is to be its match. A single map
    is rarely conclusive on a trawl mark or a ripple, but the maps' ridges cross at the true pose.
    """

    def __init__(
        self, centre: np.ndarray, reach_px: float, shape_b: tuple[int, ...], search: Search
    ) -> None:
        self._centre = centre
        self._cells = tuple(side // _CELL_PX + 2 for side in shape_b)
        self._margin = math.ceil(reach_px * (1 + search.max_scale_change) / _CELL_PX) + 1
        angles = np.radians(_steps(search.max_rotation_deg, _ROTATION_STEP_DEG))
        log_scales = _steps(math.log1p(search.max_scale_change), _SCALE_STEP)
        self._turns = np.exp(log_scales[:, None] + 1j * angles).ravel()
        self._maps: list[tuple[complex, np.ndarray]] = []

    def add(self, point: np.ndarray, candidates: np.ndarray, logits: np.ndarray) -> None:
        """Take in the network's scores of one point of A against `candidates` in B."""
        odds = np.exp(logits - logits.max())
        cells = np.rint(candidates / _CELL_PX).astype(int)
        layers = np.zeros((*self._cells, 2), np.float32)
        np.add.at(
            layers, (cells[:, 1], cells[:, 0]), np.stack([odds / odds.mean(), 0 * odds + 1], 1)
        )
        total, count = np.moveaxis(cv2.GaussianBlur(layers, (7, 7), 1.0), -1, 0)
        # The even mixture allows for a point whose match has no keypoint, or has changed.
        evidence = np.log(0.5 + 0.5 * (total + 0.02) / (count + 0.02))
        self._maps.append((complex(*(point - self._centre)), evidence))

    def best(self, count: int) -> list[np.ndarray]:
        """Matrices of the highest separate peaks."""
        rows, columns = self._cells
        shape = (rows + 2 * self._margin, columns + 2 * self._margin)
        height, turns = np.full(shape, -np.inf, np.float32), np.ones(shape, complex)
        for turn in self._turns:
            votes = np.zeros(shape, np.float32)
            for offset, evidence in self._maps:
                moved = turn * offset / _CELL_PX
                top, left = self._margin - round(moved.imag), self._margin - round(moved.real)
                votes[top : top + rows, left : left + columns] += evidence
            turns[votes > height] = turn
            np.maximum(height, votes, out=height)
        peaks = height == cv2.dilate(height, np.ones((_PEAK_CELLS,) * 2, np.uint8))
        y, x = np.nonzero(peaks & (height > 0))
        matrices = []
        for peak in np.argsort(-height[y, x], kind="stable")[:count]:
            turn = turns[y[peak], x[peak]]
            place = _CELL_PX * complex(x[peak] - self._margin, y[peak] - self._margin)
            matrices.append(as_matrix(place - turn * complex(*self._centre), turn))
        return matrices


def _steps(limit: float, step: float) -> np.ndarray:
    """The middles of equal bins, at most `step` wide, that cover -limit to limit and include 0."""
    half = max(math.ceil(limit / step - 0.5), 0)
    return np.arange(-half, half + 1) * limit / (half + 0.5)
