"""Labelled scenes for the segmenter.

Half are rendered. The other half have their shapes painted on, with any outline, size and
contrast, so that the network learns what a shadow is and not what our renderer draws.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW
from sonarkit.simulation import (
    OBJECT_KINDS,
    Seabed,
    Sonar,
    Target,
    make_seabed,
    random_sonar,
    render,
)
from sonarkit.simulation.noise import fractal_noise, smooth_noise
from sonarkit.simulation.objects import random_target
from sonarkit.simulation.sonar import record

SIDE_PX = 320
_SHAPE = (SIDE_PX, SIDE_PX)
_SEABEDS = {
    "flat": 2,
    "ripples": 8,
    "regular-ripples": 2,
    "seagrass": 4,
    "patches": 4,
    "mottled": 1,
    "trawl": 1.5,
    "rock": 0.7,
}


def training_scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An image as a user might bring it, and its labels, with NO_DATA where either is right."""
    image, labels = _rendered(rng) if rng.random() < 0.5 else _painted(rng)
    if rng.random() < 0.2:
        image, labels = _resampled(image, labels, rng)
    _excuse_faint_loners(image, labels)
    image = _displayed(image * _uneven_gain(rng), rng)
    if rng.random() < 0.2:
        missing = _straight_edge(rng) > rng.uniform(60, 150)
        image[missing], labels[missing] = np.nan, NO_DATA
    return image, labels


