"""The shapes of things that lie on the seabed."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sonarkit.errors import OptionError

OBJECT_KINDS = ("cylinder", "box", "pipe", "trap", "wreck")


@dataclass(frozen=True)
class Target:
    """An object or a boulder. `x_m` runs along the seabed's columns and `y_m` down its rows.

    `heading_deg` is that of the long axis, clockwise from up. `height_m` is the top's, above the
    bed. `reflectivity` is an intensity, relative to plain sand.
    """

    kind: str
    x_m: float
    y_m: float
    length_m: float
    width_m: float
    height_m: float
    heading_deg: float = 0.0
    reflectivity: float = 4.0

    def __post_init__(self) -> None:
        if self.kind not in _PROFILES:
            raise OptionError(f"no object is called {self.kind!r}; choose from {list(_PROFILES)}")

    @property
    def radius_m(self) -> float:
        return math.hypot(self.length_m, self.width_m) / 2

    def heights(self, x_m: np.ndarray, y_m: np.ndarray) -> np.ndarray:
        """Height above the bed at these points, 0 off the object."""
        sin, cos = (
            math.sin(math.radians(self.heading_deg)),
            math.cos(math.radians(self.heading_deg)),
        )
        east, south = x_m - self.x_m, y_m - self.y_m
        along = (east * sin - south * cos) / (self.length_m / 2)
        across = (east * cos + south * sin) / (self.width_m / 2)
        inside = (np.abs(along) <= 1) & (np.abs(across) <= 1)
        return np.where(inside, self.height_m * _PROFILES[self.kind](along, across, self), 0.0)


def random_target(kind: str, x_m: float, y_m: float, rng: np.random.Generator) -> Target:
    """An object of a size usual for its kind, at any heading."""
    length, width, height = (rng.uniform(*span) for span in _SIZES_M[kind])
    if kind in ("cylinder", "pipe"):
        height = width
    return Target(kind, x_m, y_m, length, width, height, rng.uniform(0, 180), rng.uniform(2.5, 6))


def _round(along: np.ndarray, across: np.ndarray, target: Target) -> np.ndarray:
    return 0.5 + 0.5 * np.sqrt(np.maximum(1 - across**2, 0))


def _box(along: np.ndarray, across: np.ndarray, target: Target) -> np.ndarray:
    return np.ones_like(along)


def _trap(along: np.ndarray, across: np.ndarray, target: Target) -> np.ndarray:
    rim = (np.abs(along) > 0.7) | (np.abs(across) > 0.6) | (np.abs(along) < 0.12)
    return np.where(rim, 1.0, 0.6)


def _wreck(along: np.ndarray, across: np.ndarray, target: Target) -> np.ndarray:
    beam = np.sqrt(np.maximum(1 - np.abs(along) ** 3, 1e-6))
    outward = np.abs(across) / beam
    ribs = np.cos(along * target.length_m / 2 * 2 * np.pi / 0.9) > 0.4
    side = np.where(outward > 0.8, np.where(ribs, 1.0, 0.7), 0.0)
    floor = np.where(ribs, 0.3 + 0.5 * outward**2, np.where(outward < 0.12, 0.35, 0.1))
    return np.where(outward <= 1, np.maximum(side, floor), 0.0) * (1 - 0.25 * np.abs(along))


def _boulder(along: np.ndarray, across: np.ndarray, target: Target) -> np.ndarray:
    # The heading doubles as the phase of the lumps, so that no two outlines are the same.
    angle = np.arctan2(across, along)
    phase = 7.0 * target.heading_deg
    outline = 0.88 + 0.07 * np.cos(3 * angle + phase) + 0.05 * np.cos(5 * angle + 3 * phase)
    return np.sqrt(np.maximum(1 - (along**2 + across**2) / outline**2, 0))


_PROFILES: dict[str, Callable[[np.ndarray, np.ndarray, Target], np.ndarray]] = {
    "cylinder": _round,
    "box": _box,
    "pipe": _round,
    "trap": _trap,
    "wreck": _wreck,
    "boulder": _boulder,
}

# Ranges of length, width and height.
_SIZES_M = {
    "cylinder": ((1.5, 3.0), (0.4, 0.8), (0.4, 0.8)),
    "box": ((1.0, 2.5), (0.7, 1.5), (0.3, 1.2)),
    "pipe": ((5.0, 12.0), (0.3, 0.6), (0.3, 0.6)),
    "trap": ((0.9, 1.4), (0.6, 0.9), (0.3, 0.6)),
    "wreck": ((8.0, 16.0), (2.5, 4.5), (1.0, 2.0)),
}
