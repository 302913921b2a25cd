"""How logged navigation goes wrong: errors common to a survey, and a smooth drift for each line.

Map points and directions are complex numbers here, east + 1j * north, so turning is multiplying.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from sonarkit.geometry import Poses, path_length, project
from sonarkit.navigation.lines import Stretch


class Common(IntEnum):
    """The leading unknowns."""

    LAYBACK = 0  # Metres by which the sonar is behind the logged position.
    LATENCY = 1  # Seconds by which the positions are late.
    HEADING_BIAS = 2  # Radians by which the logged heading is too far clockwise.
    TRAILING = 3  # From -0.5, straight astern, to 0.5, in the vessel's wake.
    EAST = 4  # The whole survey's offset, which only control points can tell.
    NORTH = 5
    LOOK_BIAS = 6  # Metres by which ties sit down-range of the ground. It corrects nothing.


@dataclass(frozen=True)
class Band:
    """One scale of drift: a spline with independent coefficients, or a constant for the line."""

    of_heading: bool
    knots: float  # Their spacing, in units of the finest.
    sigma: float  # Metres or radians, before the ties say otherwise.


BANDS = (
    Band(False, np.inf, 3.0),
    Band(False, 27, 2.0),
    Band(False, 9, 1.0),
    Band(False, 3, 0.4),
    Band(False, 1, 0.1),
    Band(True, np.inf, np.radians(0.5)),
    Band(True, 9, np.radians(0.3)),
    Band(True, 3, np.radians(0.15)),
)

# All stretches lie on one axis of distance, this far apart, each run on straight for half of it.
_SPACE_M = 2000.0


@dataclass(frozen=True, eq=False)
class Sites:
    """Points of the seabed as pings saw them, with the logged navigation."""

    distance: np.ndarray
    position: np.ndarray
    starboard: np.ndarray
    steady_bow: np.ndarray
    velocity: np.ndarray
    across_m: np.ndarray
    line: np.ndarray
    from_sonar: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Sites":
        return Sites(*(values[chosen] for values in vars(self).values()))


class ErrorModel:
    """Lays out the unknowns of a survey, and says where they put any ping and sample.

    Attributes:
        band, line: Those of each drift unknown. These follow the `Common` ones.
    """

    def __init__(self, stretches: Sequence[Stretch], crs: str | None) -> None:
        self.stretches, self.crs = stretches, crs
        self.knot_m = float(np.clip(np.median([s.reach_m for s in stretches]) / 5, 2.0, 25.0))
        self._origins: list[float] = []
        courses, spans = [], []
        origin = 0.0
        for stretch in stretches:
            poses = project(stretch.track, crs)
            distance = origin + path_length(poses.xy)
            courses.append(_course(distance, poses, stretch.track.time))
            spans += [(distance[start], distance[stop - 1]) for start, stop in stretch.lines]
            self._origins.append(origin)
            origin = distance[-1] + _SPACE_M + 1
        self._distance, self._path, *self._motion = map(np.concatenate, zip(*courses, strict=True))
        self._line_start, self._line_stop = np.array(spans).T
        self.line_length_m = self._line_stop - self._line_start
        self._margin_m = 2 * self.knot_m
        self._spline_length_m = self.line_length_m + 2 * self._margin_m

        # Position bands have an east and a north unknown for each knot.
        counts = np.array([self._knot_count(b) * (1 if b.of_heading else 2) for b in BANDS])
        self._first = len(Common) + (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
        self.band, self.line = (
            np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape)
        )
        self.size = len(Common) + len(self.band)

    def sites(self, stretch: np.ndarray, ping: np.ndarray, across_m: np.ndarray) -> Sites:
        distance = np.zeros(len(ping))
        position, starboard = np.zeros((2, len(ping)), complex)
        from_sonar = np.zeros(len(ping), bool)
        order = np.argsort(stretch, kind="stable")
        indices, starts = np.unique(stretch[order], return_index=True)
        for index, rows in zip(indices, np.split(order, starts)[1:], strict=True):
            poses = project(self.stretches[index].track, self.crs)
            along = np.interp(ping[rows], np.arange(len(poses)), path_length(poses.xy))
            pose = poses.at(ping[rows])
            distance[rows] = self._origins[index] + along
            position[rows], starboard[rows] = _complex(pose.xy), _complex(pose.starboard)
            from_sonar[rows] = self.stretches[index].from_sonar
        line = np.searchsorted((self._line_stop[:-1] + self._line_start[1:]) / 2, distance)
        bow, velocity = (np.interp(distance, self._distance, values) for values in self._motion)
        return Sites(distance, position, starboard, bow, velocity, across_m, line, from_sonar)

    def drift_basis(
        self, line: np.ndarray, distance: np.ndarray
    ) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Matrices from the unknowns to the complex shift, and to the turn, at each distance."""
        along = distance - self._line_start[line] + self._margin_m
        along = np.clip(along, 0, self._spline_length_m[line])
        shifts, turns = [], []
        for band, first in zip(BANDS, self._first, strict=True):
            knot, part = np.divmod(along / (band.knots * self.knot_m), 1)
            spline = [(1 - part) ** 2 / 2, 0.75 - (part - 0.5) ** 2, part**2 / 2]
            for offset, weight in enumerate(spline if band.knots < np.inf else [part + 1]):
                index = knot.astype(np.intp) + offset
                if band.of_heading:
                    turns.append((first[line] + index, weight))
                else:
                    shifts += [(first[line] + 2 * index + k, weight * 1j**k) for k in (0, 1)]
        return self._matrix(shifts), self._matrix(turns)

    def offset(self, line: np.ndarray, unknowns: np.ndarray) -> np.ndarray:
        """The part of the drift that is the same all along a line."""
        east = self._first[0, line]
        return unknowns[east] + 1j * unknowns[east + 1]

    def bends(self, sites: Sites, layback: float) -> tuple[np.ndarray, np.ndarray]:
        """From so far back along the steady heading: to straight astern, and to the wake."""
        here, behind = (
            np.interp(sites.distance - back, self._distance, self._path) for back in (0, layback)
        )
        steady = -layback * sites.steady_bow
        return -1j * layback * sites.starboard - steady, behind - here - steady

    def place(
        self,
        sites: Sites,
        common: np.ndarray,
        turn: np.ndarray | float,
        bends: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        """Where the sites lie, given the common errors, and each one's own turn and `bends`."""
        layback, latency, bias, trailing, east, north, look_bias = common
        starboard = sites.starboard * np.exp(1j * bias * sites.from_sonar)
        astern = bends[0] - 1j * layback * (starboard - sites.starboard)
        moved = (0.5 - trailing) * astern + (0.5 + trailing) * bends[1]
        moved += latency * sites.velocity - layback * sites.steady_bow
        moved -= look_bias * np.sign(sites.across_m) * starboard
        sonar = sites.position + moved * sites.from_sonar + complex(east, north)
        return sonar + sites.across_m * starboard * np.exp(1j * turn)

    def _knot_count(self, band: Band) -> np.ndarray:
        spans = (self._spline_length_m / (band.knots * self.knot_m)).astype(np.intp)
        return spans + (3 if band.knots < np.inf else 1)

    def _matrix(self, entries: list[tuple[np.ndarray, np.ndarray]]) -> sparse.csr_array:
        columns, values = (np.column_stack(part) for part in zip(*entries, strict=True))
        starts = np.arange(len(columns) + 1) * len(entries)
        return sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), shape=(len(columns), self.size)
        )


