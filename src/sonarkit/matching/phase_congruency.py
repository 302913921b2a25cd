"""Kovesi's phase congruency ("Phase Congruency Detects Corners and Edges", 2003)."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sonarkit.threads import parallel_map

_EPSILON = 1e-4
# Small enough that all the scales of a strip stay in the processor's cache.
_STRIP_PIXELS = 16_384


@dataclass(frozen=True, eq=False)
class Moments:
    """Principal moments of phase congruency over orientation: float32, from 0 to about 1.

    `maximum` is high on edges and lines, and `minimum` only at corners.
    """

    maximum: np.ndarray
    minimum: np.ndarray


def phase_congruency(
    image: np.ndarray,
    *,
    scales: int = 4,
    orientations: int = 6,
    min_wavelength_px: float = 3.0,
    scale_step: float = 1.6,
    bandwidth: float = 0.75,
    noise_sigmas: float = 1.0,
    spread_cutoff: float = 0.5,
    spread_gain: float = 3.0,
) -> Moments:
    """Where a log-Gabor bank's responses agree in phase, whatever the contrast.

    The defaults are RIFT's. The image must be finite, and is taken to wrap round at its edges.

    Args:
        min_wavelength_px: Of the finest filter. Raise it to ignore finer speckle.
        scale_step: Ratio of one filter's wavelength to the last one's.
        bandwidth: A filter's sigma over its centre frequency; lower is wider.
        noise_sigmas: How far above the noise's mean energy a feature must stand.
        spread_cutoff, spread_gain: Midpoint and steepness of the penalty on features that
            excite few scales.
    """
    spectrum = np.array(image, np.complex64, order="C")
    _transform_in_place(spectrum, cv2.DFT_SCALE)
    fy, fx = _frequencies(image.shape[0])[:, None], _frequencies(image.shape[1])
    wavelengths = [min_wavelength_px * scale_step**scale for scale in range(scales)]
    bands = _log_gabors(np.sqrt(fx * fx + fy * fy), wavelengths, bandwidth)
    direction = np.arctan2(-fy, fx)
    # Noise has Rayleigh amplitudes, which fall by `scale_step` from one scale to the next.
    threshold_per_median = (
        sum(scale_step**-scale for scale in range(scales))
        * (math.sqrt(math.pi / 2) + noise_sigmas * math.sqrt(2 - math.pi / 2))
        / math.sqrt(math.log(4))
    )

    def congruency(responses: np.ndarray, threshold: float) -> np.ndarray:
        amplitudes = np.abs(responses)
        total = amplitudes.sum(axis=0)
        energy = np.maximum(_energy(responses) - threshold, 0)
        spread = (total / (amplitudes.max(axis=0) + _EPSILON) - 1) / (scales - 1)
        penalty = 1 + np.exp(spread_gain * (spread_cutoff - spread))
        return energy / (penalty * np.maximum(total, _EPSILON))

    def squared_congruency(angle: float) -> np.ndarray:
        away = np.abs(direction - angle)
        away = np.minimum(away, 2 * math.pi - away) * (orientations / 2)
        wedge = 0.5 + 0.5 * np.cos(np.minimum(away, math.pi))
        oriented = spectrum * wedge
        responses = np.empty(bands.shape, np.complex64)
        for band, response in zip(bands, responses, strict=True):
            np.multiply(oriented, band, out=response)
            _transform_in_place(response, cv2.DFT_INVERSE)
        threshold = max(threshold_per_median * _median(np.abs(responses[0])), _EPSILON)
        strips = np.array_split(responses, 1 + image.size // _STRIP_PIXELS, axis=1)
        return np.square(np.concatenate([congruency(strip, threshold) for strip in strips]))

    angles = [index * math.pi / orientations for index in range(orientations)]
    squares = list(zip(parallel_map(squared_congruency, angles), angles, strict=True))
    mean = sum(square for square, _ in squares) / orientations
    along = sum(square * math.cos(2 * angle) for square, angle in squares)
    across = sum(square * math.sin(2 * angle) for square, angle in squares)
    half_gap = np.sqrt(along * along + across * across) / orientations
    return Moments(mean + half_gap, mean - half_gap)


def _transform_in_place(plane: np.ndarray, flags: int) -> None:
    """OpenCV's Fourier transform, which in single precision is up to three times SciPy's speed."""
    pairs = plane.view(np.float32).reshape(*plane.shape, 2)
    cv2.dft(pairs, pairs, flags)


def _frequencies(count: int) -> np.ndarray:
    """Cycles a pixel, in the FFT's order. As in Kovesi's filters, an odd side also ends at 0.5."""
    return (np.fft.fftfreq(count) * count / max(count - count % 2, 1)).astype(np.float32)


def _log_gabors(radius: np.ndarray, wavelengths: list[float], bandwidth: float) -> np.ndarray:
    # The floors keep float32 clear of subnormal numbers, which are slow.
    log_radius = np.log(np.maximum(radius, 1e-9))
    low_pass = 1 / (1 + np.exp(np.maximum(30 * (log_radius - math.log(0.45)), -30)))
    offsets = np.stack([log_radius + math.log(wavelength) for wavelength in wavelengths])
    return low_pass * np.exp(np.maximum(offsets**2 / (-2 * math.log(bandwidth) ** 2), -30))


def _energy(responses: np.ndarray) -> np.ndarray:
    """Sum of amplitude times (cos - |sin|) of each scale's phase from the mean. Overwrites."""
    total = responses.sum(axis=0)
    length = np.abs(total)
    responses *= total.conj()
    return (length * length - np.abs(responses.imag).sum(axis=0)) / (length + _EPSILON)


def _median(values: np.ndarray) -> float:
    middle = values.size // 2
    return float(np.partition(values.ravel(), middle)[middle])
