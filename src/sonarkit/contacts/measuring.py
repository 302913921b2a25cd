"""An object's footprint and height, from its pixels and where the sonar was."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sonarkit.contacts.pairing import Pairing, pair_up
from sonarkit.segmentation import Segmentation

_MIN_CERTAINTY = 0.8
# Ripples are this low, so anything lower must be all but certain.
_RIPPLE_M, _MIN_CERTAINTY_LOW = 0.2, 0.98
# Within this many altitudes of the track, the first echo and the beams' edges mimic objects.
_NADIR = 0.35
# An object this wide can hold others, which are then its parts.
_HOLD_PX = 30
_EDGE_SIGMA_PX = 0.8
# The bed under a shadow is neither level nor exactly one altitude below the sonar.
_BED_SIGMA_SHARE, _BED_SIGMA_M = 0.05, 0.015
# The first echo comes from this far up an object: its top if square, lower if round.
_FIRST_ECHO_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Side:
    """The geometry of an image whose rows are pings and whose columns run outwards.

    Attributes:
        pixel_m, near_m: The width of a column, and the range at which the first begins.
        along_m: The distance run at each edge between rows, one more than there are rows.
        altitude_m: For each row. NaN leaves heights unknown and footprints as they appear.
        slant: Whether ranges are along the slant, and not over a level bed.
    """

    pixel_m: float
    near_m: float
    along_m: np.ndarray
    altitude_m: np.ndarray
    slant: bool = False


@dataclass(frozen=True, eq=False)
class Measures:
    """`outline` is the footprint's hull and `middle` its centre: (row, ground range in metres)."""

    outline: np.ndarray
    middle: np.ndarray
    length_m: float
    width_m: float
    size_sigma_m: float
    shadow_m: float
    height_m: float
    height_sigma_m: float
    height_is_lower_bound: bool
    altitude_m: float


def measured_objects(
    found: Segmentation, side: Side, *, need_shadow: bool, need_echo: bool
) -> list[tuple[Pairing, Measures]]:
    """The objects on one side of a sonar that are certain enough to report."""
    objects: list[tuple[Pairing, Measures]] = []
    hulls: list[np.ndarray] = []
    aspect = float(np.median(np.diff(side.along_m))) / side.pixel_m
    pairings = pair_up(found, aspect, need_echo=need_echo)
    for pairing in sorted(pairings, key=lambda pairing: -pairing.area_px):
        if pairing.certainty < _MIN_CERTAINTY or (need_shadow and not pairing.has_shadow):
            continue
        measures = measure(pairing, side)
        if measures.height_m < _RIPPLE_M and pairing.certainty < _MIN_CERTAINTY_LOW:
            continue
        reach_m = side.near_m + pairing.shadow_end.max() * side.pixel_m
        at_nadir = reach_m < math.hypot(_NADIR, side.slant) * measures.altitude_m
        middle = measures.middle.tolist()
        # Layover throws a small object there too far to be placed, even if its shadow gets clear.
        at_nadir |= max(middle[1] / _NADIR, measures.length_m) < measures.altitude_m
        if at_nadir or any(cv2.pointPolygonTest(hull, middle, False) > 0 for hull in hulls):
            continue
        objects.append((pairing, measures))
        if measures.width_m > _HOLD_PX * side.pixel_m:
            hulls.append(measures.outline.astype(np.float32))
    return objects


def measure(pairing: Pairing, side: Side) -> Measures:
    """Measure one object.

    The ray that grazes its top meets the bed where the shadow ends, so by similar triangles
    height = altitude * shadow length / range to the shadow's end, both along the slant.
    """
    rows = pairing.rows
    altitude_m = float(side.altitude_m[rows[len(rows) // 2]])
    known = altitude_m > 0
    above_m = altitude_m if known else 0.0
    ranges = side.near_m + side.pixel_m * np.stack([pairing.near, pairing.far, pairing.shadow_end])
    near, far, end = ranges if side.slant else np.hypot(ranges, above_m)
    heights = above_m * (end - far) / np.maximum(end, 1e-9)
    shaded = pairing.shadow_end > pairing.far
    casts = known and shaded.any()
    shadow_m = _top((ranges[2] - ranges[1])[shaded])[0] if shaded.any() else 0.0
    height_m = sigma_m = math.nan
    if casts:
        height_m, scatter_m = _top(heights[shaded])
        edges_m = math.sqrt(2) * _EDGE_SIGMA_PX * side.pixel_m * height_m / shadow_m
        sigma_m = math.hypot(edges_m, scatter_m, _BED_SIGMA_SHARE * height_m, _BED_SIGMA_M)

    # A raised point is nearer the sonar than the bed under it, so it is drawn too close in.
    top_m = float(heights[shaded].mean()) if casts else 0.0
    far_m = np.sqrt(np.maximum(far**2 - (above_m - top_m) ** 2, 0))
    near_m = np.sqrt(np.maximum(near**2 - (above_m - _FIRST_ECHO_SHARE * top_m) ** 2, 0))
    # Each row is drawn by its middle, and the first and last by their outer edges too.
    edges = np.concatenate([rows + 0.5, [rows[0], rows[-1] + 1]])
    ends = np.append(np.arange(len(rows)), [0, -1])
    points = np.column_stack([np.tile(edges, 2), np.concatenate([near_m[ends], far_m[ends]])])
    span = np.arange(rows[0], rows[-1] + 2)
    along_m = side.along_m[span] - side.along_m[rows[0]]
    ground = np.column_stack([np.interp(points[:, 0], span, along_m), points[:, 1]])
    hull = cv2.convexHull(ground.astype(np.float32), returnPoints=False).ravel()
    (middle_along_m, middle_m), length_m, width_m = enclose(ground[hull])
    cell_m = max(side.pixel_m, along_m[-1] / (len(span) - 1))
    return Measures(
        outline=points[hull] - [0.5, 0],
        middle=np.array([np.interp(middle_along_m, along_m, span) - 0.5, middle_m]),
        length_m=length_m,
        width_m=width_m,
        size_sigma_m=math.hypot(2 * _EDGE_SIGMA_PX * cell_m, 0.06 * length_m),
        shadow_m=shadow_m,
        height_m=height_m,
        height_sigma_m=sigma_m,
        height_is_lower_bound=bool(
            pairing.runs_off.sum() >= min(2, max(shaded.sum(), 1))
            or 2 * pairing.blocked.sum() > shaded.sum()
        ),
        altitude_m=altitude_m,
    )


def enclose(points: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The centre, length and width of the smallest rectangle around points (N, 2)."""
    centre, sides, _ = cv2.minAreaRect((points - points[0]).astype(np.float32))
    return points[0] + centre, float(max(sides)), float(min(sides))


def _top(values: np.ndarray) -> tuple[float, float]:
    """The highest level that several neighbouring rows agree on, and their spread about it."""
    reach = min((len(values) + 1) // 4, 2)
    windows = np.sort(sliding_window_view(values, 2 * reach + 1), axis=1)
    best = windows[windows[:, reach].argmax()]
    return float(best[reach]), float(best[-1 - reach // 2] - best[reach // 2]) / 3
