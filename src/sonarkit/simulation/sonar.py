"""The instrument: how it flies, and what it adds to the seabed's echoes."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonarkit.simulation.noise import speckle, wiggle


@dataclass(frozen=True)
class Sonar:
    """Settings of one pass. Decibels are of intensity; pairs are (along, across) the track.

    Attributes:
        near_range_m: Ground range of the image's nearest point. Below zero, the nadir is in view.
        looks, correlation: Of the speckle; see `speckle`.
        noise_db: Receiver noise against plain sand, at mid-image. It is what fills a shadow.
        lambert: See `ping_echoes`.
        blur_px: The beam's and the pulse's spread.
        beam_db: Depth of the beam pattern's lobes that the gain did not remove.
        gain_slope_db: Change of level from the near to the far edge.
        stripes_db: Spread of the level from ping to ping.
        surface_return: Peak intensity of the sea surface's echo, a line along the track.
        wander_m, yaw_deg: Spread of the unrecorded departures from a straight track.
    """

    altitude_m: float = 8.0
    near_range_m: float = 14.0
    looks: float = 1.0
    correlation: tuple[float, float] = (0.0, 0.0)
    noise_db: float = -16.0
    lambert: float = 0.5
    blur_px: tuple[float, float] = (0.6, 0.5)
    beam_db: float = 0.0
    gain_slope_db: float = 0.0
    stripes_db: float = 0.0
    surface_return: float = 0.0
    wander_m: float = 0.0
    yaw_deg: float = 0.0


def random_sonar(rng: np.random.Generator) -> Sonar:
    """An instrument from the span of real ones, artefacts included, on a straight track."""
    altitude_m = rng.uniform(5, 16)
    return Sonar(
        altitude_m=altitude_m,
        near_range_m=altitude_m * rng.uniform(0.7, 2.5),
        looks=float(rng.choice([1, 1, 1.5, 2, 3, 4])),
        correlation=(rng.uniform(0, 0.35), rng.uniform(0, 0.55)),
        noise_db=rng.uniform(-22, -8),
        lambert=rng.uniform(0, 1),
        blur_px=(rng.uniform(0.3, 1.2), rng.uniform(0.3, 0.8)),
        beam_db=rng.uniform(0, 2),
        gain_slope_db=rng.uniform(-6, 3),
        stripes_db=rng.uniform(0, 0.8),
        surface_return=rng.uniform(3, 25) * (rng.random() < 0.3),
    )


def record(
    level: np.ndarray, range_m: np.ndarray, sonar: Sonar, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The clean and the speckled amplitude, from echo levels [ping, sample] where sand is 1."""
    pings, samples = level.shape
    level = cv2.GaussianBlur(
        level, (0, 0), sigmaX=max(sonar.blur_px[1], 0.01), sigmaY=max(sonar.blur_px[0], 0.01)
    )
    if sonar.surface_return:
        line = samples * rng.uniform(0.1, 0.9) + rng.uniform(1, 6) * wiggle(pings, 150, rng)
        offset = (np.arange(samples) - line[:, None]) / rng.uniform(0.7, 2.0)
        level += sonar.surface_return * np.exp(-0.5 * offset**2, dtype=np.float32)
    distance = np.abs(range_m)
    outward = (distance - distance.min()) / max(np.ptp(distance), 1e-6) - 0.5
    angle = np.arctan2(distance, sonar.altitude_m)
    lobes = np.cos(rng.uniform(8, 30) * angle + rng.uniform(0, 2 * np.pi))
    # The bed straight below is a mirror, and at the edge of both beams: bright or dark.
    nadir_db = rng.uniform(-10, 8) * np.exp(-((angle / 0.15) ** 2))
    range_db = sonar.beam_db * lobes + sonar.gain_slope_db * outward + nadir_db
    ping_db = sonar.stripes_db * rng.standard_normal((pings, 1))
    # Gain that makes up for range lifts the receiver's noise with it.
    level += _power(sonar.noise_db + 4 * outward)
    clean = np.sqrt(level * _power(range_db) * _power(ping_db))
    return clean, clean * speckle((pings, samples), sonar.looks, sonar.correlation, rng)


def _power(decibels: np.ndarray) -> np.ndarray:
    return (10 ** (decibels / 10)).astype(np.float32)
