"""Put sightings on the map, and make one contact of those that show the same object."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from sonarkit.contacts.measuring import enclose
from sonarkit.contacts.sightings import Sighting
from sonarkit.geometry import Poses, transform_points
from sonarkit.model import LONGITUDE_LATITUDE

# Two passes may put one object this far apart, plus three sigmas of their navigation.
_GATE_M, _WIDEST_GATE_M = 1.0, 10.0
# A pass that saw less than this share of the longest length saw only a part.
_WHOLE = 0.7


@dataclass(frozen=True, eq=False)
class Contact:
    """One object on the seabed. Unknown numbers are NaN, and sigmas are standard deviations.

    Attributes:
        name: From its rank: C001 has the best score.
        x, y: Its middle on the survey's map. `longitude` and `latitude` are in WGS 84.
        position_sigma_m: Against the rest of the survey. An error that all lines share is extra.
        height_is_lower_bound: No pass saw the whole shadow of its highest part.
        sightings: Best first.
    """

    name: str
    x: float
    y: float
    longitude: float
    latitude: float
    position_sigma_m: float
    length_m: float
    width_m: float
    size_sigma_m: float
    height_m: float
    height_sigma_m: float
    height_is_lower_bound: bool
    score: float
    sightings: tuple[Sighting, ...]


@dataclass(frozen=True, eq=False)
class _View:
    """What one pass saw of an object: a sighting, or its pieces from neighbouring blocks."""

    sighting: Sighting
    hull: np.ndarray
    xy: np.ndarray
    navigation_sigma_m: float
    # Sightings in one file, fewer pings apart than it takes to turn round, are from one pass.
    pass_pings: float

    def same_pass(self, other: "_View") -> bool:
        a, b = self.sighting, other.sighting
        close = abs(a.ping - b.ping) <= self.pass_pings + other.pass_pings
        return a.file == b.file and close


def merge_sightings(
    sightings: Iterable[Sighting],
    poses: Mapping[str, Poses],
    *,
    crs: str | None,
    sigma_m: Mapping[str, np.ndarray] | None = None,
) -> list[Contact]:
    """The contacts, best first.

    Args:
        poses: For each file, the corrected pose of every ping, on a map in metres.
        crs: That map's coordinate system, or None if it has no name.
        sigma_m: For each file, the uncertainty of every ping's position. Where it is large,
            sightings further apart can be one object, provided that their sizes agree.
    """
    ordered = sorted(sightings, key=lambda s: (-s.score, s.file, s.ping, s.across_m))
    placed = (_placed(s, poses[s.file], sigma_m[s.file] if sigma_m else None) for s in ordered)
    views = [view for view in placed if view is not None]
    if not views:
        return []
    views = [_joined(pieces) for pieces in _pieces(views)]
    contacts = sorted(map(_contact, _objects(views)), key=lambda contact: -contact.score)
    places = np.array([[contact.x, contact.y] for contact in contacts])
    places = transform_points(places, crs, LONGITUDE_LATITUDE) if crs else places * np.nan
    return [
        replace(contact, name=f"C{rank:03}", longitude=longitude, latitude=latitude)
        for rank, (contact, (longitude, latitude)) in enumerate(
            zip(contacts, places.tolist(), strict=True), start=1
        )
    ]


def _placed(sighting: Sighting, poses: Poses, sigma_m: np.ndarray | None) -> _View | None:
    points = np.vstack([[sighting.ping, sighting.across_m], sighting.outline])
    xy = poses.to_map(*points.T)
    if not np.isfinite(xy).all():
        return None
    ping = min(max(round(sighting.ping), 0), len(poses) - 1)
    nearby = poses.xy[max(ping - 16, 0) : ping + 17]
    ping_m = max(math.dist(nearby[0], nearby[-1]) / len(nearby), 1e-3)
    sigma = 0.0 if sigma_m is None else float(np.nan_to_num(sigma_m[ping]))
    pass_pings = (sighting.length_m + _WIDEST_GATE_M) / 2 / ping_m
    return _View(sighting, xy[1:], xy[0], sigma, pass_pings)


def _neighbours(views: list[_View], gates_m: np.ndarray) -> list[tuple[float, int, int]]:
    """Distance and indices of every two views that might be one object, nearest first."""
    xy = np.array([view.xy for view in views])
    reach_m = (
        np.array([math.hypot(v.sighting.length_m, v.sighting.width_m) for v in views]) + gates_m
    )
    pairs = {
        (min(i, j), max(i, j))
        for i, near in enumerate(KDTree(xy).query_ball_point(xy, reach_m))
        for j in near
        if i != j
    }
    return sorted((math.dist(xy[i], xy[j]), i, j) for i, j in pairs)


def _overlap(a: _View, b: _View) -> float:
    """The share of the smaller footprint that lies in the other."""
    hulls = [cv2.convexHull((view.hull - a.xy).astype(np.float32)) for view in (a, b)]
    return cv2.intersectConvexConvex(*hulls)[0] / max(min(map(cv2.contourArea, hulls)), 1e-6)


class _Groups:
    """Views that have been found to belong together."""

    def __init__(self, views: list[_View]) -> None:
        self._views = views
        self._members = [[index] for index in range(len(views))]

    def of(self, index: int) -> list[_View]:
        return [self._views[member] for member in self._members[index]]

    def join(self, first: int, second: int) -> None:
        members = sorted({*self._members[first], *self._members[second]})
        for member in members:
            self._members[member] = members

    def all(self) -> list[list[_View]]:
        return [self.of(i) for i, members in enumerate(self._members) if members[0] == i]


def _pieces(views: list[_View]) -> list[list[_View]]:
    groups = _Groups(views)
    for _, i, j in _neighbours(views, np.zeros(len(views))):
        if views[i].same_pass(views[j]) and _overlap(views[i], views[j]) > 0.1:
            groups.join(i, j)
    return groups.all()


def _joined(pieces: list[_View]) -> _View:
    if len(pieces) == 1:
        return pieces[0]
    hull = np.vstack([piece.hull for piece in pieces])
    xy, length_m, width_m = enclose(hull)
    sightings = [piece.sighting for piece in pieces]
    tallest = max(sightings, key=lambda sighting: np.nan_to_num(sighting.height_m))
    # One pass gets one sighting: the best piece's picture, with the measures of the whole.
    whole = replace(
        sightings[0],
        length_m=length_m,
        width_m=width_m,
        height_m=tallest.height_m,
        height_sigma_m=tallest.height_sigma_m,
        height_is_lower_bound=tallest.height_is_lower_bound,
        shadow_m=tallest.shadow_m,
    )
    return replace(pieces[0], sighting=whole, hull=hull, xy=xy)


def _objects(views: list[_View]) -> list[list[_View]]:
    sigmas_m = np.array([view.navigation_sigma_m for view in views])
    gates_m = np.minimum(_GATE_M + 3 * sigmas_m, _WIDEST_GATE_M)
    groups = _Groups(views)
    for distance_m, i, j in _neighbours(views, gates_m):
        a, b = views[i], views[j]
        if a.same_pass(b):
            continue
        small_m, large_m = sorted([a.sighting.length_m, b.sighting.length_m])
        overlap = _overlap(a, b)
        # What one pass saw whole, another may have seen in parts.
        is_part = overlap > 0.5 and small_m < _WHOLE * large_m
        near = overlap > 0 or distance_m < _GATE_M
        alike = distance_m < max(gates_m[i], gates_m[j]) and large_m < 2 * small_m
        # Otherwise two things that one pass told apart are two objects.
        if is_part or (
            (near or alike) and not any(p.same_pass(q) for p in groups.of(i) for q in groups.of(j))
        ):
            groups.join(i, j)
    return groups.all()


def _contact(views: list[_View]) -> Contact:
    sightings = tuple(view.sighting for view in views)
    longest_m = max(sighting.length_m for sighting in sightings)
    whole = [view for view in views if view.sighting.length_m >= _WHOLE * longest_m]
    size_sigmas_m = np.array([view.sighting.size_sigma_m for view in whole])
    navigation_m = np.array([view.navigation_sigma_m for view in whole])
    (x, y), position_sigma_m = _pooled([v.xy for v in whole], np.hypot(size_sigmas_m, navigation_m))
    (length_m, width_m), size_sigma_m = _pooled(
        [(v.sighting.length_m, v.sighting.width_m) for v in whole], size_sigmas_m
    )
    best, second = [*(sighting.score for sighting in sightings), 0.0][:2]
    return Contact(
        "",
        x,
        y,
        math.nan,
        math.nan,
        position_sigma_m,
        length_m,
        width_m,
        size_sigma_m,
        *_height([view.sighting for view in whole]),
        # A second look adds a little, but cannot lift a boulder above a wreck.
        score=best + 0.2 * (1 - best) * second,
        sightings=sightings,
    )


def _height(sightings: list[Sighting]) -> tuple[float, float, bool]:
    """Whole shadows are averaged. A cut one counts only where it proves them too short."""
    known = [s for s in sightings if s.height_m > 0]
    seen = [s for s in known if not s.height_is_lower_bound]
    height_m, sigma_m = math.nan, math.nan
    if seen:
        (height_m,), sigma_m = _pooled(
            [[s.height_m] for s in seen], np.array([s.height_sigma_m for s in seen])
        )
    bound = max((s for s in known if s not in seen), key=lambda s: s.height_m, default=None)
    if bound and not bound.height_m <= height_m + 2 * math.hypot(sigma_m, bound.height_sigma_m):
        return bound.height_m, bound.height_sigma_m, True
    return height_m, sigma_m, False


def _pooled(rows: list, sigmas: np.ndarray) -> tuple[list[float], float]:
    """The weighted mean of the rows, and its sigma, which grows if they disagree."""
    values, weights = np.array(rows), sigmas**-2.0
    mean = weights @ values / weights.sum()
    misfit = weights @ ((values - mean) ** 2).mean(axis=1) / max(len(values) - 1, 1)
    return mean.tolist(), math.sqrt(max(misfit, 1) / weights.sum())
