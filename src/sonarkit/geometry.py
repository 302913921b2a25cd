"""From ping and range to the map, and back."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from sonarkit.model import LONGITUDE_LATITUDE, Track

if TYPE_CHECKING:
    from pyproj import Transformer

# Long enough for float64 to hold the direction well, short enough for the map to be linear.
_PROBE_M = 10.0


@dataclass(frozen=True, eq=False)
class Poses:
    """Where each ping lies on a map. Between pings, both parts change linearly.

    Attributes:
        xy: (N, 2) positions of the sonar, in map units.
        starboard: (N, 2) map units for one metre of ground to starboard. It carries the heading,
            the grid's convergence and the map's scale.
    """

    xy: np.ndarray
    starboard: np.ndarray

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, pings: int | slice | np.ndarray) -> Self:
        return type(self)(self.xy[pings], self.starboard[pings])

    @property
    def forward(self) -> np.ndarray:
        return turn_left(self.starboard)

    def at(self, ping: ArrayLike) -> Self:
        """The poses at fractional pings. Beyond either end, the last step carries on."""
        ping = np.asarray(ping, np.float64)
        before = np.clip(np.nan_to_num(ping), 0, max(len(self) - 2, 0)).astype(np.intp)
        after = np.minimum(before + 1, len(self) - 1)
        share = (ping - before)[..., None]
        return type(self)(
            *(v[before] + share * (v[after] - v[before]) for v in (self.xy, self.starboard))
        )

    def to_map(self, ping: ArrayLike, across_m: ArrayLike) -> np.ndarray:
        """The map points, (..., 2), at a ground range that is positive to starboard."""
        pose = self.at(ping)
        return pose.xy + np.asarray(across_m)[..., None] * pose.starboard

    def from_map(self, xy: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The fractional ping and the ground range of map points, (N, 2); NaN if none is abeam.

        Where the track passes a point more than once, the nearest pass is taken.
        """
        from scipy.spatial import KDTree

        points = np.asarray(xy, np.float64).reshape(-1, 2)

        def ahead(ping: np.ndarray) -> np.ndarray:
            pose = self.at(ping)
            return ((points - pose.xy) * pose.forward).sum(axis=1)

        # Widen a bracket around the nearest ping until the point is abeam inside it, then halve it.
        early = KDTree(self.xy).query(points)[1].astype(np.float64)
        late = early.copy()
        for step in 2.0 ** np.arange(len(self).bit_length() + 1):
            early = np.where(ahead(early) < 0, np.maximum(early - step, -0.5), early)
            late = np.where(ahead(late) > 0, np.minimum(late + step, len(self) - 0.5), late)
        abeam = (ahead(early) >= 0) & (ahead(late) <= 0)
        while (late - early).max(initial=0) > 1e-6:
            middle = (early + late) / 2
            is_ahead = ahead(middle) > 0
            early, late = np.where(is_ahead, middle, early), np.where(is_ahead, late, middle)
        ping = np.where(abeam, early, np.nan)
        pose = self.at(ping)
        across = ((points - pose.xy) * pose.starboard).sum(axis=1)
        return ping, across / (pose.starboard**2).sum(axis=1)

    def mapped(self, matrix: np.ndarray) -> Self:
        """The poses after an affine map, given as a 2 x 3 or 3 x 3 matrix."""
        linear = matrix[:2, :2].T
        return type(self)(self.xy @ linear + matrix[:2, 2], self.starboard @ linear)


def project(track: Track, crs: str | None) -> Poses:
    """Put a track on the map `crs`. A track in metres without a CRS stays in them."""
    heading = np.radians(track.heading_deg)
    xy = np.column_stack([track.x, track.y])
    if track.crs is None or crs is None:
        return Poses(xy, np.column_stack([np.cos(heading), -np.sin(heading)]))
    from pyproj import Geod

    sonar = transform_points(xy, track.crs, LONGITUDE_LATITUDE)
    distances = np.full(len(track), _PROBE_M)
    abeam = Geod(ellps="WGS84").fwd(sonar[:, 0], sonar[:, 1], track.heading_deg + 90, distances)[:2]
    here, there = np.split(
        transform_points(np.vstack([sonar, np.column_stack(abeam)]), LONGITUDE_LATITUDE, crs), 2
    )
    return Poses(here, (there - here) / _PROBE_M)


def transform_points(xy: np.ndarray, source: str | None, target: str | None) -> np.ndarray:
    """Points (N, 2), easting or longitude first, from one CRS to another."""
    if source is None or target is None or source == target:
        return xy
    return np.column_stack(_transformer(source, target).transform(xy[:, 0], xy[:, 1]))


def utm_zone(longitude: ArrayLike, latitude: ArrayLike) -> str:
    """The UTM zone of the points' middle, or the polar grid where UTM ends."""
    radians = np.radians(longitude)
    middle = np.degrees(np.arctan2(np.nanmedian(np.sin(radians)), np.nanmedian(np.cos(radians))))
    north = np.nanmedian(np.asarray(latitude))
    if not -80 <= north <= 84:
        return "EPSG:5041" if north > 0 else "EPSG:5042"
    return f"EPSG:{(32601 if north >= 0 else 32701) + int((middle + 180) % 360 // 6)}"


def track_crs(track: Track) -> str | None:
    """A map in metres that fits the track, or None if it is in metres without a CRS."""
    if track.crs is None:
        return None
    xy = np.column_stack([track.x, track.y])
    return utm_zone(*transform_points(xy, track.crs, LONGITUDE_LATITUDE).T)


def across_of(column: ArrayLike, spacing_m: float, samples_per_side: int) -> np.ndarray:
    """The range of a swath's column, positive to starboard."""
    return (np.asarray(column) + 0.5 - samples_per_side) * spacing_m


def column_of(across_m: ArrayLike, spacing_m: float, samples_per_side: int) -> np.ndarray:
    """The fractional column of a swath at a range, positive to starboard."""
    return np.asarray(across_m) / spacing_m + samples_per_side - 0.5


def turn_left(vectors: np.ndarray) -> np.ndarray:
    """Vectors (..., 2) turned a quarter anticlockwise."""
    return np.stack([-vectors[..., 1], vectors[..., 0]], axis=-1)


def path_length(xy: np.ndarray) -> np.ndarray:
    """The distance along a path, (N, 2), at each of its points."""
    return np.concatenate([[0.0], np.cumsum(np.hypot(*np.diff(xy, axis=0).T))])


@lru_cache(maxsize=32)
def _transformer(source: str, target: str) -> "Transformer":
    from pyproj import Transformer

    return Transformer.from_crs(source, target, always_xy=True)
