"""Training examples: a scene under speckle, stored as a sonar or a viewer would store it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from sonarkit.training.despeckler.scenes import SIDE, log_uniform, random_debris, random_scene
from sonarkit.training.despeckler.speckles import Speckle, random_speckle

T = TypeVar("T")
Curve = Callable[[np.ndarray], np.ndarray]
Bed = Callable[["Pools", tuple[int, int], np.random.Generator], tuple[np.ndarray, bool]]


@dataclass(frozen=True, eq=False)
class Pools:
    """Layers made beforehand, so that an example costs only a few cuts and products."""

    scenes: Sequence[np.ndarray]
    debris: Sequence[np.ndarray]
    speckles: Sequence[Speckle]

    @classmethod
    def simulate(cls, scenes: int, rng: np.random.Generator) -> "Pools":
        return cls(
            [random_scene(rng) for _ in range(scenes)],
            [random_debris(rng) for _ in range(scenes // 4 + 1)],
            [random_speckle(rng) for _ in range(scenes // 2 + 1)],
        )


@dataclass(frozen=True, eq=False)
class Example:
    """`expected` is the mean of `noisy` over all speckle, so that the network learns no bias.

    `blank` marks a bed with nothing on it, where anything found is invented.
    """

    noisy: np.ndarray
    expected: np.ndarray
    blank: bool


def random_bed(
    pools: Pools, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """The log of a clean amplitude, and whether it is blank."""
    kind = rng.random()
    scene = np.zeros(shape, np.float32)
    if kind > 0.12:
        contrast = log_uniform(rng, 0.7, 1.35 if rng.random() < 0.88 else 2.4)
        scene += contrast * cut(pick(pools.scenes, rng), shape, rng)
        if rng.random() < 0.2:
            # Real beds have texture down to the last pixel, and more of it where they are rough.
            grain = cut(pick(pools.speckles, rng).factor, shape, rng) - 1
            scene += grain * (min(scene.std(), 0.4) * rng.uniform(0.15, 0.6) / grain.std())
    if kind > 0.75:
        scene += rng.uniform(0.15, 0.6) * cut(pick(pools.scenes, rng), shape, rng)
    if 0.05 < kind < 0.12 or (kind > 0.12 and rng.random() < 0.2):
        # Wrecks and reflectors can be 40 dB above the bed.
        contrast = 1 if rng.random() < 0.8 else rng.uniform(1.3, 3.5)
        scene += contrast * cut(pick(pools.debris, rng), shape, rng)
    if rng.random() < 0.2:
        scene += rng.normal(0, 0.01) * np.arange(shape[1], dtype=np.float32)
    return scene, kind <= 0.05


def random_example(
    pools: Pools,
    shape: tuple[int, int],
    rng: np.random.Generator,
    *,
    bed: Bed = random_bed,
    as_it_is: bool = False,
) -> Example:
    """One example of this `shape`, with rows and columns swapped half of the time.

    Args:
        as_it_is: For speckle from real files, which is already stored and lies the right way.
    """
    turned = not as_it_is and rng.random() < 0.5
    shape = shape[::-1] if turned else shape
    scene, blank = bed(pools, shape, rng)
    noise = pick(pools.speckles, rng)
    if any(noise.grain_px):
        scene = cv2.GaussianBlur(scene, (0, 0), noise.grain_px[1], sigmaY=noise.grain_px[0])
    clean = np.exp(scene)
    clean /= np.sqrt(clean).mean() ** 2
    factor = cut(noise.factor, shape, rng)
    kind = rng.random()
    if as_it_is:
        noisy, expected = clean * factor, clean
    elif kind < 0.06:
        noisy = expected = _random_curve(rng)[0](clean)
    elif kind < 0.58:
        if kind < 0.12:
            factor = _across_swath(factor, cut(pick(pools.speckles, rng).factor, shape, rng), rng)
        noisy, expected = clean * factor, clean
    else:
        noisy, expected = _stored(clean, factor, noise.strata, rng)
    if rng.random() < 0.14:
        outside = _random_gap(shape, rng)
        # Screenshots and fan-shaped frames have a black surround that nothing declares.
        fill = np.float32(0 if rng.random() < 0.25 and noisy.min() >= 0 else np.nan)
        noisy, expected = np.where(outside, fill, noisy), np.where(outside, fill, expected)
    return Example(noisy.T, expected.T, blank) if turned else Example(noisy, expected, blank)


def pick(pool: Sequence[T], rng: np.random.Generator) -> T:
    return pool[int(rng.random() * len(pool))]


def cut(layer: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A random window of `layer`, flipped at random."""
    top, left, flip_rows, flip_columns = rng.random(4)
    row, column = (
        int(top * (len(layer) - shape[0] + 1)),
        int(left * (layer.shape[1] - shape[1] + 1)),
    )
    window = layer[row : row + shape[0], column : column + shape[1]]
    return window[:: 1 if flip_rows < 0.5 else -1, :: 1 if flip_columns < 0.5 else -1]


