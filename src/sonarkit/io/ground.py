"""Steps in a log's coordinates as metres east and north, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sonarkit.errors import OptionError
from sonarkit.io.series import wrapped
from sonarkit.model import LONGITUDE_LATITUDE


def metres_per_unit(y: np.ndarray, geographic: bool) -> np.ndarray:
    """[2, n] metres in one unit of x and of y, on the WGS 84 ellipsoid for degrees."""
    if not geographic:
        return np.ones((2, len(y)))
    latitude = np.radians(y)
    flattened = 1 - 0.00669437999014 * np.sin(latitude) ** 2
    radius = np.radians(6378137.0) / np.sqrt(flattened)
    return np.stack([radius * np.cos(latitude), radius * 0.99330562000986 / flattened])


@dataclass(frozen=True)
class Ground:
    """The local axes at each ping. `east` and `north` are one metre that way, as [2, n] steps."""

    east: np.ndarray
    north: np.ndarray
    geographic: bool

    @classmethod
    def along(cls, xy: np.ndarray, geographic: bool, crs: str | None) -> Self:
        """Without a CRS, metres are taken as they are and the y axis is north."""
        unit = np.eye(2)[:, :, None]
        if geographic or crs is None:
            east, north = unit / metres_per_unit(np.nan_to_num(xy[1]), geographic)
            return cls(east, north, geographic)
        from pyproj import CRS, Transformer
        from pyproj.exceptions import ProjError

        try:
            projected = CRS(crs).is_projected
            project = Transformer.from_crs(LONGITUDE_LATITUDE, crs, always_xy=True).transform
        except ProjError:
            projected = False
        if not projected:
            raise OptionError(
                f"{crs} is not a projected coordinate system; pass one like EPSG:32631"
            )
        place = np.array(project(xy[0], xy[1], direction="INVERSE"))
        here = np.array(project(*place))
        metre = unit / metres_per_unit(place[1], geographic=True)
        axes = np.array([project(*(place + step)) - here for step in metre])
        east, north = np.where(np.isfinite(axes), axes, unit)
        return cls(east, north, geographic)

    def metres(self, steps: np.ndarray) -> np.ndarray:
        (a, c), (b, d) = self.east, self.north
        x, y = wrapped(steps[0]) if self.geographic else steps[0], steps[1]
        return np.stack([d * x - b * y, a * y - c * x]) / (a * d - b * c)

    def steps(self, arm_m: np.ndarray, heading_deg: np.ndarray) -> np.ndarray:
        """From [2, n] metres to starboard and forward."""
        sin, cos = np.sin(np.radians(heading_deg)), np.cos(np.radians(heading_deg))
        starboard, forward = arm_m
        return self.east * (starboard * cos + forward * sin) + self.north * (
            forward * cos - starboard * sin
        )
