"""Find where two images may fit: whole fields correlated by FFT, at every angle and scale.

A piece of the smaller image is drawn at a few small angles and scales, and a tile of the larger
at a few large angles. Every pairing of the two is one hypothesis, so hundreds of hypotheses
share a few dozen forward transforms.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft

from sonarkit.matching.dense.descriptors import Described, Field
from sonarkit.matching.dense.steering import (
    OPPOSITE_LOOKS,
    ORIGIN_PX,
    SAME_LOOK,
    SHADING_FROM,
    STRIDE_PX,
    similarity,
)
from sonarkit.matching.registration import Search
from sonarkit.matching.resampling import apply_matrix, grid_points
from sonarkit.threads import parallel_map

_FEWEST_CELLS = 500
_MOST_CELLS = 7000
# Hypotheses times cells: a few seconds.
_MOST_RETRY_WORK = 6e7
_PIECE_CELLS = 104
_TILE_CELLS = 176
_MAX_PIECES = 8
# How far, in cells, one step of angle or scale moves a typical cell of the piece.
_STEP_CELLS = 1.7
_HYPOTHESES_A_BATCH = 64
_PEAKS_A_SURFACE = 8


@dataclass(frozen=True, eq=False)
class Candidate:
    """A similarity from A to B, found with the ground of A within `reach_px` of `centre`."""

    matrix: np.ndarray
    look: int
    score: float
    centre: np.ndarray
    reach_px: float


@dataclass(frozen=True, eq=False)
class _Region:
    """The part of a field that has data, within a box."""

    field: Field
    low: np.ndarray
    high: np.ndarray
    points: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def radius_px(self) -> float:
        return float(np.hypot(*(self.high - self.low))) / 2

    def extent(self, poses: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """For each pose the canvas's first cell, and the (x, y) size that holds all of them."""
        hull = cv2.convexHull(np.float32(self.points))[:, 0] - self.centre
        corners = np.stack([hull @ pose[:2, :2].T for pose in poses]) / self.field.stride
        first = corners.min(1)
        return first, np.ceil(corners.max(1) - first).max(0).astype(int) + 1

    def spectra(
        self, poses: list[np.ndarray], first: np.ndarray, size: np.ndarray, shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Transforms of the descriptors [pose, y, x, channel] and of their energy [pose, y, x]."""
        cells = grid_points(np.arange(size[0]), np.arange(size[1]))
        canvases = []
        for pose, origin in zip(poses, first, strict=True):
            inverse = np.linalg.inv(pose[:2, :2]) * self.field.stride
            xy = (cells + origin) @ inverse.T + self.centre
            xy[((xy < self.low - 1e-3) | (xy > self.high + 1e-3)).any(-1)] = -1e6
            canvases.append(self.field.sample(xy, math.atan2(pose[1, 0], pose[0, 0])))
        descriptors, energy = (
            # Rows that are only padding need no transform along x.
            fft.fft(fft.rfft(np.stack(layers), shape[1], 2), shape[0], 1, overwrite_x=True)
            for layers in (canvases, [self.field.energy(canvas) for canvas in canvases])
        )
        return descriptors, energy


def search_strides(a: Described, b: Described, search: Search) -> list[int]:
    """Strides to try in turn: one at which the smaller image is one piece, then finer ones."""
    small, large = sorted((a.area_px, b.area_px))
    stride = STRIDE_PX if small < _FEWEST_CELLS * (2 * STRIDE_PX) ** 2 else 2 * STRIDE_PX
    while small > _MOST_CELLS * stride**2:
        stride *= 2

    def work(stride: int) -> float:
        cells = min(small / stride**2, _PIECE_CELLS**2)
        step = _STEP_CELLS / math.sqrt(cells / 6)
        spans = math.radians(search.max_rotation_deg), search.max_scale_change
        pieces = min(small / stride**2 / cells, _MAX_PIECES)
        return math.prod(max(1, 2 * span / step) for span in spans) * pieces * large / stride**2

    strides = [stride]
    while strides[-1] > 2 * STRIDE_PX and work(strides[-1] // 2) < _MOST_RETRY_WORK:
        strides.append(strides[-1] // 2)
    return strides


def find_candidates(a: Described, b: Described, search: Search, stride: int) -> list[Candidate]:
    """Peaks of the evidence over all allowed similarities, best first. Many are the same fit."""
    swapped = a.area_px > b.area_px
    small, large = (b, a) if swapped else (a, b)
    pieces = _regions(small.at(stride), _PIECE_CELLS, overlap=0)
    pieces = [pieces[i] for i in np.unique(np.linspace(0, len(pieces) - 1, _MAX_PIECES, dtype=int))]
    candidates = []
    for piece in pieces:
        overlap = min(round(piece.radius_px / stride), _TILE_CELLS // 3)
        tiles = _regions(large.at(stride), _TILE_CELLS, overlap)
        tiles = [tile for tile in tiles if _within_reach(piece, tile, search)]
        for score, matrix, look in _correlate(piece, tiles, search) if tiles else []:
            centre = apply_matrix(matrix, piece.centre) if swapped else piece.centre
            matrix = np.linalg.inv(matrix) if swapped else matrix
            candidates.append(Candidate(matrix, look, score, centre, 1.2 * piece.radius_px))
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _regions(field: Field, side: int, overlap: int) -> list[_Region]:
    filled = np.asarray(field.values.any(-1))
    if not filled.any():
        return []
    spans = []
    for used in (np.flatnonzero(filled.any(1)), np.flatnonzero(filled.any(0))):
        length = used[-1] + 1 - used[0]
        count = max(1, math.ceil((length - overlap) / (side - overlap)))
        size = math.ceil((length + (count - 1) * overlap) / count)
        starts = np.linspace(used[0], used[-1] + 1 - size, count).astype(int)
        spans.append([slice(start, start + size) for start in starts])
    regions = []
    for rows in spans[0]:
        for columns in spans[1]:
            y, x = np.nonzero(filled[rows, columns])
            if len(x):
                cells = np.column_stack([x + columns.start, y + rows.start])
                points = ORIGIN_PX + field.stride * cells
                regions.append(_Region(field, points.min(0), points.max(0), points))
    fullest = max(len(region.points) for region in regions)
    return [region for region in regions if len(region.points) > fullest / 10]


def _within_reach(piece: _Region, tile: _Region, search: Search) -> bool:
    if search.max_shift_px is None:
        return True
    gap = np.maximum(np.maximum(piece.low - tile.high, tile.low - piece.high), 0)
    return bool(np.hypot(*gap) <= search.max_shift_px)


def _poses(piece: _Region, tiles: int, search: Search) -> tuple[list[np.ndarray], np.ndarray]:
    """The piece's poses, and the angles that the tiles add to them."""
    spread_cells = math.sqrt(piece.points.var(0).sum()) / piece.field.stride
    step = min(_STEP_CELLS / max(spread_cells, 1), 0.15)

    def middles(limit: float, count: int) -> np.ndarray:
        return limit * ((2 * np.arange(count) + 1) / count - 1)

    log_scale, turn = math.log1p(search.max_scale_change), math.radians(search.max_rotation_deg)
    scales = np.exp(middles(log_scale, max(1, math.ceil(2 * log_scale / step))))
    angles = max(1, math.ceil(2 * turn / step))
    fine = max(1, min(angles, round(math.sqrt(angles * min(tiles, 4) / len(scales)))))
    coarse = math.ceil(angles / fine)
    poses = [similarity(angle, s) for angle in middles(turn / coarse, fine) for s in scales]
    return poses, middles(turn, coarse)


def _correlate(
    piece: _Region, tiles: list[_Region], search: Search
) -> list[tuple[float, np.ndarray, int]]:
    stride = piece.field.stride
    poses, turns = _poses(piece, len(tiles), search)
    tile_poses = [similarity(-turn) for turn in turns]
    first, size = piece.extent(poses)
    extents = [tile.extent(tile_poses) for tile in tiles]
    tile_size = np.max([tile_size for _, tile_size in extents], 0)
    # Shifts that leave under a fifth of the width in common may wrap around.
    padded = np.maximum(size, tile_size) + np.ceil(0.6 * np.minimum(size, tile_size))
    shape = tuple(fft.next_fast_len(int(length), real=True) for length in padded[::-1])
    spectra, energy = (np.conjugate(x, out=x) for x in piece.spectra(poses, first, size, shape))
    # A corner's worth of overlap has too few cells for its score to mean anything.
    least_energy = 0.01 * energy[0, 0, 0].real * 5 * tiles[0].field.energy_floor

    def run(job: tuple[int, np.ndarray]) -> list[tuple[float, np.ndarray, int]]:
        tile, batch = tiles[job[0]], job[1]
        tile_first, tile_size = extents[job[0]]
        tile_spectra, tile_energy = tile.spectra(
            [tile_poses[i] for i in batch], tile_first[batch], tile_size, shape
        )
        products = [
            tile_spectra[..., part].transpose(1, 2, 0, 3) @ spectra[..., part].transpose(1, 2, 3, 0)
            for part in (slice(SHADING_FROM), slice(SHADING_FROM, None))
        ]
        found = []
        for slot, turn in enumerate(batch):
            scores, shading = (
                fft.irfft2(p[:, :, slot].transpose(2, 0, 1), shape) for p in products
            )
            scores += np.abs(shading)
            variance = fft.irfft2(energy * tile_energy[slot], shape)
            variance = np.maximum(variance, 0, out=variance)
            variance += least_energy
            scores /= np.sqrt(variance, out=variance)
            # Each cell of a surface is a shift of the piece's centre from the tile's.
            lowest = (tile_size - size - np.array(shape[::-1])) // 2
            steps = [
                (np.arange(n) - low) % n + low for n, low in zip(shape[::-1], lowest, strict=True)
            ]
            to_tile = similarity(turns[turn], shift=tile.centre)
            origins = tile_first[turn] - first
            if search.max_shift_px is not None:
                unmoved = apply_matrix(np.linalg.inv(to_tile), piece.centre) / stride - origins
                reach = _reach_px(piece, search) / stride + 1
                dx, dy = (steps[i] - unmoved[:, i, None] for i in (0, 1))
                scores[dx[:, None] ** 2 + dy[..., None] ** 2 > reach**2] = 0
            for pose, row, column in _peaks(scores):
                shift = stride * (origins[pose] + (steps[0][column], steps[1][row]))
                matrix = (
                    similarity(0, shift=shift) @ poses[pose] @ similarity(0, shift=-piece.centre)
                )
                look = SAME_LOOK if shading[pose, row, column] > 0 else OPPOSITE_LOOKS
                found.append((float(scores[pose, row, column]), to_tile @ matrix, look))
        return found

    per_batch = max(1, min(_HYPOTHESES_A_BATCH // len(poses), math.ceil(len(turns) / 2)))
    batches = np.array_split(np.arange(len(turns)), math.ceil(len(turns) / per_batch))
    jobs = [(tile, batch) for tile in range(len(tiles)) for batch in batches]
    return [peak for peaks in parallel_map(run, jobs, "Searching") for peak in peaks]


def _reach_px(piece: _Region, search: Search) -> float:
    """How far the piece's centre may move while some point of it keeps within the largest shift."""
    twist = min(math.radians(search.max_rotation_deg), 2) + search.max_scale_change
    return (search.max_shift_px or 0) + twist * piece.radius_px


def _peaks(scores: np.ndarray) -> list[tuple[int, int, int]]:
    """The tops of the best few surfaces, and the runners-up on the very best."""
    flat = scores.reshape(len(scores), -1)
    tops = flat.argmax(1)
    order = np.argsort(-flat[np.arange(len(flat)), tops])
    best = scores[order[0]]
    summits = np.flatnonzero(best == cv2.dilate(best, np.ones((5, 5), np.uint8)))
    summits = summits[np.argsort(-best.flat[summits])[:_PEAKS_A_SURFACE]]
    places = [(order[0], top) for top in summits]
    places += [(pose, tops[pose]) for pose in order[1:_PEAKS_A_SURFACE]]
    return [(pose, *divmod(top, best.shape[1])) for pose, top in places if flat[pose, top] > 0]
