"""Kinds of seabed. Each gives a relief in metres and the natural log of its reflectivity."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from sonarkit.simulation.noise import Shape, fractal_noise, smooth_noise, wiggle

Texture = tuple[np.ndarray, np.ndarray]


def _flat(shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    return np.zeros(shape, np.float32), np.zeros(shape, np.float32)


def _wave_phase(shape: Shape, wavelength_px: float, rng: np.random.Generator) -> np.ndarray:
    direction = rng.uniform(0, np.pi)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    along = columns * math.cos(direction) + rows * math.sin(direction)
    return (2 * np.pi / wavelength_px * along).astype(np.float32)


def _regular_ripples(shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    wavelength_m = rng.uniform(0.8, 2.0)
    phase = _wave_phase(shape, wavelength_m / pixel_m, rng)
    return 0.04 * wavelength_m * np.cos(phase), np.zeros(shape, np.float32)


def _ripples(shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    wavelength_m = rng.uniform(0.7, 2.2)
    wavelength_px = wavelength_m / pixel_m
    # Crests fork and end where a smooth complex field passes through zero.
    patch_px = wavelength_px * rng.uniform(3, 8)
    real, imaginary = (fractal_noise(shape, patch_px, rng, roughness=0.25) for _ in range(2))
    phase = _wave_phase(shape, wavelength_px, rng) + np.arctan2(imaginary, real)
    phase += 2.5 * smooth_noise(shape, 2 * patch_px, rng)
    swell = np.tanh(2.5 * np.hypot(real, imaginary))
    profile = swell * (np.cos(phase) + 0.15 * np.cos(2 * phase + rng.uniform(-1.5, 1.5)))
    # Coarse grains gather on the crests or in the troughs.
    sorting = rng.uniform(-0.2, 0.2) * profile + 0.12 * smooth_noise(shape, 2, rng)
    return rng.uniform(0.025, 0.08) * wavelength_m * profile, sorting


def _seagrass(shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    tufts = smooth_noise(shape, rng.uniform(0.2, 0.45) / pixel_m, rng)
    meadow = 1 + 0.3 * np.tanh(fractal_noise(shape, 5 / pixel_m, rng))
    relief = rng.uniform(0.012, 0.04) * meadow * tufts
    return relief, 0.2 * tufts + 0.8 * (meadow - 1) + 0.15


def _rock(shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    size_m = rng.uniform(5, 12)
    mass = fractal_noise(shape, size_m / pixel_m, rng, roughness=rng.uniform(0.35, 0.5))
    beds = rng.uniform(1.0, 2.5) * mass
    ledges = np.floor(beds) + np.clip(3 * (beds - np.floor(beds)) - 1, 0, 1)
    joints = np.exp(-((fractal_noise(shape, size_m / pixel_m, rng, roughness=0.3) / 0.06) ** 2))
    relief = size_m * rng.uniform(0.018, 0.04) * (0.6 * mass + 0.6 * ledges - 0.4 * joints)
    return relief, 0.5 + 0.18 * fractal_noise(shape, 1.5 / pixel_m, rng, roughness=0.8)


def _patches(shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    field = fractal_noise(
        shape, rng.uniform(5, 16) / pixel_m, rng, roughness=rng.uniform(0.4, 0.65)
    )
    coarse = 0.5 + 0.5 * np.tanh((field - rng.uniform(-0.5, 0.5)) / rng.uniform(0.03, 0.3))
    grain = smooth_noise(shape, 0.25 / pixel_m, rng)
    level = rng.uniform(0.6, 1.5) * (coarse - 0.5) + 0.1 * fractal_noise(shape, 4 / pixel_m, rng)
    return 0.005 * coarse * grain, level + 0.12 * coarse * grain


def _mottled(shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    bumps = fractal_noise(shape, rng.uniform(0.8, 3) / pixel_m, rng, roughness=0.55)
    stains = fractal_noise(shape, rng.uniform(1, 5) / pixel_m, rng, roughness=0.85)
    return rng.uniform(0.005, 0.03) * bumps, rng.uniform(0.1, 0.35) * stains


def _trawl(shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    """Long furrows with a berm each side: most along one course, old ones faint."""
    course = rng.uniform(0, np.pi)
    length_px = 60 / pixel_m
    marks_per_hectare = rng.uniform(60, 500)
    area_m2 = (shape[0] + length_px) * (shape[1] + length_px) * pixel_m**2
    depth = np.zeros(shape, np.uint8)
    for _ in range(round(marks_per_hectare * area_m2 / 1e4)):
        stray = rng.random() < 0.25
        heading = rng.uniform(0, np.pi) if stray else rng.normal(course, 0.12)
        headings = heading + rng.uniform(0.02, 0.4 if stray else 0.1) * wiggle(48, 30, rng)
        path = np.cumsum(np.stack([np.cos(headings), np.sin(headings)], 1), 0) * length_px / 48
        path += rng.uniform(-length_px / 2, np.array(shape[::-1]) + length_px / 2) - path[24]
        width_px = max(1, round(rng.uniform(0.08, 0.3) / pixel_m))
        freshness = int(40 + 215 * rng.random() ** 3)
        cv2.polylines(
            depth, [np.int32(path * 16)], False, freshness, width_px, cv2.LINE_AA, shift=4
        )
    worn = depth / np.float32(255) * (1 + 0.3 * smooth_noise(shape, 1.5 / pixel_m, rng))
    furrow = cv2.GaussianBlur(worn, (0, 0), max(0.06 / pixel_m, 0.4))
    berm = cv2.GaussianBlur(worn, (0, 0), max(0.2 / pixel_m, 1.0))
    level = rng.uniform(-0.8, 0.4) * furrow + 0.08 * fractal_noise(shape, 1 / pixel_m, rng)
    return rng.uniform(0.04, 0.12) * (0.9 * berm - furrow), level


TEXTURES: dict[str, Callable[[Shape, float, np.random.Generator], Texture]] = {
    "flat": _flat,
    "ripples": _ripples,
    "regular-ripples": _regular_ripples,
    "seagrass": _seagrass,
    "rock": _rock,
    "patches": _patches,
    "mottled": _mottled,
    "trawl": _trawl,
}
