"""What a simulated side-scan records along a line, flaws included."""

import math
from dataclasses import astuple, dataclass, fields, replace
from typing import Self

import cv2
import numpy as np

from sonarkit.errors import OptionError
from sonarkit.simulation.echoes import flat_response, ping_echoes
from sonarkit.simulation.noise import speckle
from sonarkit.simulation.survey_ground import Ground
from sonarkit.simulation.survey_lines import Course

_SPECKLE_CORRELATION = (0.1, 0.3)


@dataclass(frozen=True)
class Flaws:
    """What makes real logs hard to correct. The defaults are mild; 0 turns a flaw off.

    Attributes:
        slope_deg: The bed's steepest slope. The sonar holds its depth, so its altitude changes.
        heave_m, yaw_deg: Spread of the sonar's depth and heading. The log records both truly.
        altitude_error: The share by which the logged altitude is off. -1 logs none.
        fish: Fish and schools in the water column, for each 1,000 pings.
        surface_return: Intensity of the surface's echo against the bed's at 45 degrees.
        surface_altitudes: Its range, in mean altitudes. Above 1, it lies over the seabed.
        stripes_db: Spread of the level from ping to ping.
        dropouts: The share of pings that a side loses, in runs of one to three.
        beam_db: Depth of the beam pattern's lobes. The nadir is darker by three times this.
        falloff_db: Loss at full range that the time-varied gain leaves.
    """

    slope_deg: float = 0.3
    heave_m: float = 0.15
    yaw_deg: float = 0.1
    altitude_error: float = -0.03
    fish: float = 3.0
    surface_return: float = 0.5
    surface_altitudes: float = 0.7
    stripes_db: float = 0.7
    dropouts: float = 0.002
    beam_db: float = 2.0
    falloff_db: float = 6.0

    def __post_init__(self) -> None:
        amounts = astuple(self)
        if not all(map(math.isfinite, amounts)) or min(self.fish, self.surface_return) < 0:
            raise OptionError(
                f"flaws must be finite, and counts and intensities not negative: {self}"
            )
        if not (0 <= self.slope_deg <= 45 and 0 <= self.dropouts <= 1):
            raise OptionError("slope_deg must be from 0 to 45, and dropouts from 0 to 1")

    @classmethod
    def none(cls, **kept: float) -> Self:
        """No flaws but those named: `Flaws.none(stripes_db=2)`."""
        return replace(cls(*[0.0] * len(fields(cls))), **kept)


@dataclass(frozen=True)
class Recorder:
    """The sonar's settings. `noise_db` is against plain sand half-way out."""

    range_m: float
    samples: int
    altitude_m: float
    looks: float
    noise_db: float
    flaws: Flaws

    @property
    def spacing_m(self) -> float:
        return self.range_m / self.samples

    def record(
        self, ground: Ground, course: Course, z_m: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Amplitudes laid out as in a swath. Plain sand half-way out is about 1."""
        flaws = self.flaws
        x_m, y_m = ground.to_seabed(course.xy).T
        altitude_m = (z_m - ground.height_under(course.xy)).astype(np.float32)[:, None]
        slant_m = (np.arange(self.samples, dtype=np.float32) + 0.5) * self.spacing_m
        angle = np.arccos(np.clip(altitude_m / slant_m, 0, 1))
        beam_db = flaws.beam_db * (0.5 * np.cos(11 * angle) - 3 * np.exp(-((angle / 0.3) ** 2)))
        falloff_db = flaws.falloff_db * (0.5 - slant_m / self.range_m)
        gain = np.exp((beam_db + falloff_db) * (math.log(10) / 10))
        half_way, at_45_deg = flat_response(
            np.array([self.range_m / 2, self.altitude_m]), self.altitude_m
        ).tolist()
        gain /= half_way
        bright = math.sqrt(2) * at_45_deg / half_way * 10 ** (0.03 * flaws.falloff_db)
        water = bright * self._water_column(z_m, altitude_m, rng)
        stripes_db = flaws.stripes_db * (
            0.8 * rng.standard_normal((len(z_m), 1)) + 0.6 * rng.standard_normal((len(z_m), 2))
        )
        sides = []
        for side, bearing_deg in enumerate((-90, 90)):
            look_deg = course.heading_deg + bearing_deg
            intensity = ping_echoes(
                ground.seabed, x_m, y_m, z_m, look_deg, spacing_m=self.spacing_m, count=self.samples
            ).intensity
            intensity = cv2.GaussianBlur(intensity * gain + water[side], (3, 3), 0.5)
            heard = 10 ** (stripes_db[:, side] / 10) * self._kept(len(z_m), rng)
            intensity *= heard[:, None].astype(np.float32)
            amplitude = np.sqrt(intensity + np.float32(10 ** (self.noise_db / 10)))
            sides.append(
                amplitude * speckle(amplitude.shape, self.looks, _SPECKLE_CORRELATION, rng)
            )
        return np.hstack([sides[0][:, ::-1], sides[1]])

    def _water_column(
        self, z_m: np.ndarray, altitude_m: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Echoes of the surface and of fish as [side, ping, sample]; 1 is as bright as the bed."""
        flaws, pings = self.flaws, len(z_m)
        water = np.zeros((2, pings, self.samples), np.float32)
        depth_m = (1 + flaws.surface_altitudes) * self.altitude_m - z_m
        centre = (depth_m + 0.03 * rng.standard_normal(pings)) / self.spacing_m
        width = max(0.05 / self.spacing_m, 1.0)
        columns = centre.astype(int)[:, None] + np.arange(-math.ceil(3 * width), 3 * width + 1)
        line = flaws.surface_return * np.exp(-0.5 * ((columns - centre[:, None]) / width) ** 2)
        water[:, np.arange(pings)[:, None], columns.clip(0, self.samples - 1).astype(int)] = line
        for _ in range(rng.poisson(flaws.fish * pings / 1000)):
            ping, size = int(rng.integers(pings)), rng.random() ** 2
            below = float(altitude_m[ping, 0]) / self.spacing_m
            middle = (round(below * rng.uniform(0.25, 0.85)), ping)
            radii = (1 + round(0.1 * size * below), 2 + round(25 * size))
            for side in np.flatnonzero(rng.random(2) < 0.7):
                cv2.ellipse(water[side], middle, radii, 0, 0, 360, rng.uniform(0.3, 2.0), -1)
        return water

    def _kept(self, pings: int, rng: np.random.Generator) -> np.ndarray:
        kept = np.ones(pings, bool)
        for start in np.flatnonzero(rng.random(pings) < self.flaws.dropouts / 2):
            kept[start : start + rng.integers(1, 4)] = False
        return kept
