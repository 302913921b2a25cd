"""Choose which overlaps to match, match them, and solve for the navigation."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sonarkit.errors import InputError
from sonarkit.geometry import Poses, project, track_crs, transform_points
from sonarkit.model import LONGITUDE_LATITUDE
from sonarkit.mosaicking.drawing import Layer, draw
from sonarkit.navigation.control import ControlPoint, Place, Sample
from sonarkit.navigation.observations import Anchor, Ties
from sonarkit.navigation.overlaps import (
    Overlap,
    find_overlaps,
    nearest_strangers,
    worth_matching,
)
from sonarkit.navigation.solve import Solution, solve_navigation
from sonarkit.navigation.ties import Pass, find_ties
from sonarkit.pipeline.cleaning import Strip
from sonarkit.pipeline.settings import Settings
from sonarkit.pipeline.storage import key_of
from sonarkit.pipeline.work import Job, Work

# The share of a swath's width that is worth matching: as logged, and then as corrected so far.
_WIDTHS = (0.18, 0.3, 0.3)


@dataclass(frozen=True, eq=False)
class Alignment:
    """`reasons` says, for each line, why it has no trustworthy tie; "" if it has one."""

    solution: Solution
    ties: Ties
    reasons: list[str]


def align(strips: Sequence[Strip], crs: str | None, settings: Settings, work: Work) -> Alignment:
    """Match in rounds, each of which may show that further passes meet. `crs` is in metres."""
    stretches = [strip.stretch for strip in strips]
    with work.timing("solve"):
        ties = Ties()
        solution = solve_navigation(stretches, crs, ties)
    if not settings.align:
        return Alignment(solution, ties, [""] * len(solution.held))

    poses = [project(stretch.track, crs) for stretch in stretches]
    overlaps = find_overlaps(stretches, poses, settings.max_offset_m)
    matched: dict[Overlap, tuple[Ties, str]] = {}
    for width in _WIDTHS:
        with work.timing("match"):
            chosen = worth_matching(overlaps, stretches, poses, width)
            if matched or not chosen:
                untried = [overlap for overlap in overlaps if overlap not in matched]
                chosen += nearest_strangers(untried, _groups(solution))
            new = [overlap for overlap in dict.fromkeys(chosen) if overlap not in matched]
            matched |= zip(new, _match(new, strips, settings, work), strict=True)
        found = Ties.join([matched[overlap][0] for overlap in overlaps if overlap in matched])
        if len(found) > len(ties):
            with work.timing("solve"):
                ties = found
                solution = solve_navigation(stretches, crs, ties)
                poses = [project(solution.correct(i).track, crs) for i in range(len(strips))]
        elif width != _WIDTHS[0]:
            break
    return Alignment(solution, ties, _reasons(solution, matched))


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
        anchors.append(Anchor(*seen, *true, point.sigma_m))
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


def _match(
    overlaps: Sequence[Overlap], strips: Sequence[Strip], settings: Settings, work: Work
) -> list[tuple[Ties, str]]:
    jobs = []
    for overlap in overlaps:
        parts = (overlap.a, overlap.b)
        tracks = [strips[part.stretch].stretch.track[part.pings] for part in parts]
        # The pair's own map, so that its ties owe nothing to the rest of the survey.
        crs = track_crs(tracks[0])
        passes = []
        for part, track in zip(parts, tracks, strict=True):
            strip = strips[part.stretch]
            layer = strip.layer(project(track, crs), part.pings)
            finest_m = float(np.sqrt(layer.spacing_m * layer.step_m))
            passes.append(Pass(layer.poses, layer.reach_m, finest_m, partial(_draw, layer)))
        ingredients = [(strips[part.stretch].key, part.start, part.stop) for part in parts]
        path = work.folder / "ties" / key_of(ingredients, float(settings.max_offset_m))
        jobs.append(Job(path, partial(find_ties, *passes, settings.max_offset_m)))
    results = []
    for overlap, (ties, reason) in zip(overlaps, work.run("match", jobs, "Matching"), strict=True):
        a, b = overlap.a, overlap.b
        stretch = np.array([a.stretch, b.stretch])[ties.stretch]
        ties = replace(ties, stretch=stretch, ping=ties.ping + np.array([a.start, b.start]))
        results.append((ties, reason))
    return results


def _draw(
    layer: Layer, pings: slice, poses: Poses, shape: tuple[int, int], pixel_m: float
) -> np.ndarray:
    return draw([replace(layer[pings], poses=poses)], shape, pixel_m, mask_nadir=True)


def _groups(solution: Solution) -> np.ndarray:
    """A number for each line, the same for lines that ties join."""
    a, b = solution.tie_lines[solution.used].T
    graph = sparse.coo_array((np.ones(len(a)), (a, b)), shape=(len(solution.held),) * 2)
    return connected_components(graph, directed=False)[1]


def _reasons(solution: Solution, matched: dict[Overlap, tuple[Ties, str]]) -> list[str]:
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
