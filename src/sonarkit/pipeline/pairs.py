"""Choose which pairs of passes to match, and match them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sonarkit.geometry import Poses, project, track_crs
from sonarkit.model import Track
from sonarkit.mosaicking.drawing import Layer, draw
from sonarkit.navigation.observations import Ties
from sonarkit.navigation.overlaps import (
    Overlap,
    find_overlaps,
    has_untied_ground,
    nearest_strangers,
    worth_matching,
)
from sonarkit.navigation.solve import solve_navigation
from sonarkit.navigation.ties import Pass, find_ties, find_ties_nearby
from sonarkit.pipeline.cleaning import Strip
from sonarkit.pipeline.storage import key_of
from sonarkit.pipeline.work import Job, Work

# The ties of each pair that was tried, or none and the reason.
Matched = dict[Overlap, tuple[Ties, str]]

# The share of a swath's width below which an overlap is thin: as logged, then as corrected so far.
_WIDTHS = (0.18, 0.3, 0.3)


@dataclass(frozen=True, eq=False)
class _Guess:
    """The navigation as the ties so far have it.

    Attributes:
        group: A number for each line, the same for lines that ties join.
        believed: Each pair's ties, less the false ones.
    """

    tracks: list[Track]
    poses: list[Poses]
    group: np.ndarray
    believed: dict[Overlap, Ties]


def match_overlaps(
    strips: Sequence[Strip], crs: str | None, max_offset_m: float, work: Work
) -> Matched:
    """Search widely in rounds, each of which may show that further passes meet, and then closely.

    A wide search starts from the logged tracks, so its ties survive the adding of a line.
    """
    stretches = [strip.stretch for strip in strips]
    logged = [stretch.track for stretch in stretches]
    match = partial(_match, strips, float(max_offset_m), work)
    matched: Matched = {}
    guess = _guess(strips, crs, matched, work)
    overlaps = find_overlaps(stretches, guess.poses, max_offset_m)
    for width in _WIDTHS:
        chosen = worth_matching(overlaps, stretches, guess.poses, width)
        untried = [overlap for overlap in overlaps if overlap not in matched]
        strangers = nearest_strangers(untried, guess.group) if matched or not chosen else []
        # Passes that do not even seem to meet get a full search only where no others do.
        busy = {overlap.a for overlap in (*matched, *chosen)}
        chosen += [overlap for overlap in strangers if overlap.a not in busy]
        new = match(find_ties, [overlap for overlap in chosen if overlap not in matched], logged)
        new |= match(find_ties, [o for o in strangers if o not in new], logged, quick=True)
        matched |= new
        if any(len(ties) for ties, _ in new.values()):
            guess = _guess(strips, crs, matched, work)
        elif width != _WIDTHS[0]:
            break

    if not any(map(len, guess.believed.values())):
        return matched
    believed = dict.fromkeys(matched, Ties()) | guess.believed
    again = [
        overlap
        for overlap, ties in believed.items()
        if has_untied_ground(overlap, ties.ping[:, 0], stretches, guess.poses)
    ]
    closer = match(find_ties_nearby, again, guess.tracks)
    return matched | {o: closer[o] for o in again if len(closer[o][0]) > len(believed[o])}


def _guess(strips: Sequence[Strip], crs: str | None, matched: Matched, work: Work) -> _Guess:
    found = [ties for ties, _ in matched.values()]
    with work.timing("solve"):
        stretches = [strip.stretch for strip in strips]
        solution = solve_navigation(stretches, crs, Ties.join(found), rough=True)
        tracks = [solution.correct(index).track for index in range(len(strips))]
    a, b = solution.tie_lines[solution.used].T
    graph = sparse.coo_array((np.ones(len(a)), (a, b)), shape=(len(solution.held),) * 2)
    used = np.split(solution.used, np.cumsum([len(ties) for ties in found], dtype=int))[:-1]
    return _Guess(
        tracks,
        [project(track, crs) for track in tracks],
        connected_components(graph, directed=False)[1],
        {overlap: ties[own] for overlap, ties, own in zip(matched, found, used, strict=True)},
    )


def _match(
    strips: Sequence[Strip],
    max_offset_m: float,
    work: Work,
    find: Callable[..., tuple[Ties, str]],
    overlaps: Sequence[Overlap],
    whole_tracks: Sequence[Track],
    **options: bool,
) -> Matched:
    jobs = []
    for overlap in overlaps:
        parts = (overlap.a, overlap.b)
        tracks = [whole_tracks[part.stretch][part.pings] for part in parts]
        # The pair's own map, so that its ties owe nothing to the rest of the survey.
        crs = track_crs(tracks[0])
        passes = [
            _pass(strips[part.stretch].layer(project(track, crs), part.pings))
            for part, track in zip(parts, tracks, strict=True)
        ]
        rows = [(strips[part.stretch].key, part.start, part.stop) for part in parts]
        key = key_of(find.__name__, rows, tracks, max_offset_m, *options.items())
        jobs.append(
            Job(work.folder / "ties" / key, partial(find, *passes, max_offset_m, **options))
        )
    matched = {}
    for overlap, (ties, reason) in zip(overlaps, work.run("match", jobs, "Matching"), strict=True):
        a, b = overlap.a, overlap.b
        stretch = np.array([a.stretch, b.stretch])[ties.stretch]
        ties = replace(ties, stretch=stretch, ping=ties.ping + np.array([a.start, b.start]))
        matched[overlap] = ties, reason
    return matched


def _pass(layer: Layer) -> Pass:
    finest_m = float(np.sqrt(layer.spacing_m * layer.step_m))
    return Pass(layer.poses, layer.reach_m, finest_m, partial(_draw, layer))


def _draw(
    layer: Layer, pings: slice, poses: Poses, shape: tuple[int, int], pixel_m: float
) -> np.ndarray:
    return draw([replace(layer[pings], poses=poses)], shape, pixel_m, mask_nadir=True)
