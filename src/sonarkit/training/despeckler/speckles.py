"""Fields of speckle to train on: simulated, or cut from a user's own images."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sonarkit.simulation import speckle
from sonarkit.training.despeckler.scenes import SHAPE, SIDE, log_uniform

_STRATA = 128


@dataclass(frozen=True, eq=False)
class Speckle:
    """A factor of mean 1.

    Attributes:
        strata: The means of equal shares of its sorted values, over which to take expectations.
        grain_px: The blur, down and across, that resampling gave it and so gave the scene too.
    """

    factor: np.ndarray
    strata: np.ndarray
    grain_px: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(cls, field: np.ndarray, grain_px: tuple[float, float] = (0.0, 0.0)) -> "Speckle":
        factor = (field / field.mean()).astype(np.float32)
        return cls(factor, np.sort(factor, axis=None).reshape(_STRATA, -1).mean(axis=1), grain_px)


def random_speckle(rng: np.random.Generator) -> Speckle:
    """From 1 to 20 looks, white or correlated, as recorded or after resampling."""
    looks = 1.0 if rng.random() < 0.36 else log_uniform(rng, 1.3, 6 if rng.random() < 0.5 else 20)
    kind = rng.random()
    if kind < 0.34:
        return Speckle.of(speckle(SHAPE, looks, rng=rng))
    if kind < 0.7:
        correlation = rng.uniform(0, 0.4 if rng.random() < 0.6 else 0.68), rng.uniform(0, 0.72)
        return Speckle.of(speckle(SHAPE, looks, correlation, rng))
    if kind < 0.83:
        return Speckle.of(_band_limited(round(looks), rng))
    # Mosaics, slant-range correction and screenshots all resample the detected amplitude.
    field = speckle((2 * SIDE, 2 * SIDE), looks**0.7, tuple(rng.uniform(0, 0.35, 2)), rng)
    stretch = np.array(
        [log_uniform(rng, 0.8, 1.6), log_uniform(rng, 0.8, 1.6 if kind < 0.92 else 4)]
    )
    angle = rng.uniform(0, np.pi) * (rng.random() < 0.45)
    cos, sin = math.cos(angle), math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) / stretch[:, None]
    matrix = np.column_stack([linear, SIDE + rng.random(2) - linear.sum(axis=1) * SIDE / 2])
    method = rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC], p=(0.15, 0.7, 0.15))
    field = cv2.warpAffine(field, matrix, SHAPE, flags=int(method) | cv2.WARP_INVERSE_MAP)
    across, down = 0.35 * np.hypot([cos, sin] * stretch[:1], [sin, cos] * stretch[1:])
    return Speckle.of(np.maximum(field, 0), (float(down), float(across)))


def rare_peaks(rng: np.random.Generator) -> list[Speckle]:
    """Fields around the four brightest clumps in a megapixel of single-look speckle."""
    correlation = (rng.uniform(0, 0.35), rng.uniform(0, 0.6)) if rng.random() < 0.6 else (0, 0)
    field = speckle((1024 + _STRATA,) * 2, 1, correlation, rng)
    half = _STRATA // 2
    clumps = cv2.GaussianBlur(field**2, (0, 0), log_uniform(rng, 0.5, 1.6))[half:-half, half:-half]
    peaks = []
    for _ in range(4):
        column, row = cv2.minMaxLoc(clumps)[3]
        cv2.circle(clumps, (column, row), 8, 0, cv2.FILLED)
        peaks.append(Speckle.of(field[row : row + 2 * half, column : column + 2 * half]))
    return peaks


def _band_limited(looks: int, rng: np.random.Generator) -> np.ndarray:
    """Speckle behind an aperture or a receiver's filter, whose correlation is not Gaussian."""
    responses = []
    for narrowest in (0.6, 0.42):
        frequency = np.abs(np.fft.fftfreq(SIDE)) * 2 / rng.uniform(narrowest, 1.2)
        responses.append((1 + frequency ** rng.choice([2, 4, 30])) ** -1.0)
    spectra = rng.standard_normal((looks, SIDE, 2 * SIDE), np.float32).view(np.complex64)
    fields = np.fft.ifft2(spectra * np.outer(*responses).astype(np.float32))
    amplitude = np.sqrt(np.mean(np.abs(fields) ** 2, axis=0))
    if rng.random() < 0.3:
        # Many receivers smooth the envelope after detecting it.
        amplitude = cv2.GaussianBlur(amplitude, (5, 1), rng.uniform(0.4, 1))
    return amplitude