def _spread(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _sonar(rng: np.random.Generator) -> Sonar:
    sonar = random_sonar(rng)
    if rng.random() < 0.4:
        sonar = replace(sonar, correlation=(0, 0), stripes_db=0, surface_return=0)
    if rng.random() < 0.15:
        sonar = replace(sonar, looks=_spread(rng, 5, 40), correlation=(0, 0))
    return sonar


def _rendered(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    odds = np.array([*_SEABEDS.values()])
    kinds = [*map(str, rng.choice([*_SEABEDS], rng.integers(1, 3), p=odds / odds.sum()))]
    scattered = [kind for kind in ("boulders", "stones") if rng.random() < 0.25]
    # In a log, pings are often several samples apart.
    aspect = _spread(rng, 1, 3.5) if rng.random() < 0.45 else 1
    pixel_m = _spread(rng, 0.04, 0.15) * aspect**0.6
    shape, seed = (SIDE_PX, round(SIDE_PX / aspect)), int(rng.integers(2**31))
    seabed = make_seabed(
        kinds + scattered,
        shape,
        pixel_m=pixel_m,
        objects=_targets(pixel_m * np.array(shape[::-1]), pixel_m, rng),
        size=rng.uniform(0.7, 1.2),
        contrast=rng.uniform(0.7, 1.3),
        seed=seed,
    )
    height_m, reflectivity, on_object = (
        cv2.resize(layer.astype(np.float32), _SHAPE)
        for layer in (seabed.height_m, seabed.reflectivity, seabed.on_object)
    )
    seabed = Seabed(height_m, reflectivity, on_object > 0, pixel_m / aspect)
    sonar = _sonar(rng)
    sonar = replace(sonar, altitude_m=sonar.altitude_m * rng.uniform(0.6, 1))
    if rng.random() < 0.2:
        sonar = replace(sonar, near_range_m=rng.uniform(-3, 3))
    look_deg = 90 if rng.random() < 0.85 else rng.uniform(0, 360)
    scene = render(seabed, sonar, look_deg=look_deg, seed=seed)
    labels = scene.labels
    if "rock" in kinds:
        # Rock has true shadows and highlights of every size, and the renderer labels none.
        relative = scene.clean / np.median(scene.clean)
        labels[(labels == BACKGROUND) & (scene.hidden | (relative > 1.8))] = NO_DATA
    return scene.image, labels


def _targets(extent_m: np.ndarray, pixel_m: float, rng: np.random.Generator) -> list[Target]:
    """Objects of the usual sizes, and many that span only a few pixels."""
    count = rng.integers(2 + int(math.sqrt(extent_m.prod()) / 1.7))
    targets = []
    for kind in rng.choice(OBJECT_KINDS, count, p=(0.28, 0.27, 0.14, 0.26, 0.05)):
        x_m, y_m = rng.random(2) * extent_m
        targets.append(random_target(str(kind), x_m, y_m, rng))
    for kind in rng.choice(["boulder", "box"], max(int(rng.integers(-6, 18)), 0)):
        length_m = _spread(rng, max(0.45, 3 * pixel_m), 2)
        width_m, height_m = length_m * rng.uniform(0.6, 1), length_m * rng.uniform(0.3, 0.7)
        sizes = length_m, width_m, max(height_m, 0.28)
        x_m, y_m = rng.random(2) * extent_m
        targets.append(Target(str(kind), x_m, y_m, *sizes, 180 * rng.random(), _spread(rng, 2, 8)))
    # Real objects are often no brighter than the bed, but for the side that faces the sonar.
    return [
        replace(target, reflectivity=rng.uniform(0.6, 1.6)) if rng.random() < 0.2 else target
        for target in targets
    ]


def _painted(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    bed = _painted_seabed(rng)
    amplitude, labels = bed.copy(), np.full(_SHAPE, BACKGROUND, np.uint8)

    def paint(mask: np.ndarray, label: int, level: float) -> None:
        # The seabed's texture shows through in some pictures and not in others.
        texture = bed[mask] if rng.random() < 0.35 else 1.0
        if label == HIGHLIGHT and rng.random() < 0.35:
            grain = smooth_noise(_SHAPE, rng.uniform(2, 6), rng)
            texture = texture * np.exp(rng.uniform(0.1, 0.4) * grain[mask])
        amplitude[mask], labels[mask] = level * texture, label

    darkness = rng.uniform(0.05, 0.55)
    if hilly := rng.random() < 0.35:
        # Hills are told from their shadows only where the receiver's noise lies well below both.
        darkness = _spread(rng, 0.03, 0.2)
        _paint_hills(amplitude, labels, darkness, rng)
    size_px = _spread(rng, 2.5, 25) if rng.random() < 0.75 else _spread(rng, 25, 80)
    look = 0.0 if rng.random() < 0.8 else rng.uniform(0, 2 * np.pi)
    most = 2 + min(int(250 / size_px), 25) // (1 + hilly)
    for _ in range(rng.integers(int(size_px > 25), most + 1)):
        highlight, shadow = _object_masks(size_px * _spread(rng, 0.6, 1.6), look, rng)
        if np.isin(labels[highlight | shadow], (SHADOW, HIGHLIGHT)).any():
            continue
        lone = rng.random()
        if lone > 0.1:
            paint(shadow, SHADOW, min(darkness, 0.3) if lone > 0.8 else darkness)
        if lone <= 0.8:
            paint(highlight, HIGHLIGHT, _spread(rng, 1.45 if lone > 0.1 else 2.2, 4.5))
        elif lone < 0.92:
            # A dull body: highlight and background are both right.
            paint(highlight, NO_DATA, rng.uniform(1, 1.4))
    sonar = replace(_sonar(rng), noise_db=rng.uniform(-35, -25 if hilly else -16))
    if rng.random() < 0.75:
        sonar = replace(sonar, blur_px=(0, 0))
    range_m = sonar.near_range_m + 0.1 * np.arange(SIDE_PX)
    return record(amplitude**2, range_m, sonar, rng)[1], labels


def _paint_hills(
    amplitude: np.ndarray, labels: np.ndarray, darkness: float, rng: np.random.Generator
) -> None:
    """Slopes that turn from the sonar are dim, but lit. Only the deepest dark is shadow."""
    slopes = fractal_noise(_SHAPE, _spread(rng, 30, 200), rng, roughness=rng.uniform(0.4, 0.75))
    shading = np.exp(np.tanh(slopes * rng.uniform(0.5, 1)) * rng.uniform(0.6, 1.3))
    if rng.random() < 0.5:
        # Ledges: bright lines, with ground of another shade between them.
        steps = rng.uniform(0.7, 2.5) * fractal_noise(_SHAPE, 150, rng, roughness=0.3)
        terraces = np.floor(steps)
        shading *= np.exp(rng.uniform(0, 0.3) * np.sin(2.4 * terraces))
        edges = cv2.morphologyEx(terraces, cv2.MORPH_GRADIENT, None)
        shading += rng.uniform(1, 3) * cv2.GaussianBlur(edges, (0, 0), rng.uniform(0.5, 1.5))
    amplitude *= np.maximum(shading, 1.5 * darkness + 0.15)
    labels[shading > 2.2] = NO_DATA
    if rng.random() < 0.75:
        terrain = fractal_noise(_SHAPE, rng.uniform(60, 400), rng, roughness=rng.uniform(0.2, 0.5))
        terrain -= np.quantile(terrain[::4, ::4], rng.uniform(0.55, 0.92))
        lit = 0.5 - 0.5 * np.tanh(terrain / _spread(rng, 0.01, 0.5))
        amplitude += (1 - lit) * (darkness - amplitude)
        labels[lit < 0.35] = NO_DATA
        labels[lit < 0.2] = SHADOW


def _painted_seabed(rng: np.random.Generator) -> np.ndarray:
    """An amplitude of mean 1 with the things that are not objects: waves, tufts, shells, stains."""
    bed = np.ones(_SHAPE, np.float32)
    if rng.random() < 0.4:
        bends = rng.uniform(0, 4) * smooth_noise(_SHAPE, rng.uniform(40, 150), rng)
        waves = np.sin(2 * np.pi * _straight_edge(rng) / _spread(rng, 5, 40) + bends)
        waves = np.tanh((sharpness := _spread(rng, 0.3, 3)) * waves) / math.tanh(sharpness)
        field = 0.5 + 0.5 * np.tanh(3 * smooth_noise(_SHAPE, 200, rng) + rng.uniform(0, 8))
        bed *= 1 + rng.uniform(0.15, 0.85) * field * waves
    if rng.random() < 0.5:
        bed *= np.exp(rng.uniform(0.05, 0.4) * smooth_noise(_SHAPE, _spread(rng, 2, 12), rng))
    if rng.random() < 0.3:
        stains = fractal_noise(_SHAPE, rng.uniform(25, 200), rng)
        bed *= np.exp(rng.uniform(0.08, 0.42) * np.tanh(stains * _spread(rng, 0.7, 15)))
    if rng.random() < 0.15:
        shells = (rng.random(_SHAPE) < _spread(rng, 0.001, 0.02)) * rng.exponential(4, _SHAPE)
        bed *= 1 + cv2.GaussianBlur(shells, (0, 0), rng.uniform(0.5, 1))
    return bed / bed.mean()


def _object_masks(
    size_px: float, look: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A highlight and its shadow. Points are complex, and the sound travels along the real axis."""
    body = _outline(rng, size_px * rng.uniform(0.15, 1.1), size_px)
    if size_px > 25 and rng.random() < 0.4:
        body = body.real + 2j * body.imag
    if rng.random() < 0.6:
        body = body * np.exp(1j * rng.uniform(0, np.pi))
    length = size_px * _spread(rng, 0.4, 4)
    if rng.random() < 0.6:
        tip = body.real + 1j * body.imag * min(rng.uniform(0.5, 1.5), 1) + length
        cast = np.concatenate([body + np.ptp(body.real) * rng.uniform(0, 0.3), tip])
    else:
        cast = _outline(rng, length / 2, np.ptp(body.imag) / 2)
        cast += body.real.max() - cast.real.min() + rng.uniform(-0.25, 0.15) * size_px
    place = complex(*rng.uniform(0, SIDE_PX, 2))
    masks = np.zeros((2, *_SHAPE), np.uint8)
    for mask, outline in zip(masks, (body, cast), strict=True):
        points = place + (outline - length / 2) * np.exp(1j * look)
        corners = np.column_stack([points.real, points.imag]).round().astype(np.int32)
        cv2.fillPoly(mask, [corners if outline is body else cv2.convexHull(corners)], 1)
    highlight, shadow = masks[0] > 0, masks[1] > masks[0]
    if size_px > 12 and rng.random() < 0.2:
        # A hull or a tyre: only the rim is bright, and the near rim shades the inside.
        inside = cv2.erode(masks[0], None, iterations=int(rng.integers(2, 6)))
        shaded = cv2.dilate(masks[0] - inside, np.ones((1, int(rng.uniform(1, size_px)))))
        highlight &= inside == 0
        shadow = shadow | ((inside & np.roll(shaded, int(size_px / 4), axis=1)) > 0)
    return highlight, shadow


def _outline(rng: np.random.Generator, half_x: float, half_y: float) -> np.ndarray:
    """A rectangle, an ellipse, or a lump that may have limbs."""
    kind = rng.random()
    points = np.exp(2j * np.pi * np.arange(40) / 40)
    if kind < 0.3:
        points = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    elif kind < 0.6:
        for lobes in rng.integers(2, 7, 2):
            points *= 1 + rng.uniform(0, 0.35) * np.cos(lobes * np.angle(points) + 7 * rng.random())
    return max(half_x, 1) * points.real + 1j * max(half_y, 1) * points.imag


def _straight_edge(rng: np.random.Generator) -> np.ndarray:
    """The signed distance from a line through the middle, often along an axis."""
    angle = rng.integers(4) * np.pi / 2 if rng.random() < 0.4 else rng.uniform(0, 2 * np.pi)
    offsets = np.arange(SIDE_PX, dtype=np.float32) - SIDE_PX / 2
    return offsets * math.cos(angle) + offsets[:, None] * math.sin(angle)


def _resampled(
    image: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Stretched unevenly, as when pings and samples are not equally far apart."""
    stretch = [_spread(rng, 1, 2.5) if rng.random() < 0.7 else 1 for _ in range(2)]

    def resize(layer: np.ndarray) -> np.ndarray:
        larger = cv2.resize(layer.astype(np.float32), None, fx=stretch[0], fy=stretch[1])
        return larger[:SIDE_PX, -SIDE_PX:]

    stretched = np.full(_SHAPE, BACKGROUND, np.uint8)
    for label in (NO_DATA, SHADOW, HIGHLIGHT):
        stretched[resize(labels == label) >= 0.5] = label
    return resize(image), stretched


def _uneven_gain(rng: np.random.Generator) -> np.ndarray:
    gain = np.exp(_straight_edge(rng) / SIDE_PX * rng.uniform(0, 1.3) ** 2)
    if rng.random() < 0.2:
        gain *= np.exp(rng.uniform(0.05, 0.3) * smooth_noise(_SHAPE, 150, rng))
    if rng.random() < 0.15:
        for first in rng.integers(SIDE_PX, size=rng.integers(1, 5)):
            gain[first : first + rng.integers(1, 5)] *= rng.uniform(0, 0.6)
    return gain


def _displayed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As amplitude, as intensity, or through a display's curve; sometimes clipped to 8 bits."""
    image = image / image.mean()
    curve = rng.random()
    if curve < 0.18:
        image = image**2
    elif curve < 0.3:
        image = image ** rng.uniform(0.5, 1.4)
    elif curve < 0.38:
        image = np.maximum(1 + 20 * np.log10(image + 1e-4) / _spread(rng, 20, 55), 0)
    if rng.random() < 0.25:
        image = np.minimum(image * rng.uniform(35, 110), 255).round()
    return image.astype(np.float32)


def _excuse_faint_loners(image: np.ndarray, labels: np.ndarray) -> None:
    """Without its partner, a faint shadow or highlight cannot be told from other sediment."""
    seabed = image[labels == BACKGROUND].mean()
    for label, partner, faint in ((SHADOW, HIGHLIGHT, (0.42, 9)), (HIGHLIGHT, SHADOW, (0, 2))):
        marked = labels == label
        regions = cv2.connectedComponents(marked.view(np.uint8))[1][marked]
        beside = cv2.dilate((labels == partner).view(np.uint8), np.ones((15, 15), np.uint8))
        area = np.bincount(regions)[regions]
        level = np.bincount(regions, image[marked])[regions] / area / seabed
        alone = np.bincount(regions, beside[marked])[regions] < 0.5 * np.sqrt(area)
        labels[marked] = np.where(alone & (faint[0] < level) & (level < faint[1]), NO_DATA, label)
