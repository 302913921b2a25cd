"""Solve for the navigation from the ties and the control points."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonarkit.errors import InputError
from sonarkit.geometry import Poses, project, transform_points
from sonarkit.model import LONGITUDE_LATITUDE
from sonarkit.navigation.control import ControlPoint, Place, Sample
from sonarkit.navigation.observations import Anchor, Ties
from sonarkit.navigation.solve import Solution, solve_navigation
from sonarkit.pipeline.cleaning import Strip
from sonarkit.pipeline.pairs import Matched, match_overlaps
from sonarkit.pipeline.settings import Settings
from sonarkit.pipeline.work import Work


@dataclass(frozen=True, eq=False)
class Alignment:
    """`reasons` says, for each line, why it has no trustworthy tie; "" if it has one."""

    solution: Solution
    ties: Ties
    reasons: list[str]


def align(strips: Sequence[Strip], crs: str | None, settings: Settings, work: Work) -> Alignment:
    """Find the ties and solve. `crs` is in metres."""
    with work.timing("match"):
        matched = match_overlaps(strips, crs, settings.max_offset_m, work) if settings.align else {}
    ties = Ties.join([own for own, _ in matched.values()])
    with work.timing("solve"):
        solution = solve_navigation([strip.stretch for strip in strips], crs, ties)
    reasons = _reasons(solution, matched) if settings.align else [""] * len(solution.held)
    return Alignment(solution, ties, reasons)


def hold_to_control(
    alignment: Alignment,
    points: Sequence[ControlPoint],
    strips: Sequence[Strip],
    map_crs: str | None,
    work: Work,
) -> Alignment:
    """Solve again with the control points. Their x and y are on the mosaic's map, `map_crs`."""
    free = alignment.solution
    crs = free.model.crs
    poses = [project(free.correct(index).track, crs) for index in range(len(strips))]
    anchors = []
    for point in points:

        def on_map(place: Place, name: str = point.name) -> np.ndarray:
            if place.in_degrees and crs is None:
                raise InputError(
                    f"control point {name} is in degrees but the logs are not; give x, y"
                )
            source = LONGITUDE_LATITUDE if place.in_degrees else map_crs
            return transform_points(np.array([[place.x, place.y]]), source, crs)[0]

        if isinstance(point.seen, Sample):
            seen = _find_sample(point.seen, strips)
        else:
            seen = _find_place(on_map(point.seen), poses, strips)
        if seen is None:
            raise InputError(f"control point {point.name} was seen on no line; check its row")
        true = on_map(point.true)
        distance_m = np.hypot(*(poses[seen[0]].to_map(*seen[1:]) - true))
        if not distance_m < 1000:
            raise InputError(
                f"control point {point.name} is {distance_m / 1000:,.1f} km from where it was "
                "seen; check its row, and the order of its coordinates"
            )
        anchors.append(Anchor(*seen, true[0], true[1], point.sigma_m))
    solution = solve_navigation(free.model.stretches, crs, alignment.ties, anchors)
    for point, used in zip(points, solution.used[len(alignment.ties) :], strict=True):
        if not used:
            work.warn(f"control point {point.name} disagrees with the rest and was not used")
    reasons = [
        reason * (not held) for reason, held in zip(alignment.reasons, solution.held, strict=True)
    ]
    return Alignment(solution, alignment.ties, reasons)


def _find_sample(sample: Sample, strips: Sequence[Strip]) -> tuple[int, float, float] | None:
    for index, strip in enumerate(strips):
        stretch = strip.stretch
        ping = sample.ping - stretch.first_ping
        # A name copied from our own tables may have a quote to keep it from being a formula.
        named = strip.source.name in (sample.file, sample.file.removeprefix("'"))
        if named and 0 <= ping < len(stretch) and abs(sample.across_m) <= stretch.reach_m:
            return index, ping, sample.across_m
    return None


def _find_place(
    xy: np.ndarray, poses: Sequence[Poses], strips: Sequence[Strip]
) -> tuple[int, float, float] | None:
    """The pass that the mosaic most likely shows there: the one that saw it at mid-range."""
    seen = []
    for index, (pose, strip) in enumerate(zip(poses, strips, strict=True)):
        if np.hypot(*(pose.xy - xy).T).min() < strip.stretch.reach_m:
            (ping,), (across_m,) = pose.from_map(xy)
            if np.isfinite(ping):
                seen.append(
                    (abs(abs(across_m) / strip.stretch.reach_m - 0.3), index, ping, across_m)
                )
    return min(seen)[1:] if seen else None


def _reasons(solution: Solution, matched: Matched) -> list[str]:
    given: dict[int, Counter[str]] = defaultdict(Counter)
    for overlap, (ties, reason) in matched.items():
        for part in (overlap.a, overlap.b):
            # What the nearest passes say counts for most.
            given[part.line]["its ties disagree with one another" if len(ties) else reason] += int(
                1000 / (1 + overlap.distance_m)
            )
    return [
        ""
        if held
        else given[line].most_common(1)[0][0]
        if given[line]
        else "it overlaps no other line"
        for line, held in enumerate(solution.held)
    ]
