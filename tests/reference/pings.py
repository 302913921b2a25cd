"""Pings over a level bed from a formula, sharing nothing with the product's simulator."""

import numpy as np

from sonarkit.model import Swath, Track


def swath_of(samples, spacing_m=0.05, altitude_m=np.nan, step_m=0.1, **options):
    """Pings at 10 Hz along the y axis."""
    pings = np.arange(len(samples), dtype=float)
    track = Track(pings / 10, 0 * pings, step_m * pings, 0 * pings, altitude_m + 0 * pings)
    return Swath(np.asarray(samples, np.float32), spacing_m + 0 * pings, track, **options)


def level_bed(
    altitude_m,
    *,
    count=600,
    spacing_m=0.05,
    logged_m=np.nan,
    nadir_db=-6.0,
    spreading=0.5,
    water=None,
    noise=0.02,
    seed=0,
):
    """Single-look speckle on a bed that is about 1 at 45 degrees. `water(slant_m)` adds echoes."""
    height_m = np.asarray(altitude_m, float)[:, None]
    slant_m = np.outer(spacing_m + 0 * height_m, np.arange(count) + 0.5)
    cosine = np.minimum(height_m / slant_m, 1)
    beam_db = nadir_db * np.exp(-((np.arccos(cosine) / 0.45) ** 2))
    bed = (slant_m > height_m) * 1.4 * cosine * 10 ** (beam_db / 20) * (slant_m / 8) ** -spreading
    side = np.sqrt(bed**2 + noise**2 + (water(slant_m) ** 2 if water else 0))
    samples = np.hstack([side[:, ::-1], side])
    samples *= np.random.default_rng(seed).rayleigh(np.sqrt(2 / np.pi), samples.shape)
    return swath_of(samples, spacing_m, logged_m)


def hills(pings=400):
    return 6 + 2 * np.sin(np.arange(pings) / 70)
