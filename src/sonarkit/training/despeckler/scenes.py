"""Clean scenes to train on, as natural logs of amplitude.

Renders alone would teach the network one simulator's habits, so most scenes are drawn from broad
families of pattern that owe nothing to it.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from sonarkit.simulation import OBJECT_KINDS, SEABED_KINDS, make_seabed, random_sonar, render
from sonarkit.simulation.noise import fractal_noise, smooth_noise, wiggle
from sonarkit.simulation.objects import random_target

SIDE = 160
SHAPE = (SIDE, SIDE)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_scene(rng: np.random.Generator) -> np.ndarray:
    """A float32 scene of `SHAPE`, with mean 0."""
    families = (_rendered, _texture, _patchwork, _dead_leaves, _shapes, _waterfall)
    scene = families[rng.choice(len(families), p=(0.36, 0.19, 0.17, 0.08, 0.1, 0.1))](rng)
    return (scene - scene.mean()).astype(np.float32)


def random_debris(rng: np.random.Generator) -> np.ndarray:
    """Small targets and thin lines on a level of 0, to lay over any scene."""
    amplitude = np.ones(SHAPE, np.float32)
    shadows = rng.random() < 0.3
    for _ in range(int(log_uniform(rng, 10, 70))):
        height, width = np.maximum(rng.choice([1, 2, 2, 3, 3, 3, 4, 5]) + rng.integers(-1, 2, 2), 1)
        row, column = rng.integers(SIDE, size=2)
        level = log_uniform(rng, 2.3, 4.5 if height * width > 4 else 12)
        amplitude[row : row + height, column : column + width] = level
        if shadows:
            end = column + width + rng.integers(2, 14)
            amplitude[row : row + height, column + width : end] = rng.uniform(0.15, 0.6)
    for _ in range(rng.integers(1, 5) * (rng.random() < 0.4)):
        along = np.arange(rng.integers(10, 200))
        heading = rng.uniform(0, 2 * np.pi) + rng.uniform(0, 0.5) * wiggle(len(along), 80, rng)
        path = rng.uniform(0, SIDE, 2) + np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(
            0
        )
        cover = _cover(path, thickness=int(rng.integers(1, 5)))
        amplitude += cover * (rng.choice([0.2, 0.5, 1.6, 2, 3, 5]) - amplitude)
    return np.log(_soften(amplitude, rng))


def _rendered(rng: np.random.Generator) -> np.ndarray:
    pixel_m = log_uniform(rng, 0.04, 0.35)
    objects = []
    for kind in rng.choice(OBJECT_KINDS, rng.integers(5)):
        x_m, y_m = rng.uniform(0, SIDE * pixel_m, 2)
        objects.append(random_target(str(kind), x_m, y_m, rng))
    seabed = make_seabed(
        list(rng.choice(SEABED_KINDS, rng.integers(1, 4), replace=False)),
        SHAPE,
        pixel_m=pixel_m,
        objects=objects,
        size=rng.uniform(0.6, 1.2),
        contrast=rng.uniform(0.4, 1.3),
        seed=int(rng.integers(2**40, 2**41)),
    )
    sonar = replace(random_sonar(rng), looks=1, correlation=(0, 0))
    if rng.random() < 0.6:
        sonar = replace(sonar, stripes_db=0, surface_return=0)
    look_deg = 90 if rng.random() < 0.7 else rng.uniform(0, 360)
    return np.log(render(seabed, sonar, look_deg=look_deg, seed=int(rng.integers(2**40))).clean)


def _texture(rng: np.random.Generator) -> np.ndarray:
    """A random field with a power-law spectrum, stretched, and often with ripples in it."""
    rows, columns = np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE)
    angle = rng.uniform(0, np.pi) if rng.random() < 0.6 else rng.normal(0, 0.1)
    along = columns * math.cos(angle) + rows * math.sin(angle)
    across = rows * math.cos(angle) - columns * math.sin(angle)
    frequency = np.hypot(along, across * log_uniform(rng, 1, 5))
    spectrum = (frequency + log_uniform(rng, 0.005, 0.15)) ** -rng.uniform(0.9, 2.2)
    if rng.random() < 0.55:
        peak = 1 / log_uniform(rng, 2.6, 20)
        width = peak * log_uniform(rng, 0.08, 0.45)
        distance = np.hypot(np.abs(along) - peak, across / rng.uniform(0.7, 2)) / width
        ripples = np.exp(-0.5 * distance**2)
        spectrum += (
            ripples * log_uniform(rng, 0.7, 6) * math.sqrt(np.sum(spectrum**2) / np.sum(ripples**2))
        )
    field = np.fft.irfft2(spectrum * np.fft.rfft2(rng.standard_normal(SHAPE))).astype(np.float32)
    bend = rng.uniform(0, 5)
    x, y = (
        grid + bend * smooth_noise(SHAPE, 50, rng) for grid in np.indices(SHAPE, np.float32)[::-1]
    )
    field = cv2.remap(field - field.mean(), x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    field *= np.exp(rng.uniform(0, 0.6) * fractal_noise(SHAPE, 50, rng)) / field.std()
    if rng.random() < 0.35:
        field = np.tanh(rng.uniform(0.7, 3) * (field + rng.normal(0, 0.5))) * 1.3
    return log_uniform(rng, 0.1, 0.5) * np.clip(field, -4, 4)


def _patchwork(rng: np.random.Generator) -> np.ndarray:
    """Textures, plain bed and shadows that meet along ragged lines, some with a bright rim."""
    amplitude = np.exp(_texture(rng))
    for _ in range(rng.integers(1, 4)):
        field = fractal_noise(
            SHAPE, log_uniform(rng, 20, 120), rng, roughness=rng.uniform(0.3, 0.65)
        )
        field -= rng.uniform(0, 1.2)
        share = 0.5 + 0.5 * np.tanh(field / log_uniform(rng, 0.02, 0.4))
        other = np.exp(rng.choice([0.15, 1]) * _texture(rng) + rng.normal(-0.3, 0.6))
        amplitude += share * (other - amplitude)
        if rng.random() < 0.35:
            rim = np.maximum(np.roll(share, -rng.integers(1, 5), axis=1) - share, 0)
            amplitude *= 1 + rng.uniform(0.5, 3) * rim
    return np.log(amplitude)


def _dead_leaves(rng: np.random.Generator) -> np.ndarray:
    """Overlapping shapes of every size, which have the statistics of natural images."""
    canvas = np.ones((2 * SIDE, 2 * SIDE), np.float32)
    smallest, contrast = log_uniform(rng, 3, 14), rng.uniform(0.15, 0.6)
    for _ in range(int(9000 / smallest**1.5)):
        radius = min(smallest / math.sqrt(rng.uniform(1e-4, 1)), 120)
        outline = _outline(rng.uniform(0, 2 * SIDE, 2), radius, rng)
        cv2.fillPoly(canvas, [outline.astype(np.int32)], math.exp(rng.normal(0, contrast)))
    return np.log(_soften(cv2.resize(canvas, SHAPE, interpolation=cv2.INTER_AREA), rng))


def _shapes(rng: np.random.Generator) -> np.ndarray:
    """A few uniform highlights and shadows with sharp edges, on a quiet bed."""
    amplitude = np.exp(rng.choice([0, 0.15, 0.4]) * _texture(rng))
    crisp = rng.random() < 0.5
    for _ in range(rng.integers(2, 8)):
        outline = _outline(rng.uniform(0, SIDE, 2), log_uniform(rng, 6, 70), rng)
        parts = [(outline, math.exp(rng.normal(-0.3, 0.9)))]
        if rng.random() < 0.5:
            swept = np.vstack([outline, outline + np.array([rng.uniform(8, 80), 0])])
            shadow = cv2.convexHull(swept.astype(np.float32))[:, 0]
            parts = [(shadow, rng.uniform(0.08, 0.4)), (outline, rng.uniform(1.6, 4))]
        for corners, level in parts:
            cover = _cover(corners)
            amplitude += ((cover > 0.5) if crisp else cover) * (level - amplitude)
    return np.log(amplitude if crisp else _soften(amplitude, rng))


def _waterfall(rng: np.random.Generator) -> np.ndarray:
    """An uncorrected log: steep gain, a dark water column, and stripes both ways."""
    scene = rng.uniform(0.2, 1) * (_texture(rng) if rng.random() < 0.5 else _rendered(rng))
    bed = rng.uniform(-40, 0.7 * SIDE) + rng.uniform(0, 8) * wiggle(
        SIDE, log_uniform(rng, 20, 300), rng
    )
    beyond = np.arange(SIDE) - bed[:, None]
    scene -= rng.uniform(0, 1.2) * np.log1p(np.maximum(beyond, 0) / log_uniform(rng, 10, 100))
    in_water = 0.5 - 0.5 * np.tanh(beyond / log_uniform(rng, 0.4, 6))
    scene = np.log(np.exp(scene) * (1 - in_water) + log_uniform(rng, 0.02, 0.4) * in_water)
    scene += rng.uniform(0, 0.12) * wiggle(SIDE, log_uniform(rng, 1.5, 30), rng)
    pings = rng.uniform(0, 0.15) * wiggle(SIDE, log_uniform(rng, 0.5, 8), rng)
    pings -= (rng.random(SIDE) < 0.01) * rng.uniform(0, 1.5, SIDE)
    return scene + pings[:, None]


def _outline(centre: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    corners = (3, 4, 4, 6, 24, 24)[rng.integers(6)]
    points = np.exp(2j * np.pi * (np.arange(corners) + 0.5) / corners)
    points = points.real + 1j * points.imag * rng.uniform(0.15, 1)
    points *= radius * np.exp(1j * rng.uniform(0, 2 * np.pi) * (rng.random() < 0.8))
    return centre + np.column_stack([points.real, points.imag])


def _cover(points: np.ndarray, thickness: int = 0) -> np.ndarray:
    """The share of each pixel under a polygon, or under a line `thickness` half pixels wide."""
    canvas = np.zeros((2 * SIDE, 2 * SIDE), np.float32)
    doubled = [np.round(2 * points).astype(np.int32)]
    if thickness:
        cv2.polylines(canvas, doubled, False, 1.0, thickness)
    else:
        cv2.fillPoly(canvas, doubled, 1.0)
    return cv2.resize(canvas, SHAPE, interpolation=cv2.INTER_AREA)


def _soften(amplitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.5:
        return amplitude
    return cv2.GaussianBlur(amplitude, (0, 0), rng.uniform(0.3, 0.9))
