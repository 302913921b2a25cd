"""Pairs of crops for the dense matcher: one seabed under two looks, turned, spoiled and shifted."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from sonarkit.matching.contrast import standardise
from sonarkit.matching.dense.steering import OPPOSITE_LOOKS, OTHER_LOOKS, SAME_LOOK, similarity
from sonarkit.simulation import Seabed, make_seabed, random_sonar, render, speckle
from sonarkit.simulation.noise import fractal_noise, smooth_noise, wiggle
from sonarkit.threads import parallel_map

CROP_PX = 160
MAX_SHIFT_PX = 32

_SIDE = 384
_SHAPE = (_SIDE, _SIDE)
_TEXTURES = {
    "flat": 0.2,
    "ripples": 0.19,
    "rock": 0.13,
    "patches": 0.13,
    "mottled": 0.06,
    "trawl": 0.24,
    "seagrass": 0.05,
}
_PAIRINGS = (
    ((0, 1), OPPOSITE_LOOKS),
    ((1, 2), OPPOSITE_LOOKS),
    ((0, 2), SAME_LOOK),
    ((1, 3), OTHER_LOOKS),
)
# Benchmarks score on features of 1.25 to 1.4 times the usual size, so training skips that band.
_SIZES = ((0.3, 0.6), (0.6, 0.9), (0.7, 1.24), (0.9, 1.24), (0.9, 1.24), (1.41, 1.8), (1.5, 3.0))


@dataclass(frozen=True)
class CropPair:
    """Standardised crops, NaN for no data. `matrix` maps A to B; `unshifted` hides the shift."""

    a: np.ndarray
    b: np.ndarray
    matrix: np.ndarray
    unshifted: np.ndarray
    look: int


class PairPool:
    """Clean passes and speckle fields made once, and combined afresh for every example."""

    def __init__(self, seabeds: int, seed: int) -> None:
        self._passes = parallel_map(
            lambda index: _passes(np.random.default_rng([seed, 0, 0, index + 1])),
            range(seabeds),
            "Rendering seabeds",
        )
        rng = np.random.default_rng(seed)
        self._speckles = [
            speckle(_SHAPE, rng.choice([1, 1, 1, 2, 4]), tuple(rng.uniform(0, 0.75, 2) ** 1.5), rng)
            for _ in range(min(96, 2 * seabeds))
        ]

    def draw(self, rng: np.random.Generator) -> CropPair:
        passes = self._passes[rng.integers(len(self._passes))]
        chosen, look = _PAIRINGS[rng.choice(len(_PAIRINGS), p=(0.32, 0.32, 0.22, 0.14))]
        if rng.random() < 0.25:
            # One overlap may hold both kinds of look, and must then be matched without shading.
            look = OTHER_LOOKS
        centre = _SIDE / 2 + rng.uniform(-60, 60, 2)
        direction = rng.uniform(0, 2 * np.pi)
        shift = (
            (MAX_SHIFT_PX - 2)
            * rng.random() ** 0.5
            * np.array([np.cos(direction), np.sin(direction)])
        )
        zoom = 1.0 if rng.random() < 0.85 else rng.uniform(1.2, 2.2)
        to_a = _crop_to_seabed(centre, zoom, rng)
        to_b = _crop_to_seabed(centre, zoom, rng)
        shifted = to_b @ similarity(0, shift=shift)
        shifted[:2, 2] = shifted[:2, 2].round()
        # Many real images have far less speckle and far less contrast than raw sonar.
        calm = 1.0 if rng.random() < 0.6 else rng.uniform(0.05, 0.7)
        contrast = rng.uniform(0.5, 1.3) * calm ** rng.uniform(0, 0.8)
        polarity = -1 if rng.random() < 0.04 else 1
        cleans = [passes[index].astype(np.float32) for index in rng.permutation(chosen)]
        if rng.random() < 0.15:
            _add_decoys(cleans, centre[0], rng)
        a, b = (
            polarity * self._crop(clean, to_seabed, calm, contrast, rng)
            for clean, to_seabed in zip(cleans, (to_a, shifted), strict=True)
        )
        return CropPair(a, b, np.linalg.inv(shifted) @ to_a, np.linalg.inv(to_b) @ to_a, look)

    def _crop(
        self,
        log_clean: np.ndarray,
        to_seabed: np.ndarray,
        calm: float,
        contrast: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        noise = self._speckles[rng.integers(len(self._speckles))]
        noise = np.roll(noise, rng.integers(_SIDE, size=2), (0, 1))
        image = np.exp(log_clean * np.float32(contrast))
        image *= 1 + np.float32(calm * rng.uniform(0.7, 1) ** 0.5) * (noise - 1)
        if calm < 0.3 and rng.random() < 0.6:
            # As a despeckler leaves it.
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 1.6))
        crop = cv2.warpAffine(
            image,
            to_seabed[:2],
            (CROP_PX, CROP_PX),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=np.nan,
        )
        _spoil(crop, rng)
        return np.where(np.isnan(crop), crop, standardise(crop))


def _crop_to_seabed(centre: np.ndarray, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Some crops keep the pings' own pixels, as a waterfall does; the rest are resampled."""
    if rng.random() < 0.35:
        matrix = similarity(rng.integers(4) * np.pi / 2, 1 / zoom)
    else:
        matrix = similarity(rng.uniform(0, 2 * np.pi), 1.12 ** rng.uniform(-1, 1) / zoom)
        matrix[:2, :2] += rng.normal(0, 0.015, (2, 2))
    matrix[:2, 2] = np.round(centre - matrix[:2, :2] @ np.full(2, CROP_PX / 2))
    return matrix


