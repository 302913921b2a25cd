"""Where a simulated survey goes, and where its navigation says that it went.

Positions are local metres: x east and y north of the survey's origin.
"""

import math
from dataclasses import astuple, dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sonarkit.errors import OptionError
from sonarkit.simulation.noise import wiggle

PATTERNS = (
    "reciprocal",
    "parallel",
    "uneven",
    "curved",
    "crossing",
    "loop",
    "lawnmower",
    "diagonal",
)

_NODE_M = 0.25
_CORNER_M = 2.0
_DRIFT_M = 120.0


@dataclass(frozen=True)
class NavigationErrors:
    """Faults of the navigation. The logs do not record any of them.

    Attributes:
        layback_m: The logged position is this far ahead of the sonar, along its heading.
        latency_s: The logged position is this old.
        heading_bias_deg: The logged heading is this far clockwise of the true one.
        drift_m: RMS of each line's own error: an offset plus a slow wander.
    """

    layback_m: float = 0.0
    latency_s: float = 0.0
    heading_bias_deg: float = 0.0
    drift_m: float = 0.0

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, astuple(self))) or self.drift_m < 0:
            raise OptionError(f"errors must be finite, and drift 0 or more, not {self}")


@dataclass(frozen=True, eq=False)
class Course:
    """Positions [ping, 2], and headings clockwise from the y axis."""

    xy: np.ndarray
    heading_deg: np.ndarray

    def towards(self, bearing_deg: float) -> np.ndarray:
        """Unit vectors at this angle clockwise from the heading."""
        angle = np.radians(self.heading_deg + bearing_deg)
        return np.stack([np.sin(angle), np.cos(angle)], axis=1)


def lay_lines(
    pattern: str = "reciprocal",
    *,
    lines: int = 3,
    length_m: float = 120.0,
    spacing_m: float = 35.0,
    seed: int = 0,
) -> list[np.ndarray]:
    """One path for each log, as (N, 2) points. The first line runs north.

    Args:
        pattern: "reciprocal" lines take turns north and south, and so do "uneven" and "curved"
            ones; "parallel" ones all run north; "crossing" adds a line to the east over them all.
            The rest give one log: "lawnmower" has the turns in it, "loop" crosses itself, and
            "diagonal" is a straight line to the north-east.
    """
    if pattern not in PATTERNS:
        raise OptionError(f"no pattern is called {pattern!r}; choose from {', '.join(PATTERNS)}")
    if not (1 <= lines <= 10_000 and 0 < length_m <= 1e6 and 0 < spacing_m <= 1e4):
        raise OptionError("ask for 1 to 10,000 lines, up to 1,000 km long and up to 10 km apart")
    rng = np.random.default_rng(seed)
    half_m = length_m / 2
    if pattern == "diagonal":
        return [np.array([[-half_m, -half_m], [half_m, half_m]]) / math.sqrt(2)]
    if pattern == "loop":
        return [_loop(half_m, spacing_m)]
    gaps_m = spacing_m * (rng.uniform(0.55, 1.3, lines) if pattern == "uneven" else np.ones(lines))
    east_m = gaps_m.cumsum() - gaps_m.cumsum().mean()
    north_m = np.linspace(-half_m, half_m, math.ceil(length_m / 2) + 1)
    paths = []
    for line, x_m in enumerate(east_m):
        bend_m = np.zeros_like(north_m)
        if pattern == "curved":
            bend_m = rng.uniform(4, 7) * np.sin(north_m / 28 + rng.uniform(-0.6, 0.6))
        path = np.stack([x_m + bend_m, north_m], axis=1)
        paths.append(path[::-1] if line % 2 and pattern != "parallel" else path)
    if pattern == "crossing":
        paths.append(np.array([[east_m[0] - spacing_m, -5.0], [east_m[-1] + spacing_m, 5.0]]))
    return [_with_turns(paths)] if pattern == "lawnmower" else paths


def path_length(path: np.ndarray) -> float:
    return float(np.hypot(*np.diff(path, axis=0).T).sum())


def follow(path: np.ndarray, run_m: np.ndarray) -> Course:
    """Where a vehicle is after each distance. It rounds corners, and runs on past the ends."""
    along_m = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    nodes_m, step_m = np.linspace(
        0, along_m[-1], math.ceil(along_m[-1] / _NODE_M) + 1, retstep=True
    )
    nodes = np.stack([np.interp(nodes_m, along_m, axis) for axis in path.T])
    margin = round(4 * _CORNER_M / _NODE_M)
    nodes = np.pad(nodes, ((0, 0), (margin, margin)), "reflect", reflect_type="odd")
    nodes = gaussian_filter1d(nodes, _CORNER_M / _NODE_M)[:, margin:-margin]
    xy, tangent = (
        np.stack([np.interp(run_m, nodes_m, axis) for axis in curve], axis=1)
        for curve in (nodes, np.gradient(nodes, step_m, axis=1))
    )
    xy += tangent * (run_m - run_m.clip(0, along_m[-1]))[:, None]
    return Course(xy, np.degrees(np.arctan2(*tangent.T)))


def drift(pings: int, step_m: float, rms_m: float, rng: np.random.Generator) -> np.ndarray:
    wander = np.stack([wiggle(pings, _DRIFT_M / step_m, rng) for _ in "xy"], axis=1)
    error = rng.standard_normal(2) + 0.5 * wander
    return error * rms_m / np.sqrt((error**2).sum(axis=1).mean())


def _loop(half_m: float, radius_m: float) -> np.ndarray:
    """North through the origin, three quarters of a circle to starboard, and west through it."""
    angle = np.linspace(0, 1.5 * np.pi, 135)
    corner_m = max(half_m / 2, radius_m)
    circle = corner_m * np.stack([1 - np.cos(angle), 1 + np.sin(angle)], axis=1)
    return np.concatenate([[[0, -half_m]], circle, [[-half_m, 0]]])


def _with_turns(paths: list[np.ndarray]) -> np.ndarray:
    angle = np.linspace(0, np.pi, 60)[1:-1]
    pieces = [paths[0]]
    for path in paths[1:]:
        end = pieces[-1][-1]
        radius_m = (path[0, 0] - end[0]) / 2
        turn = np.stack([1 - np.cos(angle), np.sign(end[1]) * np.sin(angle)], axis=1)
        pieces += [end + radius_m * turn, path]
    return np.concatenate(pieces)