class Placement:
    """Some sites, as a function of the unknowns."""

    def __init__(self, model: ErrorModel, sites: Sites) -> None:
        self._model, self.sites = model, sites
        self.shift, self.turn = model.drift_basis(sites.line, sites.distance)

    def follow(self, unknowns: np.ndarray, misfit: np.ndarray | float = 0.0) -> None:
        """Look the drift up where `unknowns`, less `misfit`, put the sites along their lines.

        Drift is a function of the true place. Were it one of the logged place, squeezing all
        lines alike would shrink every misfit, and the solve would do it. Repeat to converge.
        """
        wander = self.shift @ unknowns - self._model.offset(self.sites.line, unknowns)
        ahead = ((wander - misfit) / (1j * self.sites.starboard)).real
        self.shift, self.turn = self._model.drift_basis(
            self.sites.line, self.sites.distance + ahead
        )

    def points(self, unknowns: np.ndarray) -> np.ndarray:
        bends = self._model.bends(self.sites, unknowns[Common.LAYBACK])
        placed = self._model.place(self.sites, unknowns[: len(Common)], self.turn @ unknowns, bends)
        return placed + self.shift @ unknowns

    def jacobian(self, unknowns: np.ndarray) -> sparse.csr_array:
        """The complex derivative of each point by each unknown."""
        common, turn, step = unknowns[: len(Common)], self.turn @ unknowns, 1e-3
        # Held still, or the layback would grow until its waves cancel those of the drift.
        bends = self._model.bends(self.sites, common[Common.LAYBACK])
        place = partial(self._model.place, self.sites, bends=bends)
        here = place(common, turn)
        by_common = [place(common + nudge, turn) for nudge in step * np.eye(len(Common))]
        by_turn = (place(common, turn + step) - here) / step
        leading = sparse.csr_array((np.array(by_common) - here).T / step)
        leading.resize(self.shift.shape)
        return leading + self.shift + sparse.diags_array(by_turn) @ self.turn


def _course(distance: np.ndarray, poses: Poses, time: np.ndarray) -> tuple[np.ndarray, ...]:
    """Distance, position, steady bow and velocity every metre or so, and far beyond each end."""
    stations = np.linspace(distance[0], distance[-1], int(distance[-1] - distance[0]) + 2)
    path = np.interp(stations, distance, _complex(poses.xy))
    step, seconds = (
        gaussian_filter1d(np.gradient(values), 5, mode="nearest")
        for values in (path, np.interp(stations, distance, time))
    )
    bow = gaussian_filter1d(np.interp(stations, distance, _complex(poses.forward)), 12)
    velocity = step / np.where(seconds > 0, seconds, np.inf)
    before, after = np.exp(1j * np.angle(step[[0, -1]])) * _SPACE_M / 2
    return (
        np.r_[stations[0] - _SPACE_M / 2, stations, stations[-1] + _SPACE_M / 2],
        np.r_[path[0] - before, path, path[-1] + after],
        np.pad(bow, 1, "edge"),
        np.pad(velocity, 1, "edge"),
    )


def _complex(xy: np.ndarray) -> np.ndarray:
    return xy[..., 0] + 1j * xy[..., 1]
