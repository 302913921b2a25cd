"""Logs are matched as true-to-scale waterfalls; the result refers back to pings and samples."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sonarkit.matching.registration import Registration
from sonarkit.model import Raster, Swath

if TYPE_CHECKING:
    from sonarkit.correction.waterfall import Waterfall


@dataclass(frozen=True, eq=False)
class Picture:
    """What is matched for an input that is already an image: the image itself."""

    raster: Raster

    def from_input(self, xy: np.ndarray) -> np.ndarray:
        return xy

    def to_input(self, xy: np.ndarray) -> np.ndarray:
        return xy


@dataclass(frozen=True, eq=False)
class WaterfallPicture(Picture):
    """A Swath's corrected waterfall. The input's x is a column of `samples`, and its y a ping."""

    swath: Swath
    waterfall: "Waterfall"

    @classmethod
    def of(cls, swath: Swath) -> "WaterfallPicture":
        from sonarkit.correction.waterfall import lay_waterfall

        waterfall = lay_waterfall(swath)
        return cls(waterfall.raster, swath, waterfall)

    def from_input(self, xy: np.ndarray) -> np.ndarray:
        """NaN for a sample in the water column, which shows no ground."""
        ping = xy[..., 1]
        spacing_m, altitude_m = self._geometry_at(ping)
        range_m = (xy[..., 0] - _nadir(self.swath.samples)) * spacing_m
        with np.errstate(invalid="ignore"):
            ground_m = np.copysign(np.sqrt(range_m**2 - altitude_m**2), range_m)
        column = _nadir(self.raster.values) + ground_m / self.waterfall.column_m
        return np.stack([column, _follow(ping, self._pings, self.waterfall.row_of_ping)], axis=-1)

    def to_input(self, xy: np.ndarray) -> np.ndarray:
        ping = _follow(xy[..., 1], self.waterfall.row_of_ping, self._pings)
        spacing_m, altitude_m = self._geometry_at(ping)
        ground_m = (xy[..., 0] - _nadir(self.raster.values)) * self.waterfall.column_m
        range_m = np.copysign(np.hypot(ground_m, altitude_m), ground_m)
        return np.stack([_nadir(self.swath.samples) + range_m / spacing_m, ping], axis=-1)

    @property
    def _pings(self) -> np.ndarray:
        return np.arange(len(self.swath))

    def _geometry_at(self, ping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        altitude_m = self.waterfall.altitude_m * (not self.swath.ground_range)
        spacing_m = np.interp(np.rint(ping), self._pings, self.swath.spacing_m)
        return spacing_m, np.interp(ping, self._pings, altitude_m)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SwathRegistration(Registration):
    """The result when either input is a Swath, whose x is a column of `samples` and y a ping.

    Slant range is far from linear, so `matrix` is only the affine nearest to the ties, while
    `transform` and `warp` go through the waterfalls and are exact.

    Attributes:
        pictures: What was matched, for A and for B.
        between_pictures: The registration of those two.
    """

    pictures: tuple[Picture, Picture]
    between_pictures: Registration

    def _to_b(self, xy: np.ndarray) -> np.ndarray:
        a, b = self.pictures
        return b.to_input(self.between_pictures.transform(a.from_input(xy)))


def in_pings_and_samples(
    found: Registration, pictures: tuple[Picture, Picture], shape_a: tuple[int, ...]
) -> SwathRegistration:
    a, b = pictures[0].to_input(found.points_a), pictures[1].to_input(found.points_b)
    matrix = found.matrix
    if found.ok:
        fitted = np.linalg.lstsq(np.column_stack([a, np.ones(len(a))]), b)[0]
        matrix = np.vstack([fitted.T, [0, 0, 1]])
    # A picture's pixel is so many samples wide and so many pings long; the larger is reported.
    stretch = np.abs(pictures[1].to_input(found.points_b + 1) - b).max(axis=1)
    return SwathRegistration(
        found.ok,
        found.reason,
        found.method,
        shape_a,
        matrix,
        a,
        b,
        found.sigma_px * stretch,
        found.confidence,
        pictures=pictures,
        between_pictures=found,
    )


def _nadir(image: np.ndarray) -> float:
    return (image.shape[1] - 1) / 2


def _follow(at: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate, and beyond the ends go on at the mean slope."""
    slope = np.ptp(values) / max(np.ptp(known), 1e-9)
    return np.interp(at, known, values) + slope * (at - np.clip(at, known[0], known[-1]))
