"""A second simulator that shares no code with ours: Lambert shading under a low, distant light."""

import cv2
import numpy as np
from scipy import ndimage

from benchmarks._pairs import Case

KINDS = ("boulders", "stones", "rock", "patches", "trawl", "ripples")


def plain_case(index, *, turned, look="opposite", kinds=KINDS, side=512, seed=1):
    """One single-look pair, with the overlaps, turns and scales of `simulated_case`."""
    rng = np.random.default_rng([seed, index, 11])
    kind = kinds[index % len(kinds)]
    height, reflectivity = _ground(kind, 2 * side + side // 2, rng)
    direction, distance = rng.uniform(0, 2 * np.pi), side * rng.uniform(0.08, 0.58)
    shift = distance * np.exp(1j * direction)
    turn = np.exp(1j * np.radians(rng.uniform(-1, 1) * (180 if turned else 4)))
    turn *= 1.15 ** (rng.uniform(-1, 1) * turned)
    y, x = np.mgrid[:side, :side]
    middle = side / 2 * (1 + 1j)
    pixels, centre = x + 1j * y - middle, len(height) / 2 * (1 + 1j)
    images = []
    for places, sense in ((pixels, 1), (shift + pixels * turn, 1 if look == "same" else -1)):
        lit = _shade(height[:, ::sense], rng)[:, ::sense] * reflectivity
        noisy = np.abs(lit * _complex_noise(lit.shape, rng) + 0.1 * _complex_noise(lit.shape, rng))
        places = places + centre
        images.append(ndimage.map_coordinates(noisy, [places.imag, places.real], order=1))
    in_a = pixels[8::16, 8::16].ravel()
    in_b = (in_a - shift) / turn
    shared = np.maximum(np.abs(in_b.real), np.abs(in_b.imag)) < side / 2
    points = ((z[shared] + middle).view(float).reshape(-1, 2) for z in (in_a, in_b))
    return Case(kind, look, *(image.astype(np.float32) for image in images), *points)


def _complex_noise(shape, rng):
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def _shade(height, rng):
    """Light comes from the left. Heights are in pixels."""
    rise = np.tan(np.radians(rng.uniform(10, 30)))
    beam = height + rise * np.arange(height.shape[1], dtype=np.float32)
    seen = beam >= np.maximum.accumulate(beam, axis=1)
    down, across = np.gradient(height)
    facing = np.maximum(across + rise, 0) / np.sqrt(1 + across**2 + down**2) / rise
    return seen * facing ** rng.uniform(0.5, 1)


def _ground(kind, side, rng):
    def field(size_px):
        cells = rng.standard_normal((int(side / size_px) + 4,) * 2, np.float32)
        return cv2.resize(cells, None, None, size_px, size_px, cv2.INTER_CUBIC)[:side, :side]

    height, reflectivity = np.zeros((side, side), np.float32), np.ones((side, side), np.float32)
    y, x = np.ogrid[:side, :side]
    if kind in ("boulders", "stones"):
        count, radii = (
            (side**2 // 4000, (3, 11)) if kind == "boulders" else (side**2 // 12_000, (2, 4))
        )
        for column, row, radius in zip(
            *rng.integers(12, side - 12, (2, count)), rng.uniform(*radii, count), strict=True
        ):
            box = np.s_[row - 12 : row + 12, column - 12 : column + 12]
            inside = radius**2 - (x[:, box[1]] - column) ** 2 - (y[box[0]] - row) ** 2
            height[box] += rng.uniform(0.4, 0.9) * np.sqrt(np.maximum(inside, 0))
    elif kind == "rock":
        height += rng.uniform(0.5, 1.5) * (4 * field(50) + 1.6 * field(20) + 0.5 * field(8))
    elif kind == "patches":
        edge = field(rng.uniform(50, 110)) + 0.25 * field(20)
        reflectivity *= 1 + rng.uniform(0.15, 0.4) * np.tanh(6 * edge)
    elif kind == "trawl":
        main = rng.uniform(0, np.pi)
        for _ in range(side // 40):
            angle = main + rng.normal(0, 0.5)
            off = (x - rng.uniform(0, side)) * np.cos(angle) + (y - rng.uniform(0, side)) * np.sin(
                angle
            )
            width = rng.uniform(1.5, 4)
            near = np.abs(off) < 4 * width
            height[near] -= rng.uniform(0.15, 0.4) * width * np.exp(-0.5 * (off[near] / width) ** 2)
    elif kind in ("ripples", "regular-ripples"):
        angle, length = rng.normal(0, 0.6), rng.uniform(8, 22)
        phase = 2 * np.pi / length * (x * np.cos(angle) + y * np.sin(angle))
        wander = rng.uniform(1.5, 3) * field(70) if kind == "ripples" else 0
        height += rng.uniform(0.02, 0.05) * length * np.sin(phase + wander)
    return height.astype(np.float32), reflectivity
