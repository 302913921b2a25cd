"""A seabed: a height field and a reflectivity map, with the objects that lie on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonarkit.errors import OptionError
from sonarkit.simulation.noise import Shape, fractal_noise
from sonarkit.simulation.objects import OBJECT_KINDS, Target, random_target
from sonarkit.simulation.textures import TEXTURES, Texture

# Ranges of the number a hectare, and of the diameter in metres.
_SCATTERED = {"boulders": ((80, 400), (0.5, 2.2)), "stones": ((40, 90), (0.3, 0.6))}

SEABED_KINDS = (*TEXTURES, *_SCATTERED)


@dataclass(frozen=True, eq=False)
class Seabed:
    """Pixel (row, column) lies at x = column * pixel_m, y = row * pixel_m.

    Past its edges the seabed continues as its mirror image.

    Attributes:
        height_m: float32, positive up.
        reflectivity: float32 intensity, 1 for plain sand.
        on_object: bool, true under every target.
        targets: The objects, then the boulders and stones.
    """

    height_m: np.ndarray
    reflectivity: np.ndarray
    on_object: np.ndarray
    pixel_m: float
    targets: tuple[Target, ...] = ()


def make_seabed(
    kinds: str | Sequence[str] = "flat",
    shape: Shape = (512, 512),
    *,
    pixel_m: float = 0.1,
    objects: int | Sequence[Target] = 0,
    size: float = 1.0,
    contrast: float = 1.0,
    seed: int | Sequence[int] = 0,
) -> Seabed:
    """Make a seabed whose details are drawn from `seed`.

    Args:
        kinds: From `SEABED_KINDS`. Textures share the area in patches; boulders and stones lie
            over all of it. "flat" is perfectly uniform.
        objects: How many random objects to set well apart, or the objects themselves.
        size: Enlarges the textures, boulders and stones.
        contrast: Scales the textures' relief and their changes of reflectivity.
    """
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    if unknown := set(kinds) - set(SEABED_KINDS):
        raise OptionError(f"no seabed is called {min(unknown)!r}; choose from {SEABED_KINDS}")
    rng = np.random.default_rng(seed)
    textures = [kind for kind in kinds if kind in TEXTURES] or ["flat"]
    relief, level = _mix(textures, shape, pixel_m / size, rng)
    extent_m = np.array(shape[::-1]) * pixel_m
    targets = _spread_objects(objects, extent_m, rng) if isinstance(objects, int) else [*objects]
    for kind in kinds:
        if kind in _SCATTERED:
            targets += _scatter(kind, extent_m, size, rng)
    seabed = Seabed(
        (size * contrast * relief).astype(np.float32),
        np.exp(contrast * level).astype(np.float32),
        np.zeros(shape, bool),
        pixel_m,
        tuple(targets),
    )
    bed = seabed.height_m.copy()
    for target in targets:
        _lay(target, seabed, bed)
    return seabed


def _mix(kinds: list[str], shape: Shape, pixel_m: float, rng: np.random.Generator) -> Texture:
    relief, level = TEXTURES[kinds[0]](shape, pixel_m, rng)
    for laid, kind in enumerate(kinds[1:], start=1):
        field = fractal_noise(shape, rng.uniform(15, 35) / pixel_m, rng, roughness=0.4)
        threshold = np.quantile(field[::4, ::4], laid / (laid + 1))
        share = 0.5 + 0.5 * np.tanh((field - threshold) / rng.uniform(0.04, 0.25))
        next_relief, next_level = TEXTURES[kind](shape, pixel_m, rng)
        relief += share * (next_relief - relief)
        level += share * (next_level + rng.uniform(-0.4, 0.4) - level)
    return relief, level


def _spread_objects(count: int, extent_m: np.ndarray, rng: np.random.Generator) -> list[Target]:
    targets: list[Target] = []
    for tries in range(1, 2000 * count):
        if tries % (200 * count + 1) == 0:
            # A large object that came first can leave no room for the rest.
            targets.clear()
        kind = str(rng.choice(OBJECT_KINDS, p=(0.35, 0.3, 0.08, 0.22, 0.05)))
        x_m, y_m = rng.uniform(0.1, 0.9, 2) * extent_m
        new = random_target(kind, float(x_m), float(y_m), rng)
        if all(
            math.hypot(new.x_m - old.x_m, new.y_m - old.y_m) > new.radius_m + old.radius_m + 4
            for old in targets
        ):
            targets.append(new)
        if len(targets) == count:
            break
    if len(targets) < count:
        raise OptionError(f"{count} objects do not fit on this seabed; ask for fewer")
    return targets


def _scatter(
    kind: str, extent_m: np.ndarray, size: float, rng: np.random.Generator
) -> list[Target]:
    per_hectare, (smallest, largest) = _SCATTERED[kind]
    count = max(1, round(rng.uniform(*per_hectare) * extent_m.prod() / size**2 / 1e4))
    boulders = []
    for x_m, y_m in (rng.random((count, 2)) * extent_m).tolist():
        length = size * smallest * (largest / smallest) ** (rng.random() ** 1.5)
        width, height = length * rng.uniform(0.65, 1), length * rng.uniform(0.3, 0.6)
        heading, reflectivity = rng.uniform(0, 180), rng.uniform(1.5, 3.5)
        boulders.append(Target("boulder", x_m, y_m, length, width, height, heading, reflectivity))
    return boulders


def _lay(target: Target, seabed: Seabed, bed: np.ndarray) -> None:
    rows, columns = (
        np.arange(
            max(math.floor((centre - target.radius_m) / seabed.pixel_m), 0),
            min(math.ceil((centre + target.radius_m) / seabed.pixel_m) + 1, length),
        )
        for centre, length in zip((target.y_m, target.x_m), bed.shape, strict=True)
    )
    window = np.ix_(rows, columns)
    heights = target.heights(window[1] * seabed.pixel_m, window[0] * seabed.pixel_m)
    covered = heights > 0
    if covered.any():
        top = np.maximum(bed[window][covered].mean() + heights, seabed.height_m[window])
        seabed.height_m[window] = np.where(covered, top, seabed.height_m[window])
        seabed.reflectivity[window] = np.where(
            covered, target.reflectivity, seabed.reflectivity[window]
        )
        seabed.on_object[window] |= covered
