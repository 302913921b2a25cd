"""The seabed under a simulated survey, in the survey's local metres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from sonarkit.errors import OptionError
from sonarkit.simulation.objects import OBJECT_KINDS, Target, random_target
from sonarkit.simulation.seabed import Seabed, make_seabed
from sonarkit.simulation.survey_lines import Course

_PIXEL_M = 0.1
# A larger survey sees mirror images of this much seabed, which bounds time and memory.
_MAX_PIXELS = 8_000_000
_CLEARANCE_M = 6.0


@dataclass(frozen=True, eq=False)
class Ground:
    """A seabed whose first pixel lies at `corner`, to the north-west of everything surveyed."""

    seabed: Seabed
    corner: np.ndarray
    placed: int

    def to_seabed(self, xy: np.ndarray) -> np.ndarray:
        return (xy - self.corner) * (1, -1)

    def height_under(self, xy: np.ndarray) -> np.ndarray:
        pixels = self.to_seabed(xy).T[::-1] / _PIXEL_M
        return map_coordinates(self.seabed.height_m, pixels, order=1, mode="mirror")

    def targets_near(self, xy: np.ndarray, reach_m: float) -> list[tuple[int, float, float]]:
        """Index, x and y of each target within reach of the points, mirror images included."""
        if not self.seabed.targets:
            return []
        size_m = _size_m(self.seabed.height_m.shape)
        spots = np.array([(target.x_m, target.y_m) for target in self.seabed.targets])
        points = self.to_seabed(xy)
        shifts = [(i * reach_m, j * reach_m) for i in (-1, 0, 1) for j in (-1, 0, 1)]
        copies = [np.unique((points + shift) // size_m, axis=0) for shift in shifts]
        tree = KDTree(points)
        found: list[tuple[int, float, float]] = []
        for copy in np.unique(np.concatenate(copies), axis=0):
            images = copy * size_m + np.where(copy % 2, size_m - spots, spots)
            near = np.isfinite(tree.query(images, distance_upper_bound=reach_m)[0])
            local = images[near] * (1, -1) + self.corner
            found += zip(np.flatnonzero(near).tolist(), *local.T.tolist(), strict=True)
        return sorted(found)


def make_ground(
    courses: list[Course],
    kinds: str | Sequence[str],
    objects: int | Sequence[Target],
    *,
    range_m: float,
    altitude_m: float,
    slope_deg: float,
    seed: int,
) -> Ground:
    """Lay a seabed under the courses, with the objects where the sonar will see them."""
    rng = np.random.default_rng([seed, 1])
    xy = np.concatenate([course.xy for course in courses])
    corner = np.array([xy[:, 0].min() - range_m, xy[:, 1].max() + range_m])
    wanted = (np.ptp(xy, axis=0) + 2 * range_m) / _PIXEL_M + 2
    columns = min(wanted[0], max(math.sqrt(_MAX_PIXELS), _MAX_PIXELS / wanted[1]))
    shape = (int(min(wanted[1], _MAX_PIXELS / columns)), int(columns))
    if isinstance(objects, int):
        objects = _place(objects, courses, math.sqrt(range_m**2 - altitude_m**2), rng)
    size_m = _size_m(shape)
    targets = []
    for target in objects:
        spot = (np.array([target.x_m, target.y_m]) - corner) * (1, -1)
        x_m, y_m = size_m - np.abs(spot % (2 * size_m) - size_m)
        targets.append(replace(target, x_m=x_m, y_m=y_m))
    seabed = make_seabed(kinds, shape, pixel_m=_PIXEL_M, objects=targets, seed=seed)
    _tilt(seabed.height_m, slope_deg, 0.4 * altitude_m, rng)
    return Ground(seabed, corner, len(targets))


def _size_m(shape: tuple[int, ...]) -> np.ndarray:
    return (np.array(shape[::-1]) - 1) * _PIXEL_M


def _place(
    count: int, courses: list[Course], reach_m: float, rng: np.random.Generator
) -> list[Target]:
    xy = np.concatenate([course.xy for course in courses])
    starboard = np.concatenate([course.towards(90) for course in courses])
    # Leave out the ends of the lines, where part of an object would go unseen.
    inner = np.concatenate([np.abs(np.linspace(-1, 1, len(c.xy))) < 0.9 for c in courses])
    pings = np.flatnonzero(inner | ~inner.any())
    targets: list[Target] = []
    taken = np.empty((0, 3))
    for _ in range(100 * count):
        ping = pings[rng.integers(len(pings))]
        spot = xy[ping] + starboard[ping] * reach_m * rng.uniform(0.25, 0.75) * rng.choice((-1, 1))
        new = random_target(str(rng.choice(OBJECT_KINDS)), float(spot[0]), float(spot[1]), rng)
        if np.all(np.hypot(*(taken[:, :2] - spot).T) > taken[:, 2] + new.radius_m + _CLEARANCE_M):
            targets.append(new)
            taken = np.vstack([taken, [*spot, new.radius_m]])
        if len(targets) == count:
            break
    if len(targets) != count:
        raise OptionError(f"{count} objects do not fit in this survey; ask for fewer")
    return targets


def _tilt(height_m: np.ndarray, slope_deg: float, limit_m: float, rng: np.random.Generator) -> None:
    """Add a slope through the middle that turns into a swell of `limit_m`, to clear the sonar."""
    direction = rng.uniform(0, 2 * np.pi)
    rate = math.tan(math.radians(slope_deg)) * _PIXEL_M / limit_m
    rows, columns = (np.arange(n, dtype=np.float32) - n / 2 for n in height_m.shape)
    height_m += limit_m * np.sin(
        rate * math.cos(direction) * rows[:, None] + rate * math.sin(direction) * columns
    )
