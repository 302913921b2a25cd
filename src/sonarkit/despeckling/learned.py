"""The default despeckler: a small blind network on locally normalised values."""

import threading
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from sonarkit.despeckling.options import MAX_STRENGTH, check_number
from sonarkit.nets import Network, load_network
from sonarkit.threads import parallel_map
from sonarkit.tiling import Tile, cut_tiles

KIND = "despeckler"

_NETWORK_MARGIN_PX = 48
_MAX_TILE_PX = 768
# A tile takes about 180 MB, and a machine with many cores must stay under 2 GB too.
_TILES_AT_ONCE = threading.BoundedSemaphore(5)
_BLOCK_PX = 16
_BLOCK_WEIGHTS = cv2.getGaussianKernel(7, 1.4, cv2.CV_32F)
# Below this, differences are float32's rounding and not the image's.
_LEAST_SPREAD = 1e-4


class Learned:
    """Estimates each pixel's expected value, in the input's own units.

    The network reads the speckle's strength and correlation from the pixels nearby, so amplitude,
    intensity, decibels and display levels need no setting, and nothing is taken from `sample`.

    Args:
        strength: From 0 to 4. Below 1, that share of the speckle is removed, and some grain
            stays. Above 1, faint texture is flattened too; edges and targets remain.
        weights: A file made by `sonarkit train`, in place of the shipped network.
    """

    margin_px = 128
    align_px = _BLOCK_PX

    def __init__(
        self, sample: np.ndarray, *, strength: float = 1.0, weights: str | Path | None = None
    ) -> None:
        check_number("strength", strength, 0, MAX_STRENGTH)
        self._strength = strength
        self._network = load_network(KIND, weights)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        despeckled = np.full(values.shape, np.nan, np.float32)

        def run(tiles: tuple[Tile, Tile]) -> None:
            wide, narrow = tiles
            if np.isnan(values[narrow.core]).all():
                return
            # Levels need a wider margin than the network, which is too dear to run on it.
            window = Tile(narrow.padded, wide.padded).core_in_padded
            with _TILES_AT_ONCE:
                levels = local_levels(values[wide.padded], window)
                filtered = _filter(values[narrow.padded], levels, self._network, self._strength)
                despeckled[narrow.core] = filtered[narrow.core_in_padded]

        size = _tile_side(values.shape[0]), _tile_side(values.shape[1])
        wide, narrow = (
            cut_tiles(values.shape, size, margin) for margin in (self.margin_px, _NETWORK_MARGIN_PX)
        )
        parallel_map(run, list(zip(wide, narrow, strict=True)), "Despeckling")
        return despeckled


@dataclass(frozen=True)
class Levels:
    """Smooth fields that make any image look like a positive one with a level of 1.

    Attributes:
        floor: 0 where nothing nearby is negative, otherwise below every value nearby.
        height: The local level above the floor.
        spread: The local mean absolute deviation, as a share of the height.
    """

    floor: np.ndarray | np.float32
    height: np.ndarray
    spread: np.ndarray

    def relative(self, values: np.ndarray) -> np.ndarray:
        return (values - self.floor) / self.height

    def absolute(self, relative: np.ndarray) -> np.ndarray:
        return relative * self.height + self.floor


