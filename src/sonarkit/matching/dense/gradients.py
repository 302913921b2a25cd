"""Descriptors by formula: the second opinion, for seabed that the network cannot read.

They owe nothing to a simulator. They carry faint marks and gentle relief, and are misled by long
shadows, which the network handles.
"""

import cv2
import numpy as np

from sonarkit.matching.dense.steering import CHANNELS, STRIDE_PX, first_channel

# An even number of taps, so that a kernel is centred on a cell of four pixels.
_TAPS = np.arange(-5.5, 6)
_BACKGROUND_PX = 7.0
_SHAPE_PX = 1.7
_POOLING_PX = 2.5


def describe_by_formula(image: np.ndarray) -> np.ndarray:
    """Takes and gives what the network does, without the batch axis."""
    layers = _edge_directions(image) | _shading(image)
    descriptors = np.zeros((*layers[0].shape, CHANNELS), np.float32)
    descriptors[..., list(layers)] = cv2.merge(list(layers.values()))
    # A surface return or a glint must not outweigh the seabed.
    descriptors /= np.sqrt(1 + np.einsum("ijc,ijc->ij", descriptors, descriptors))[..., None]
    return descriptors


def _edge_directions(image: np.ndarray) -> dict[int, np.ndarray]:
    """The gradient's strength by direction, as harmonics. Its sign is left out."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1.0)
    x, y = cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1)
    length = cv2.magnitude(x, y) + np.float32(1e-6)
    sample = length[::3, ::3]
    typical = np.median(sample[sample > 1e-3]) if sample.max() > 1e-3 else np.float32(1)
    x, y, strength = x / length, y / length, np.minimum(length / typical, 3)
    cos, sin = x * x - y * y, 2 * x * y
    twice, four_times = first_channel(2), first_channel(4)
    layers = {
        0: strength - 1,
        twice: strength * cos,
        twice + 1: strength * sin,
        four_times: strength * (cos * cos - sin * sin) / 2,
        four_times + 1: strength * cos * sin,
    }
    pooling = np.exp(-0.5 * (_TAPS / _POOLING_PX) ** 2)
    pooling /= pooling.sum()
    return {channel: _at_cells(layer, 0.8 * pooling, pooling) for channel, layer in layers.items()}


def _shading(image: np.ndarray) -> dict[int, np.ndarray]:
    """Level, slope and curvature: correlating them correlates the band-passed images."""
    detail = (image - cv2.GaussianBlur(image, (0, 0), _BACKGROUND_PX)) / 5
    t = _TAPS / _SHAPE_PX
    kernels = np.exp(-t * t / 2) * np.array([t**0, t, t * t - 0.5])
    level, slope, bend = kernels / np.linalg.norm(kernels, axis=1, keepdims=True)
    once, twice = first_channel(1, shading=True), first_channel(2, shading=True)
    return {
        once: _at_cells(detail, slope, level),
        once + 1: _at_cells(detail, level, slope),
        twice: (_at_cells(detail, bend, level) - _at_cells(detail, level, bend)) / 8**0.5,
        twice + 1: _at_cells(detail, slope, slope) / 2,
        CHANNELS - 1: _at_cells(detail, level, level),
    }


def _at_cells(image: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(image, -1, across, down, anchor=(4, 4))[::STRIDE_PX, ::STRIDE_PX]
