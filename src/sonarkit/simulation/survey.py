"""Simulate a side-scan survey as XTF logs, with the truth beside them.

The geodesy here shares nothing with `sonarkit.geometry`, so that each checks the other.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pyproj import Geod

from sonarkit.errors import InputError, OptionError
from sonarkit.io.output import PathLike
from sonarkit.io.xtf_writer import write_xtf
from sonarkit.model import LONGITUDE_LATITUDE, Swath, Track
from sonarkit.progress import counted
from sonarkit.simulation.noise import wiggle
from sonarkit.simulation.objects import Target
from sonarkit.simulation.survey_ground import Ground, make_ground
from sonarkit.simulation.survey_lines import (
    PATTERNS,
    Course,
    NavigationErrors,
    drift,
    follow,
    lay_lines,
    path_length,
)
from sonarkit.simulation.survey_pings import Flaws, Recorder
from sonarkit.simulation.survey_truth import (
    SurveyTruth,
    TrueObject,
    load_truth,
    remove_survey,
    save_truth,
    truth_file,
)
from sonarkit.threads import parallel_iter

__all__ = [
    "PATTERNS",
    "Flaws",
    "NavigationErrors",
    "SurveyTruth",
    "TrueObject",
    "lay_lines",
    "load_truth",
    "simulate_survey",
]

MAX_PINGS = 2_000_000

_START_TIME = 1_718_444_400.0
_BETWEEN_LINES_S = 60
_BLOCK_SAMPLES = 500_000
_SAND_COUNTS = 1500.0
_FREQUENCY_KHZ = 600.0


@dataclass(frozen=True, eq=False)
class _Line:
    time: np.ndarray
    true: Course
    logged: Course
    z_m: np.ndarray


def simulate_survey(
    folder: PathLike,
    paths: Sequence[np.ndarray] | None = None,
    *,
    errors: NavigationErrors | None = None,
    origin: tuple[float, float] = (11.45, 58.25),
    seabed: str | Sequence[str] = ("boulders", "ripples", "patches"),
    objects: int | Sequence[Target] = 6,
    range_m: float = 40.0,
    samples: int = 512,
    altitude_m: float = 6.0,
    speed_m_s: float = 1.5,
    ping_rate_hz: float = 15.0,
    looks: float = 1.5,
    noise_db: float = -22.0,
    flaws: Flaws | None = None,
    seed: int = 0,
) -> SurveyTruth:
    """Write `line01.xtf` and so on, one for each path, and the truth in `folder/truth`.

    Pings are streamed to disk, so a survey may be far larger than memory. An earlier simulated
    survey in the folder is replaced; any other log of the same name is refused.

    Args:
        paths: (N, 2) points in metres east and north of `origin`. By default, `lay_lines()`.
        origin: Longitude and latitude.
        seabed: Kinds from `SEABED_KINDS`. "flat" alone is featureless.
        objects: How many to place within view, or targets with x east and y north in metres.
        range_m, samples: Of each side.
        altitude_m: Above the bed's mean level.
        looks: Of the speckle. More is smoother.
        noise_db: The receiver's noise, against plain sand half-way out.
    """
    paths = [np.asarray(path, float) for path in (lay_lines() if paths is None else paths)]
    errors, flaws = errors or NavigationErrors(), flaws or Flaws()
    recorder = Recorder(range_m, samples, altitude_m, looks, noise_db, flaws)
    _check(paths, origin, recorder, speed_m_s, ping_rate_hz, seed)
    digits = max(len(str(len(paths))), 2)
    logs = [Path(folder) / f"line{n:0{digits}}.xtf" for n in range(1, len(paths) + 1)]
    earlier = load_truth(folder).logs if truth_file(folder).exists() else []
    if foreign := [log for log in logs if log.exists() and log not in earlier]:
        raise InputError(f"{foreign[0]} is not from a simulated survey; choose another folder")

    lines: list[_Line] = []
    for index, path in enumerate(paths):
        start = math.ceil(lines[-1].time[-1]) + _BETWEEN_LINES_S if lines else _START_TIME
        rng = np.random.default_rng([seed, 2, index])
        lines.append(_sail(path, start, speed_m_s, ping_rate_hz, recorder, errors, rng))
    ground = make_ground(
        [line.true for line in lines],
        seabed,
        objects,
        range_m=range_m,
        altitude_m=altitude_m,
        slope_deg=flaws.slope_deg,
        seed=seed,
    )
    truth = SurveyTruth(logs, [], [], errors, (float(origin[0]), float(origin[1])))
    for line in lines:
        true_altitude_m = line.z_m - ground.height_under(line.true.xy)
        truth.tracks.append(_on_earth(line.true, line.time, true_altitude_m, truth))
    truth.objects.extend(_objects_in_view(ground, lines, recorder, truth))

    # With the old logs gone and the truth written first, a run that is cut short can be repeated.
    remove_survey(folder, earlier)
    save_truth(truth, folder)
    for index, line in enumerate(counted(lines, "Simulating lines", len(lines))):
        logged_altitude_m = truth.tracks[index].altitude_m * (1 + flaws.altitude_error)
        track = _on_earth(line.logged, line.time, logged_altitude_m, truth)
        blocks = _record(line, track, ground, recorder, [seed, 3, index])
        write_xtf(blocks, logs[index], gain=_SAND_COUNTS)
    return truth


def _check(
    paths: list[np.ndarray],
    origin: tuple[float, float],
    recorder: Recorder,
    speed_m_s: float,
    ping_rate_hz: float,
    seed: int,
) -> None:
    if not paths or not all(
        path.ndim == 2 and path.shape[1] == 2 and 1 <= path_length(path) < math.inf
        for path in paths
    ):
        raise OptionError("each path must be (N, 2) points in metres, and at least 1 m long")
    for name, value, low, high in (
        ("longitude", origin[0], -180, 180),
        ("latitude", origin[1], -89, 89),
        ("range_m", recorder.range_m, 2, 1000),
        ("samples", recorder.samples, 32, 32_768),
        ("altitude_m", recorder.altitude_m, 0.5, 0.9 * recorder.range_m),
        ("speed_m_s", speed_m_s, 0.01, 20),
        ("ping_rate_hz", ping_rate_hz, 0.5, 100),
        ("looks", recorder.looks, 1, 64),
        ("noise_db", recorder.noise_db, -200, 40),
        ("seed", seed, 0, math.inf),
    ):
        if not low <= value <= high:
            raise OptionError(f"{name} must be from {low:g} to {high:g}, not {value}")
    length_m = sum(map(path_length, paths))
    if length_m * max(ping_rate_hz / speed_m_s, 4) > MAX_PINGS:
        raise OptionError(
            f"{length_m / 1000:,.0f} km of line is past the limit of {MAX_PINGS:,} pings or "
            "500 km; ask for fewer or shorter lines"
        )


def _sail(
    path: np.ndarray,
    start: float,
    speed_m_s: float,
    ping_rate_hz: float,
    recorder: Recorder,
    errors: NavigationErrors,
    rng: np.random.Generator,
) -> _Line:
    step_m = speed_m_s / ping_rate_hz
    pings = max(round(path_length(path) / step_m), 2)
    # XTF keeps hundredths of a second, so the sonar pings on them.
    elapsed_s = np.round(np.arange(pings) / ping_rate_hz, 2)
    yaw_deg = recorder.flaws.yaw_deg * wiggle(pings, 6 * ping_rate_hz, rng)
    heave_m = recorder.flaws.heave_m * wiggle(pings, 5 * ping_rate_hz, rng)
    true, fixed = (follow(path, (elapsed_s - age) * speed_m_s) for age in (0, errors.latency_s))
    true = replace(true, heading_deg=true.heading_deg + yaw_deg)
    fix_yaw_deg = np.interp(elapsed_s - errors.latency_s, elapsed_s, yaw_deg)
    ahead = replace(fixed, heading_deg=fixed.heading_deg + fix_yaw_deg).towards(0)
    logged_xy = fixed.xy + errors.layback_m * ahead + drift(pings, step_m, errors.drift_m, rng)
    logged = Course(logged_xy, true.heading_deg + errors.heading_bias_deg)
    return _Line(start + elapsed_s, true, logged, recorder.altitude_m + heave_m)


def _on_earth(
    course: Course, time: np.ndarray, altitude_m: np.ndarray, truth: SurveyTruth
) -> Track:
    """Headings from true north are the bearings of points one metre ahead."""
    longitude, latitude = truth.to_lonlat(*course.xy.T)
    ahead = truth.to_lonlat(*(course.xy + course.towards(0)).T)
    heading_deg = Geod(ellps="WGS84").inv(longitude, latitude, *ahead)[0] % 360
    return Track(time, longitude, latitude, heading_deg, altitude_m, LONGITUDE_LATITUDE)


def _objects_in_view(
    ground: Ground, lines: list[_Line], recorder: Recorder, truth: SurveyTruth
) -> Iterator[TrueObject]:
    xy = np.concatenate([line.true.xy[::8] for line in lines])
    for index, x_m, y_m in ground.targets_near(xy, recorder.range_m):
        target = ground.seabed.targets[index]
        longitude, latitude = map(float, truth.to_lonlat(x_m, y_m))
        length_m, width_m, height_m = map(float, (target.length_m, target.width_m, target.height_m))
        placed = index < ground.placed
        yield TrueObject(longitude, latitude, length_m, width_m, height_m, target.kind, placed)


def _record(
    line: _Line, track: Track, ground: Ground, recorder: Recorder, seed: list[int]
) -> Iterator[Swath]:
    size = max(_BLOCK_SAMPLES // (2 * recorder.samples), 64)

    def block(start: int) -> Swath:
        pings = slice(start, start + size)
        course = Course(line.true.xy[pings], line.true.heading_deg[pings])
        rng = np.random.default_rng([*seed, start])
        samples = recorder.record(ground, course, line.z_m[pings], rng)
        spacing_m = np.full(len(samples), recorder.spacing_m)
        return Swath(samples, spacing_m, track[pings], frequency_khz=_FREQUENCY_KHZ)

    return parallel_iter(block, range(0, len(track), size), "Simulating blocks of pings")
