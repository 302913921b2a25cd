"""Random fields: smooth ones that shape the seabed, and speckle."""

import math
from functools import lru_cache

import cv2
import numpy as np

from sonarkit.errors import OptionError

Shape = tuple[int, int]


def smooth_noise(shape: Shape, size_px: float, rng: np.random.Generator) -> np.ndarray:
    """A float32 field of zero mean and about unit variance, with bumps about `size_px` across."""
    # Blurring before enlarging hides the coarse grid's axes.
    step = max(size_px / 2.5, 1.0)
    coarse = [math.ceil(length / step) + 8 for length in shape]
    kernel = _unit_energy_kernel(max(size_px / step / 2.5, 0.3))
    field = cv2.sepFilter2D(rng.standard_normal(coarse, np.float32), -1, kernel, kernel)
    if step > 1:
        field = cv2.resize(field, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC)
    top, left = (round(3 * step),) * 2
    return np.ascontiguousarray(field[top : top + shape[0], left : left + shape[1]])


def fractal_noise(
    shape: Shape, size_px: float, rng: np.random.Generator, *, roughness: float = 0.5
) -> np.ndarray:
    """Octaves of `smooth_noise` from `size_px` down, each `roughness` times the one before."""
    size_px = min(size_px, 2.0 * max(shape))
    weights = [roughness**octave for octave in range(max(1, min(6, int(math.log2(size_px)))))]
    field = np.zeros(shape, np.float32)
    for octave, weight in enumerate(weights):
        field += weight / math.hypot(*weights) * smooth_noise(shape, size_px / 2**octave, rng)
    return field


def wiggle(length: int, size: float, rng: np.random.Generator) -> np.ndarray:
    """The one-dimensional `smooth_noise`, as float64."""
    waves = rng.normal(0, 2 / size, (16, 1)) * np.arange(length)
    return np.cos(waves + rng.uniform(0, 2 * np.pi, (16, 1))).sum(axis=0) / math.sqrt(8)


def speckle(
    shape: Shape,
    looks: float = 1.0,
    correlation: tuple[float, float] = (0.0, 0.0),
    rng: np.random.Generator | int | None = None,
) -> np.ndarray:
    """A float32 factor of mean 1 that turns a clean amplitude into a speckled one.

    Args:
        looks: The equivalent number of looks, 1 or more. The factor's square is the mean of that
            many exponential intensities.
        correlation: Of the intensity between neighbouring rows, and between neighbouring columns.
    """
    if looks < 1 or not all(0 <= value <= 0.9 for value in correlation):
        raise OptionError("speckle needs at least 1 look, and correlations from 0 to 0.9")
    rng = np.random.default_rng(rng)
    if any(correlation):
        intensity = _correlated_intensity(shape, looks, correlation, rng)
    else:
        intensity = rng.standard_gamma(looks, shape, np.float32) / np.float32(looks)
    mean_amplitude = math.exp(math.lgamma(looks + 0.5) - math.lgamma(looks)) / math.sqrt(looks)
    return np.sqrt(intensity) / np.float32(mean_amplitude)


def _correlated_intensity(
    shape: Shape, looks: float, correlation: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    down, across = (_kernel_for(round(value, 2)) for value in correlation)
    whole = math.ceil(looks)
    weights = [1.0] * whole
    if whole > looks:
        # One weaker look gives the variance of a fractional number of them.
        full = whole - 1
        weights[-1] = (math.sqrt(full * looks * (whole - looks)) - full) / (1 - looks)
    pad = max(len(down), len(across)) // 2
    intensity = np.zeros(shape, np.float32)
    for weight in np.repeat(weights, 2) / (2 * sum(weights)):
        white = rng.standard_normal((shape[0] + 2 * pad, shape[1] + 2 * pad), np.float32)
        part = cv2.sepFilter2D(white, -1, across, down)[pad:-pad, pad:-pad]
        intensity += np.float32(weight) * part * part
    return intensity


@lru_cache
def _kernel_for(correlation: float) -> np.ndarray:
    """The blur of a complex field after which its intensity has this neighbour correlation."""
    sigmas = np.linspace(0.2, 2.4, 45)
    reached = [np.dot(k[1:], k[:-1]) ** 2 for k in map(_unit_energy_kernel, sigmas)]
    return _unit_energy_kernel(float(np.interp(correlation, reached, sigmas)))


def _unit_energy_kernel(sigma: float) -> np.ndarray:
    radius = math.ceil(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (kernel / np.linalg.norm(kernel)).astype(np.float32)
