"""Bring any sonar image to the one form that every matcher sees."""

import cv2
import numpy as np
from scipy.special import ndtri

_LEVELS = 2048
_SAMPLED_PIXELS = 32_768
_BLOCK_PX = 8
_NEIGHBOURHOOD_PX = 40.0


def standardise(values: np.ndarray) -> np.ndarray:
    """Normal scores of the values, with zero mean and unit spread locally; no data becomes 0.

    Ranks are the same for amplitude, intensity, decibels and display levels, and the local step
    removes range gain.
    """
    valid = np.isfinite(values)
    scores = _normal_scores(values, valid)
    weight = _local_sum(valid.astype(np.float32)) + 1e-6
    mean = _local_sum(scores) / weight
    variance = np.maximum(_local_sum(scores * scores) / weight - mean**2, 0)
    size = values.shape[::-1]
    scores -= cv2.resize(mean, size)
    scores *= cv2.resize(1 / np.sqrt(variance + 0.01), size)
    scores *= valid
    return np.clip(scores, -4, 4, out=scores)


def _normal_scores(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    known = values[valid]
    # An odd step, so that the sample does not keep to a few columns.
    sample = np.sort(known[:: len(known) // _SAMPLED_PIXELS | 1])
    if len(sample) == 0:
        return np.zeros(values.shape, np.float32)
    low, high = sample[len(sample) // 2000], sample[-1 - len(sample) // 2000]

    def level(array: np.ndarray) -> np.ndarray:
        # The root keeps the dark end resolved when highlights are a thousand times brighter.
        share = np.fmin(np.fmax(array, low), high)
        share -= low
        share /= max(high - low, np.finfo(np.float32).tiny)
        return (np.sqrt(share, out=share) * (_LEVELS - 1)).astype(np.uint16)

    counts = np.bincount(level(sample), minlength=_LEVELS)
    rank = (np.cumsum(counts) - counts / 2 + 0.5) / (len(sample) + 1)
    scores = ndtri(rank).astype(np.float32)[level(values)]
    scores *= valid
    return scores


def _local_sum(array: np.ndarray) -> np.ndarray:
    size = [max(length // _BLOCK_PX, 1) for length in array.shape[::-1]]
    blocks = cv2.resize(array, size, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(blocks, (0, 0), _NEIGHBOURHOOD_PX / _BLOCK_PX)
