"""What really happened in a simulated survey, and its files."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Proj

from sonarkit.errors import InputError
from sonarkit.io.output import PathLike, replacing, write_json
from sonarkit.model import LONGITUDE_LATITUDE, Track
from sonarkit.simulation.survey_lines import NavigationErrors

_FORMAT_VERSION = 1
_COLUMNS = ("time", "longitude", "latitude", "heading_deg", "altitude_m")


@dataclass(frozen=True)
class TrueObject:
    """Something that stands on the bed. `placed` is false for a boulder field's own boulders."""

    longitude: float
    latitude: float
    length_m: float
    width_m: float
    height_m: float
    kind: str
    placed: bool


@dataclass(frozen=True, eq=False)
class SurveyTruth:
    """The answers to a simulated survey.

    Attributes:
        logs: The XTF files.
        tracks: For each, the sonar's true position, heading and altitude at every ping.
        objects: All that lie within range of a line, the placed ones first.
        origin: Longitude and latitude of the local metres' zero.
    """

    logs: list[Path]
    tracks: list[Track]
    objects: list[TrueObject]
    errors: NavigationErrors
    origin: tuple[float, float]

    def to_local(self, longitude: ArrayLike, latitude: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Metres east and north of the origin, in which the paths were laid."""
        return self._projection(longitude, latitude)

    def to_lonlat(self, x_m: ArrayLike, y_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        return self._projection(x_m, y_m, inverse=True)

    @cached_property
    def _projection(self) -> Proj:
        longitude, latitude = self.origin
        return Proj(proj="tmerc", lon_0=longitude, lat_0=latitude, ellps="WGS84")


def truth_file(folder: PathLike) -> Path:
    return Path(folder) / "truth" / "survey.json"


def save_truth(truth: SurveyTruth, folder: PathLike) -> None:
    for log, track in zip(truth.logs, truth.tracks, strict=True):
        columns = [track.time, track.x, track.y, track.heading_deg, track.altitude_m]
        with replacing(_track_file(log)) as temporary:
            np.savetxt(
                temporary,
                np.stack(columns, axis=1),
                fmt="%.2f,%.10f,%.10f,%.5f,%.4f",
                header=",".join(_COLUMNS),
                comments="",
            )
    write_json(
        truth_file(folder),
        {
            "format_version": _FORMAT_VERSION,
            "origin": truth.origin,
            "errors": asdict(truth.errors),
            "logs": [log.name for log in truth.logs],
            "objects": [asdict(thing) for thing in truth.objects],
        },
    )


def remove_survey(folder: PathLike, logs: list[Path]) -> None:
    """Delete the logs before the truth that names them, in case this is interrupted."""
    for log in logs:
        log.unlink(missing_ok=True)
    truth_file(folder).unlink(missing_ok=True)
    for log in logs:
        _track_file(log).unlink(missing_ok=True)


def load_truth(folder: PathLike) -> SurveyTruth:
    """Read the truth that `simulate_survey` left in `folder`."""
    try:
        content = json.loads(truth_file(folder).read_text(encoding="utf-8"))
        logs = [Path(folder) / Path(name).name for name in content["logs"]]
        tables = [np.loadtxt(_track_file(log), delimiter=",", skiprows=1, ndmin=2) for log in logs]
        return SurveyTruth(
            logs=logs,
            tracks=[
                Track(time, x, y, heading_deg, altitude_m, LONGITUDE_LATITUDE)
                for time, x, y, heading_deg, altitude_m in (table.T for table in tables)
            ],
            objects=[TrueObject(**thing) for thing in content["objects"]],
            errors=NavigationErrors(**content["errors"]),
            origin=tuple(content["origin"]),
        )
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder} holds no readable truth of a simulated survey ({error}); simulate it again"
        ) from error


def _track_file(log: Path) -> Path:
    return truth_file(log.parent).with_name(f"{log.stem}.csv")