def local_levels(
    values: np.ndarray, window: tuple[slice, slice] = (slice(None), slice(None))
) -> Levels:
    """The levels in a `window` of `values`, from the data within 64 px of each pixel."""
    rows, columns = values.shape
    padded = _pad(values, _BLOCK_PX, np.nan)
    known = ~np.isnan(padded)
    filled = np.where(known, padded, np.float32(0))
    coarse = padded.shape[1] // _BLOCK_PX, padded.shape[0] // _BLOCK_PX
    tiny = np.float32(1e-30)

    def block_means(layer: np.ndarray) -> np.ndarray:
        return cv2.resize(layer, coarse, interpolation=cv2.INTER_AREA)

    def blur(blocks: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(
            blocks, -1, _BLOCK_WEIGHTS, _BLOCK_WEIGHTS, borderType=cv2.BORDER_CONSTANT
        )

    def enlarge(blocks: np.ndarray) -> np.ndarray:
        return cv2.resize(blocks, padded.shape[::-1])[:rows, :columns][window]

    mask = known.astype(np.float32)
    shares = block_means(mask)
    means = block_means(filled) / np.maximum(shares, tiny)
    residuals = cv2.absdiff(filled, means.repeat(_BLOCK_PX, 1).repeat(_BLOCK_PX, 0))
    deviations = block_means(residuals * mask)
    floor: np.ndarray | np.float32 = np.float32(0)
    if filled.min() < 0:
        lowest = filled.reshape(coarse[1], _BLOCK_PX, -1).min(axis=1)
        lowest = np.minimum(lowest.reshape(coarse[1], -1, _BLOCK_PX).min(axis=2), 0)
        # A factor of 2 outweighs what blurring and enlarging take from a lone low value.
        floors = 2 * cv2.blur(cv2.erode(lowest, np.ones((5, 5), np.uint8)), (3, 3))
        means -= floors
        floor = enlarge(floors)
    # Averaging square roots keeps one bright target from setting the level all around it.
    roots = np.sqrt(np.maximum(means, tiny))
    weight = np.maximum(blur(shares * roots), tiny)
    height = np.maximum((weight / np.maximum(blur(shares), tiny)) ** 2, tiny)
    spread = blur(deviations / roots) / weight + np.float32(_LEAST_SPREAD)
    return Levels(floor, enlarge(height), enlarge(spread))


def network_input(relative: np.ndarray, levels: Levels) -> np.ndarray:
    """The two channels that the network takes: relative values, -1 for no data, and the spread."""
    return np.stack([np.fmax(relative, np.float32(-1)), levels.spread])


def _filter(noisy: np.ndarray, levels: Levels, network: Network, strength: float) -> np.ndarray:
    rows, columns = noisy.shape
    relative = levels.relative(noisy)
    channels = network_input(relative, levels)
    if rows % 8 or columns % 8:
        channels = np.stack([_pad(channels[0], 8, -1), _pad(channels[1], 8, 1)])
    estimate = network(channels[None])[0, 0, :rows, :columns]
    if strength > 1:
        estimate = _flatten(estimate, relative, strength - 1)
    # The network may overshoot beside a sharp edge. This also leaves a blank border blank.
    despeckled = _within_neighbours(levels.absolute(estimate), noisy)
    if strength < 1:
        despeckled = noisy + np.float32(strength) * (despeckled - noisy)
    np.copyto(despeckled, noisy, where=np.isnan(noisy))
    return despeckled


def _flatten(estimate: np.ndarray, noisy: np.ndarray, amount: float) -> np.ndarray:
    """Lee's filter on the estimate, treating a share of the removed speckle as still there."""
    known = ~np.isnan(noisy)
    kernel = cv2.getGaussianKernel(13, 3, cv2.CV_32F)
    weight = np.maximum(cv2.sepFilter2D(known.astype(np.float32), -1, kernel, kernel), 1e-6)

    def mean(layer: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(np.where(known, layer, np.float32(0)), -1, kernel, kernel) / weight

    level = mean(estimate)
    texture = np.maximum(mean(estimate**2) - level**2, 0)
    speckle = np.float32(0.05 * amount**2) * mean((noisy - estimate) ** 2)
    return estimate + speckle / (speckle + texture + 1e-12) * (level - estimate)


def _within_neighbours(estimate: np.ndarray, noisy: np.ndarray) -> np.ndarray:
    square = np.ones((13, 13), np.uint8)
    largest = np.finfo(np.float32).max
    lowest = cv2.erode(np.fmin(noisy, largest), square)
    highest = cv2.dilate(np.fmax(noisy, -largest), square)
    return np.minimum(np.maximum(estimate, lowest, out=estimate), highest, out=estimate)


def _pad(layer: np.ndarray, multiple: int, fill: float) -> np.ndarray:
    below, right = (-length % multiple for length in layer.shape)
    return cv2.copyMakeBorder(layer, 0, below, 0, right, cv2.BORDER_CONSTANT, value=fill)


def _tile_side(length: int) -> int:
    """Tiles of one size, so that no thread is left with a sliver."""
    count = -(-length // _MAX_TILE_PX)
    return -(-length // (count * _BLOCK_PX)) * _BLOCK_PX