def _across_swath(near: np.ndarray, far: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    columns = np.arange(near.shape[1], dtype=np.float32) - rng.uniform(0, near.shape[1])
    return near + (0.5 + 0.5 * np.tanh(columns / log_uniform(rng, 1, SIDE))) * (far - near)


def _stored(
    clean: np.ndarray, factor: np.ndarray, strata: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    curve, is_picture = _random_curve(rng)
    noisy = curve(clean * factor)
    expected = _expectation(curve, clean, strata)
    if is_picture:
        picture = np.rint(noisy).astype(np.uint8)
        if rng.random() < 0.45:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
            picture = cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_GRAYSCALE)
        noisy = picture.astype(np.float32)
    return noisy, expected


def _random_curve(rng: np.random.Generator) -> tuple[Curve, bool]:
    """A map from amplitudes of about 1 to stored values, and whether those are 8-bit levels."""
    kind = rng.random()
    if kind < 0.24:
        return np.square, False
    if kind < 0.42:
        offset = rng.uniform(-70, 90) if rng.random() < 0.7 else 0.0
        return lambda amplitude: 20 * np.log10(amplitude + 1e-3) + offset, False
    if kind < 0.56:
        span, middle = rng.uniform(25, 70), rng.uniform(0.35, 0.75)
        return lambda a: 255 * np.clip(20 / span * np.log10(a + 1e-3) + middle, 0, 1), True
    if kind < 0.65:
        half = log_uniform(rng, 0.7, 4)
        return lambda amplitude: 255 * amplitude / (amplitude + half), True
    power = 1.0 if rng.random() < 0.5 else rng.uniform(0.4, 1.5)
    middle = log_uniform(rng, 0.06, 0.65)
    black = rng.uniform(-0.4, 0.4) * middle * (rng.random() < 0.4)
    return lambda a: 255 * np.clip((middle - black) * a**power + black, 0, 1), True


def _random_gap(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Where there is no data: beyond an edge, in a band, in lost pings or in scattered pixels."""
    kind = rng.random()
    if kind < 0.1:
        return rng.random(shape) < log_uniform(rng, 0.005, 0.3)
    if kind < 0.25:
        return np.broadcast_to(rng.random((shape[0], 1)) < log_uniform(rng, 0.02, 0.3), shape)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    angle = rng.uniform(0, 2 * np.pi) * (rng.random() < 0.7)
    distance = (columns - shape[1] / 2) * math.cos(angle) + (rows - shape[0] / 2) * math.sin(angle)
    distance -= rng.uniform(0, 0.4) * min(shape)
    return np.abs(distance) < rng.uniform(1, 10) if kind < 0.45 else distance > 0


def starved_example(pools: Pools, shape: tuple[int, int], rng: np.random.Generator) -> Example:
    """Echoes so weak that they are stored in a few levels, or are largely clipped to black."""
    scene, _ = random_bed(pools, shape, rng)
    clean = np.exp(scene - scene.mean())
    noise = pick(pools.speckles, rng)
    gain, power = log_uniform(rng, 0.4, 3), 1 if rng.random() < 0.7 else 2
    black = 0.0
    if rng.random() < 0.3:
        gain, black = log_uniform(rng, 3, 60), rng.uniform(0.4, 1.1)

    def curve(amplitude: np.ndarray) -> np.ndarray:
        return np.rint(np.float32(gain) * np.maximum(amplitude**power - np.float32(black), 0))

    noisy = curve(clean * cut(noise.factor, shape, rng))
    return Example(noisy, _expectation(curve, clean, noise.strata), blank=False)


def _expectation(curve: Curve, clean: np.ndarray, strata: np.ndarray) -> np.ndarray:
    levels = np.exp(np.linspace(math.log(clean.min()), math.log(clean.max()) + 1e-3, 64))
    means = curve(levels.astype(np.float32)[:, None] * strata).mean(axis=1)
    return np.interp(clean, levels, means).astype(np.float32)