def _add_decoys(log_cleans: list[np.ndarray], column: float, rng: np.random.Generator) -> None:
    """Give both passes a surface return or a nadir, close enough together to pass for one."""
    width, gain = (
        (rng.uniform(0.7, 2.5), rng.uniform(0.8, 1.8))
        if rng.random() < 0.7
        else (rng.uniform(4, 14), rng.choice([-2, -1, 1]) * rng.uniform(0.6, 1.2))
    )
    column += rng.uniform(-40, 40)
    for log_clean in log_cleans:
        line = column + rng.uniform(-16, 16) + rng.uniform(0, 4) * wiggle(_SIDE, 150, rng)
        offset = np.float32(np.arange(_SIDE) - line[:, None]) / np.float32(width)
        log_clean += np.float32(gain) * np.exp(-0.5 * np.minimum(offset * offset, 40))


def _spoil(crop: np.ndarray, rng: np.random.Generator) -> None:
    """Add what one pass has and the other lacks: fish, saturation, gaps and outlines."""
    if rng.random() < 0.15:
        for x, y in rng.integers(CROP_PX, size=(rng.integers(1, 12), 2)):
            crop[y : y + rng.integers(1, 3), x : x + rng.integers(1, 4)] *= rng.uniform(2, 5)
    if rng.random() < 0.15:
        low, high = np.nanquantile(crop[::4, ::4], (rng.uniform(0, 0.15), rng.uniform(0.88, 1)))
        np.clip(crop, low, high, out=crop)
    if rng.random() < 0.3:
        direction = rng.uniform(0, 2 * np.pi)
        y, x = np.ogrid[-CROP_PX // 2 : CROP_PX // 2, -CROP_PX // 2 : CROP_PX // 2]
        beyond = x * np.cos(direction) + y * np.sin(direction)
        if rng.random() < 0.6:
            crop[beyond > rng.uniform(30, 80)] = np.nan
        else:
            band = np.abs(beyond - rng.uniform(0, 70)) < rng.uniform(0.5, 14)
            crop[band] *= rng.choice([np.nan, np.nan, 0.1, 3.0])


def _passes(rng: np.random.Generator) -> list[np.ndarray]:
    """Log amplitudes on the seabed's grid: from the left, the right, the left again, and across."""
    seabed = _varied_seabed(rng)
    if rng.random() < 0.35:
        return [_shaded(seabed, turns, rng) for turns in (0, 2, 0, rng.choice([1, 3]))]
    passes = []
    for look_deg in (90, 270, 90, rng.choice([0, 180, rng.uniform(0, 360)])):
        sonar = replace(random_sonar(rng), looks=1, correlation=(0, 0))
        if rng.random() < 0.12:
            sonar = replace(sonar, near_range_m=rng.uniform(-25, 3))
        if rng.random() < 0.25:
            sonar = replace(sonar, near_range_m=sonar.altitude_m * rng.uniform(2.5, 6))
        sonar = replace(sonar, stripes_db=sonar.stripes_db * rng.choice([0, 0.5, 1, 2]))
        clean = render(seabed, sonar, look_deg=look_deg, seed=int(rng.integers(2**31))).clean
        passes.append(np.log(clean + 0.01).astype(np.float16))
    return passes


def _shaded(seabed: Seabed, turns: int, rng: np.random.Generator) -> np.ndarray:
    """A pass with no layover and dull highlights, as after correction with bathymetry."""
    height = np.rot90(seabed.height_m, turns) / np.float32(seabed.pixel_m)
    rise = np.tan(np.radians(rng.uniform(8, 40))) / np.linspace(1, rng.uniform(1, 2.5), _SIDE)
    beam = height + np.cumsum(rise)
    down, across = np.gradient(height)
    facing = np.maximum(1 + across / rise, 0) / np.sqrt(1 + across**2 + down**2)
    lit = (beam >= np.maximum.accumulate(beam, 1)) * facing ** rng.uniform(0.25, 1.2)
    lit = np.rot90(lit, -turns) * seabed.reflectivity ** rng.uniform(0.5, 1)
    clean = cv2.GaussianBlur(np.hypot(lit, rng.uniform(0.05, 0.4)), (0, 0), rng.uniform(0.2, 0.9))
    return np.log(clean).astype(np.float16)


def _varied_seabed(rng: np.random.Generator) -> Seabed:
    """The simulator's kinds in any mixture, with extra detail so that no one style is learned."""
    count = rng.choice([1, 1, 2, 3])
    kinds = list(rng.choice(list(_TEXTURES), count, replace=False, p=list(_TEXTURES.values())))
    waves = rng.random() < (0.4 if kinds == ["flat"] else 0.08)
    if rng.random() < (1 if kinds == ["flat"] and not waves else 0.25):
        kinds += [["boulders"], ["stones"], ["boulders", "stones"]][rng.integers(3)]
    size = rng.uniform(*_SIZES[rng.integers(len(_SIZES))])
    seabed = make_seabed(
        kinds,
        _SHAPE,
        objects=int(rng.choice([0, 0, 0, 3])),
        size=size,
        contrast=rng.uniform(0.6, 1.4),
        seed=int(rng.integers(2**31)),
    )
    height, reflectivity = seabed.height_m, seabed.reflectivity
    if rng.random() < 0.4:
        reflectivity[seabed.on_object] = rng.uniform(0.8, 2)
    if rng.random() < 0.3:
        height[:] = cv2.GaussianBlur(height, (0, 0), rng.uniform(0.7, 2.0))
    if "trawl" in kinds and rng.random() < 0.6:
        for _ in range(rng.integers(1, 4)):
            more = make_seabed(
                "trawl", _SHAPE, size=rng.uniform(0.4, 1.1), seed=int(rng.integers(2**31))
            )
            height += rng.uniform(0.3, 1.5) * more.height_m
            reflectivity *= more.reflectivity ** rng.uniform(0.3, 1.5)
    if rng.random() < 0.3:
        size_px = 3 * 20 ** rng.random()
        bumps = fractal_noise(_SHAPE, size_px, rng, roughness=rng.uniform(0.25, 0.6))
        height += rng.uniform(0.0005, 0.005) * size_px * bumps
    if rng.random() < 0.3:
        stains = fractal_noise(_SHAPE, 3 * 15 ** rng.random(), rng, roughness=rng.uniform(0.4, 1))
        reflectivity *= np.exp(rng.uniform(0.05, 0.5) * stains)
    if rng.random() < 0.12:
        mounds = np.maximum(smooth_noise(_SHAPE, rng.uniform(5, 25), rng) - rng.uniform(1, 2.3), 0)
        height += rng.choice([-0.3, 0.4, 0.8]) * mounds
    if waves:
        rows, columns = np.mgrid[:_SIDE, :_SIDE]
        wavelength_px, direction = rng.uniform(6, 30), rng.normal(0, 0.8)
        phase = (columns * np.cos(direction) + rows * np.sin(direction)) * 2 * np.pi / wavelength_px
        phase += rng.uniform(1, 5) * fractal_noise(_SHAPE, rng.uniform(40, 150), rng, roughness=0.3)
        swell = np.exp(rng.uniform(0, 0.4) * smooth_noise(_SHAPE, rng.uniform(15, 60), rng))
        height += rng.uniform(0.002, 0.008) * wavelength_px * swell * np.sin(phase)
    if rng.random() < 0.1:
        reflectivity *= np.exp(rng.choice([-1, 1, 2]) * _cables(rng))
    return seabed


def _cables(rng: np.random.Generator) -> np.ndarray:
    drawn = np.zeros(_SHAPE, np.uint8)
    for _ in range(rng.integers(3, 40)):
        headings = rng.uniform(0, 2 * np.pi) + rng.uniform(0.1, 1) * wiggle(30, 8, rng)
        steps = rng.uniform(2, 10) * np.stack([np.cos(headings), np.sin(headings)], 1)
        path = np.int32(rng.uniform(0, _SIDE, 2) + np.cumsum(steps, 0))
        cv2.polylines(drawn, [path], False, 255, int(rng.integers(1, 4)), cv2.LINE_AA)
    return drawn / np.float32(255)
