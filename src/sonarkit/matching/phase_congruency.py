"""Kovesi's phase congruency ("Phase Congruency Detects Corners and Edges", 2003)."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sonarkit.threads import kernel, parallel_map

_EPSILON = 1e-4
# Small enough that all the scales of a strip stay in the processor's cache.
_STRIP_PIXELS = 1000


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
        share, spread = _agreement(responses.reshape(scales, -1), threshold)
        penalty = 1 + np.exp(spread_gain * (spread_cutoff - spread))
        return np.square(share / penalty).reshape(image.shape)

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


@kernel(fastmath=True, error_model="numpy")
def _agreement(responses: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's energy above `threshold` over its total amplitude, and its spread over scales.

    `responses` is complex [scale, pixel]. The energy is the sum of amplitude times (cos - |sin|)
    of each scale's phase from the mean.
    """
    scales, pixels = responses.shape
    shares, spreads = np.empty(pixels, np.float32), np.empty(pixels, np.float32)
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(_EPSILON)
    for start in range(0, pixels, _STRIP_PIXELS):
        share, spread = shares[start:], spreads[start:]
        count = min(_STRIP_PIXELS, pixels - start)
        sums = np.zeros((5, count), np.float32)
        even, odd, total, largest, sines = sums[0], sums[1], sums[2], sums[3], sums[4]
        for scale in range(scales):
            strip = responses[scale][start:]
            for i in range(count):
                real, imaginary = strip[i].real, strip[i].imag
                amplitude = np.sqrt(real * real + imaginary * imaginary)
                even[i] += real
                odd[i] += imaginary
                total[i] += amplitude
                largest[i] = max(largest[i], amplitude)
        for scale in range(scales):
            strip = responses[scale][start:]
            for i in range(count):
                sines[i] += abs(strip[i].real * odd[i] - strip[i].imag * even[i])
        for i in range(count):
            square = even[i] * even[i] + odd[i] * odd[i]
            energy = (square - sines[i]) / (np.sqrt(square) + tiny) - np.float32(threshold)
            share[i] = max(energy, zero) / max(total[i], tiny)
            spread[i] = (total[i] / (largest[i] + tiny) - one) / np.float32(scales - 1)
    return shares, spreads


def _median(values: np.ndarray) -> float:
    middle = values.size // 2
    return float(np.partition(values.ravel(), middle)[middle])
