"""Tie two passes together: a coarse search for a foothold, then fine windows outwards from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from sonarkit.geometry import Poses, path_length, turn_left
from sonarkit.matching.dense import match_dense
from sonarkit.matching.registration import Search
from sonarkit.navigation.observations import Ties
from sonarkit.navigation.overlaps import common_ground
from sonarkit.navigation.sideslip import without_sideslip

# The fine pixel is as near this size as keeps a reach within so many of them.
_FINE_M, _PX_A_REACH = 0.1, (400, 560)
# A window's length likewise: tracks wander too much within a longer one.
_WINDOW_M, _WINDOW_PX = 72.0, (400, 720)
# An edge is this much wider than the logged overlap.
_EDGE_REACHES = 0.4
_NEARBY_REACHES = 0.25
# A true repeat of a line, with the same look at the same range, leaves no doubt.
_REPEAT_CONFIDENCE = 0.999
_SMALLEST_PX = 32
_TIES_A_REACH = 6
_FARTHEST_WINDOWS = 2.5
_SEARCH = Search(max_rotation_deg=6, max_scale_change=0.03)


@dataclass(frozen=True, eq=False)
class Pass:
    """Pings to match, on a map in metres.

    Attributes:
        draw: Given some of the pings, their poses in pixels, a shape and the pixel's size, it
            makes the image, with NaN at the nadir and wherever there is no data.
        finest_m: The smallest pixel that its samples justify.
    """

    poses: Poses
    reach_m: float
    finest_m: float
    draw: Callable[[slice, Poses, tuple[int, int], float], np.ndarray]

    def image(self, pings: slice, box: np.ndarray, pixel_m: float) -> np.ndarray:
        """`box` is [[west, south], [east, north]]; rows run south from its north-west corner."""
        to_pixels = np.array([[1, 0, -box[0, 0]], [0, -1, box[1, 1]]]) / pixel_m
        width, height = np.ceil((box[1] - box[0]) / pixel_m).astype(int)
        return self.draw(pings, self.poses[pings].mapped(to_pixels), (height, width), pixel_m)

    def box(self, pings: slice) -> np.ndarray:
        poses = self.poses[pings]
        return _box(poses.xy + np.array([-1, 1])[:, None, None] * self.reach_m * poses.starboard)

    def facing(self, box: np.ndarray, margin_m: float = 0.0) -> slice:
        """The pings from the first to the last that can see into the box, once it is widened."""
        outside = np.maximum(box[0] - self.poses.xy, self.poses.xy - box[1]).clip(0)
        forward = self.poses.forward
        ahead = np.abs(((box.mean(axis=0) - self.poses.xy) * forward).sum(axis=1))
        near = np.hypot(*outside.T) < self.reach_m + margin_m
        found = np.flatnonzero(near & (ahead < np.abs(forward) @ (box[1] - box[0]) / 2 + margin_m))
        return slice(found[0], found[-1] + 1) if len(found) else slice(0, 0)


@dataclass(frozen=True, eq=False)
class _Points:
    """Ground seen twice: where A's logged navigation puts it, and B's ping and range of it."""

    xy_a: np.ndarray
    ping_b: np.ndarray
    across_b: np.ndarray
    sigma_m: np.ndarray

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def offsets(self, b: Pass) -> np.ndarray:
        return self.xy_a - b.poses.to_map(self.ping_b, self.across_b)


@dataclass(frozen=True)
class _Foothold:
    """A way to find the first ties, on so many `windows` at a time and in so many `places`."""

    search: Callable[[Pass, slice, Pass, float], _Points | str]
    windows: int
    places: int | None = None


def find_ties(a: Pass, b: Pass, max_offset_m: float, *, quick: bool = False) -> tuple[Ties, str]:
    """Ties between the passes, numbered 0 and 1, or none and the reason.

    They may disagree by up to `max_offset_m`, whether or not their logged swaths overlap. A
    `quick` search misses faint texture, small things and thin overlaps.
    """
    a, b = (replace(one, poses=without_sideslip(one.poses)) for one in (a, b))
    search = partial(_search, max_offset_m=max_offset_m)
    # Finer searches are dear, and texture that needs them is seldom in one place alone.
    footholds = [
        _Foothold(partial(search, scale=4.0), windows=3),
        _Foothold(partial(search, scale=1.4, edges_only=True), windows=2, places=2),
        _Foothold(partial(search, scale=2.0), windows=2, places=1),
    ]
    return _tie(a, b, footholds[:1] if quick else footholds)


def find_ties_nearby(a: Pass, b: Pass, max_offset_m: float) -> tuple[Ties, str]:
    """The same for passes that are nearly in place. Fainter seabed will do for these."""
    shift_m = min(max_offset_m, _NEARBY_REACHES * min(a.reach_m, b.reach_m))
    return _tie(a, b, [_Foothold(partial(_match_window, shift_m=shift_m), windows=1)])


def _tie(a: Pass, b: Pass, footholds: list[_Foothold]) -> tuple[Ties, str]:
    """Try each way to a foothold, until one leads to ties."""
    # With A running up the page, images waste few pixels.
    chord = a.poses.xy[-1] - a.poses.xy[0]
    turn = np.array([-turn_left(chord), chord]) / np.hypot(*chord)
    upright = np.column_stack([turn, -turn @ a.poses.xy[0]])
    a, b = (replace(one, poses=one.poses.mapped(upright)) for one in (a, b))
    reach_m = min(a.reach_m, b.reach_m)
    pixel_m = max(a.finest_m, b.finest_m, reach_m / np.clip(reach_m / _FINE_M, *_PX_A_REACH))
    along = path_length(a.poses.xy)
    edges = np.linspace(0, along[-1], max(round(along[-1] / _window_m(pixel_m)), 1) + 1)
    starts = np.unique([*np.searchsorted(along, edges[:-1]), len(along)])
    windows = [slice(start, stop) for start, stop in pairwise(starts)]
    middles = a.poses.xy[(starts[:-1] + starts[1:]) // 2]
    # Nearest to B first, and then from the middle outwards, where an overlap is surest.
    distance = KDTree(b.poses.xy).query(middles)[0] + 0.3 * np.abs(middles[:, 1] - along[-1] / 2)

    found: dict[int, _Points] = {}
    reason = "the swaths do not meet"
    for way in footholds:
        searched: set[int] = set()
        groups = np.array_split(np.arange(len(windows)), math.ceil(len(windows) / way.windows))
        for group in sorted(groups, key=lambda group: distance[group].mean())[: way.places]:
            if searched.issuperset(group):
                continue
            pings = slice(windows[group[0]].start, windows[group[-1]].stop)
            foothold = way.search(a, pings, b, pixel_m)
            if isinstance(foothold, str):
                reason = foothold or reason
                continue
            followed, tried = _follow(a, windows, b, foothold, pixel_m, set(found))
            if followed:
                found |= followed
                searched |= tried
            else:
                reason = "a rough fit was not borne out in detail"
        if found:
            first, *others = found.values()
            return _thinned(a, sum(others, first), reach_m / _TIES_A_REACH), ""
    return Ties(), reason


def _search(
    a: Pass,
    pings: slice,
    b: Pass,
    pixel_m: float,
    *,
    scale: float,
    max_offset_m: float,
    edges_only: bool = False,
) -> _Points | str:
    """Match at `scale` fine pixels. `edges_only` keeps just the sides that face each other."""
    box_a = a.box(pings)
    near = b.facing(box_a, max_offset_m)
    if near.stop - near.start < 2:
        return ""
    box_b, search = b.box(near), _SEARCH
    if edges_only:
        west, east = sorted((box_a, box_b), key=lambda box: box[:, 0].sum())
        shared_m, spare_m = west[1, 0] - east[0, 0], _EDGE_REACHES * min(a.reach_m, b.reach_m)
        if shared_m < -spare_m:
            return ""
        width_m = max(shared_m, 0) + spare_m
        west[0, 0] = max(west[0, 0], west[1, 0] - width_m)
        east[1, 0] = min(east[1, 0], east[0, 0] + width_m)
        if shared_m < 1.2 * min(a.reach_m, b.reach_m):
            search = replace(search, opposite_looks=True)
    points = _match(a, pings, box_a, b, near, box_b, scale * pixel_m, search)
    if isinstance(points, str):
        return points
    offsets = np.hypot(*points.offsets(b).T)
    if np.median(offsets) > max_offset_m:
        return f"the only fit is {np.median(offsets):.0f} m away, past the largest offset allowed"
    return points


def _lays_track_on_track(a: Pass, b: Pass, points: _Points) -> bool:
    """Whether the fit moves B far sideways, to just where A was."""
    offsets = points.offsets(b)
    apart = KDTree(a.poses.xy).query(b.poses.at(points.ping_b).xy + offsets)[0]
    return bool(np.median(apart) < a.reach_m / 25 and abs(np.median(offsets[:, 0])) > a.reach_m / 4)


def _follow(
    a: Pass, windows: list[slice], b: Pass, foothold: _Points, pixel_m: float, done: set[int]
) -> tuple[dict[int, _Points], set[int]]:
    """Match window after window, each guided by the ties so far. Also says which were tried."""
    found: dict[int, _Points] = {}
    known, tried = foothold, set(done)
    middles = np.array([a.poses.xy[window].mean(axis=0)[1] for window in windows])
    while len(tried) < len(windows):
        gaps = np.abs(middles[:, None] - known.xy_a[:, 1]).min(axis=1)
        gaps[list(tried)] = np.inf
        index = int(gaps.argmin())
        if gaps[index] > _FARTHEST_WINDOWS * _window_m(pixel_m):
            break
        tried.add(index)
        shift_m = 28 * pixel_m + 0.12 * gaps[index]
        points = _match_window(a, windows[index], _moved_onto(b, known), pixel_m, shift_m)
        if not isinstance(points, str):
            found[index] = points
            known += points
    return found, tried


def _moved_onto(b: Pass, known: _Points) -> Pass:
    """B with each ping shifted by the offsets of the ties near it."""
    offsets = known.offsets(b)
    along = path_length(b.poses.xy)
    at = np.interp(known.ping_b, np.arange(len(along)), along)
    stations = np.arange(at.min(), at.max() + 1e-6, b.reach_m / 8)
    weights = np.exp(-np.abs(stations[:, None] - at) / (b.reach_m / 4)) / known.sigma_m + 1e-200
    shifts = weights @ offsets / weights.sum(axis=1, keepdims=True)
    shift = np.column_stack([np.interp(along, stations, column) for column in shifts.T])
    return replace(b, poses=Poses(b.poses.xy + shift, b.poses.starboard))


def _match_window(a: Pass, pings: slice, b: Pass, pixel_m: float, shift_m: float) -> _Points | str:
    probes, covered = common_ground(a.poses[pings], a.reach_m, b.poses, b.reach_m)
    if not covered.any():
        return ""
    box = _box(probes[covered]) + np.array([[-1], [1]]) * [a.reach_m / 10, 0]
    wider = box + np.array([[-1], [1]]) * shift_m
    opposite = _opposite_looks(probes[covered], a.poses[pings], b.poses)
    search = replace(_SEARCH, max_shift_px=shift_m / pixel_m, opposite_looks=opposite)
    return _match(a, pings, wider, b, b.facing(wider), wider, pixel_m, search)


def _opposite_looks(points: np.ndarray, a: Poses, b: Poses) -> bool | None:
    """Whether the passes light most of these points from opposite sides, from one, or neither."""
    look_a, look_b = (points - pose.xy[KDTree(pose.xy).query(points)[1]] for pose in (a, b))
    cosine = np.cos(np.arctan2(*look_a.T) - np.arctan2(*look_b.T)).mean()
    return bool(cosine < 0) if abs(cosine) > 0.5 else None


def _match(
    a: Pass,
    pings_a: slice,
    box_a: np.ndarray,
    b: Pass,
    pings_b: slice,
    box_b: np.ndarray,
    pixel_m: float,
    search: Search,
) -> _Points | str:
    images = a.image(pings_a, box_a, pixel_m), b.image(pings_b, box_b, pixel_m)
    if min(np.isfinite(image).sum() for image in images) < 4 * _SMALLEST_PX**2:
        return ""
    found = match_dense(*images, search)
    if not found.ok:
        return found.reason
    xy_a, xy_b = (
        (box[0, 0], box[1, 1]) + points * (pixel_m, -pixel_m)
        for box, points in ((box_a, found.points_a), (box_b, found.points_b))
    )
    ping_b, across_b = b.poses[pings_b].from_map(xy_b)
    seen = np.isfinite(ping_b)
    if not seen.any():
        return ""
    points = _Points(
        xy_a[seen], pings_b.start + ping_b[seen], across_b[seen], pixel_m * found.sigma_px[seen]
    )
    if found.confidence < _REPEAT_CONFIDENCE and _lays_track_on_track(a, b, points):
        return "the only fit lays one track on the other, as patterns that follow the range do"
    return points


def _thinned(a: Pass, points: _Points, square_m: float) -> Ties:
    """The surest tie in each square: closer ones share pixels, and add only work."""
    order = np.argsort(points.sigma_m, kind="stable")
    kept = order[np.unique(points.xy_a[order] // square_m, axis=0, return_index=True)[1]]
    ping_a, across_a = a.poses.from_map(points.xy_a[kept])
    ties = Ties(
        np.tile([0, 1], (len(kept), 1)),
        np.column_stack([ping_a, points.ping_b[kept]]),
        np.column_stack([across_a, points.across_b[kept]]),
        points.sigma_m[kept],
    )
    return ties[np.isfinite(ping_a)]


def _window_m(pixel_m: float) -> float:
    return pixel_m * float(np.clip(_WINDOW_M / pixel_m, *_WINDOW_PX))


def _box(points: np.ndarray) -> np.ndarray:
    points = points.reshape(-1, 2)
    return np.array([points.min(axis=0), points.max(axis=0)])
