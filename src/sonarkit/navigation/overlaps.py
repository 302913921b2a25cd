"""Find which parts of which lines may have seen the same ground."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from sonarkit.geometry import Poses, path_length
from sonarkit.navigation.lines import Stretch

# Lengths are in reaches, the largest ground range.
_SECTION = 15.0
_STATION = 0.25
# A part that turns less than this cannot cover its own ground again.
_LEG_DEG = 100.0
# Where each station's swath is probed.
ACROSS = np.linspace(-0.95, 0.95, 20)
_ENOUGH_PASSES = 2
# The least share of a swath's width in which anything can be matched.
_THINNEST = 0.05
_FILE_CHANGE_S = 10.0


@dataclass(frozen=True)
class Part:
    """Pings `start:stop` of a stretch, all on one line. Lines count through the whole survey."""

    stretch: int
    line: int
    start: int
    stop: int

    @property
    def pings(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Overlap:
    """A section of a line, and a later pass that comes near it. It depends on those two alone."""

    a: Part
    b: Part
    distance_m: float


def find_overlaps(
    stretches: Sequence[Stretch], poses: Sequence[Poses], max_offset_m: float
) -> list[Overlap]:
    """Every pair whose swaths would meet if one were moved by up to `max_offset_m`.

    A line that crosses itself is paired with itself. `poses` are on a map in metres.
    """
    legs = list(_legs(stretches, poses))
    leg_of = np.repeat(np.arange(len(legs)), [len(pings) for _, pings, _ in legs])
    xy = np.vstack([poses[leg.stretch].xy[pings] for leg, pings, _ in legs])
    first_station = np.searchsorted(leg_of, np.arange(len(legs)))
    index, longest_reach = KDTree(xy), max(stretch.reach_m for stretch in stretches)
    overlaps = []
    for number, (leg, pings, along) in enumerate(legs):
        reach = stretches[leg.stretch].reach_m
        sections = math.ceil((along[-1] - along[0]) / (_SECTION * reach))
        for low, high in pairwise(np.linspace(0, len(pings) - 1, sections + 1, dtype=int)):
            section = Part(leg.stretch, leg.line, int(pings[low]), int(pings[high]) + 1)
            own = KDTree(poses[leg.stretch].xy[pings[low : high + 1]])
            found = index.query_ball_point(own.data, reach + longest_reach + max_offset_m)
            near = np.unique(np.concatenate(found))
            near = near[leg_of[near] > number]
            for other in np.unique(leg_of[near]):
                later, later_pings, later_along = legs[other]
                stations = near[leg_of[near] == other]
                distance, nearest = own.query(xy[stations])
                stations -= first_station[other]
                close = distance < reach + stretches[later.stretch].reach_m + max_offset_m
                lead_m = _lead_m(leg.stretch, later.stretch, stretches, poses)
                if lead_m is not None:
                    # Otherwise the track has merely gone on, and not come back.
                    run_m = np.abs(lead_m + later_along[stations] - along[low + nearest])
                    close &= run_m > 1.3 * distance + reach / 4
                if close.sum() > 1:
                    start, last = later_pings[stations[close][[0, -1]]].tolist()
                    part = Part(later.stretch, later.line, start, last + 1)
                    overlaps.append(Overlap(section, part, float(distance[close].min())))
    return overlaps


def worth_matching(
    overlaps: Sequence[Overlap], stretches: Sequence[Stretch], poses: Sequence[Poses], width: float
) -> list[Overlap]:
    """Those whose swaths meet under `poses`, less any that add nothing.

    Twenty passes over one wreck would otherwise make 190 pairs. One that shares less than `width`
    of a swath is taken only where there is no other. Crossing lines are counted apart from
    parallel ones, since they tell other things.
    """
    shared = []
    for overlap in overlaps:
        covered = _covered(overlap, stretches, poses)
        share = covered[covered.any(axis=1)].mean() if covered.any() else 0
        if share >= _THINNEST:
            a, b = (poses[p.stretch][(p.start + p.stop) // 2] for p in (overlap.a, overlap.b))
            group = overlap.a, abs(a.starboard @ b.starboard) < 0.8
            shared.append((overlap, covered, group, _ENOUGH_PASSES if share >= width else 1))
    passes: dict[tuple[Part, bool], np.ndarray] = defaultdict(lambda: np.zeros(1))
    chosen = []
    for overlap, covered, group, enough in sorted(shared, key=lambda entry: -entry[1].sum()):
        if (covered & (passes[group] < enough)).sum() > covered.sum() / 2:
            passes[group] = passes[group] + covered
            chosen.append(overlap)
    return chosen


def has_untied_ground(
    overlap: Overlap, tied_pings: np.ndarray, stretches: Sequence[Stretch], poses: Sequence[Poses]
) -> bool:
    """Whether much of what the passes share under `poses` is far from A's pings that have ties."""
    part = overlap.a
    shared = _covered(overlap, stretches, poses).max(axis=1)
    pose = poses[part.stretch]
    stations = pose.at(np.linspace(part.start, part.stop - 1, len(shared))[shared]).xy
    distance = KDTree(pose.at(tied_pings).xy).query(stations)[0]
    return bool((distance > stretches[part.stretch].reach_m / 2).sum() > len(stations) / 8)


def nearest_strangers(overlaps: Sequence[Overlap], group: np.ndarray) -> list[Overlap]:
    """For each section, the two nearest passes that ties have not yet put in its line's `group`."""
    taken: Counter[Part] = Counter()
    chosen = []
    for overlap in sorted(overlaps, key=lambda overlap: overlap.distance_m):
        if group[overlap.a.line] != group[overlap.b.line] and taken[overlap.a] < 2:
            taken[overlap.a] += 1
            chosen.append(overlap)
    return chosen


def common_ground(
    a: Poses, reach_a: float, b: Poses, reach_b: float
) -> tuple[np.ndarray, np.ndarray]:
    """Points [station, probe, 2] all over A's swath, and which of them lie in B's."""
    pings = np.linspace(0, len(a) - 1, 32)
    points = a.to_map(pings[:, None], reach_a * ACROSS)
    stations = b[np.linspace(0, len(b) - 1, min(len(b), 256), dtype=int)]
    distance, nearest = KDTree(stations.xy).query(points)
    ahead = ((points - stations.xy[nearest]) * stations.forward[nearest]).sum(axis=-1)
    beyond = ((nearest == 0) & (ahead < 0)) | ((nearest == len(stations) - 1) & (ahead > 0))
    return points, (distance < reach_b) & ~beyond


def _covered(overlap: Overlap, stretches: Sequence[Stretch], poses: Sequence[Poses]) -> np.ndarray:
    a, b = (
        (poses[p.stretch][p.pings], stretches[p.stretch].reach_m) for p in (overlap.a, overlap.b)
    )
    return common_ground(*a, *b)[1]


def _lead_m(a: int, b: int, stretches: Sequence[Stretch], poses: Sequence[Poses]) -> float | None:
    """How far along the track stretch B starts after A, if they are one unbroken run.

    Recorders start a new file every so many megabytes, in the middle of a line.
    """
    if a == b:
        return 0.0
    for first, second, sign in ((a, b, 1), (b, a, -1)):
        wait_s = stretches[second].track.time[0] - stretches[first].track.time[-1]
        jump_m = np.hypot(*(poses[second].xy[0] - poses[first].xy[-1]))
        if abs(wait_s) < _FILE_CHANGE_S and jump_m < stretches[a].reach_m / 4:
            return sign * float(path_length(poses[first].xy)[-1] + jump_m)
    return None


def _legs(
    stretches: Sequence[Stretch], poses: Sequence[Poses]
) -> Iterator[tuple[Part, np.ndarray, np.ndarray]]:
    """Lines cut where they have turned far, each with its stations' pings and distances."""
    line = 0
    for index, (stretch, pose) in enumerate(zip(stretches, poses, strict=True)):
        along = path_length(pose.xy)
        for start, stop in stretch.lines:
            count = math.ceil((along[stop - 1] - along[start]) / (_STATION * stretch.reach_m))
            even = np.linspace(along[start], along[stop - 1], count + 1)
            pings = np.unique(np.searchsorted(along, even).clip(start, stop - 1))
            course = np.degrees(np.unwrap(np.arctan2(*pose.starboard[pings].T)))
            while len(pings) > 1:
                swing = np.maximum.accumulate(course) - np.minimum.accumulate(course)
                end = max(int(np.searchsorted(swing, _LEG_DEG)), 2)
                leg = Part(index, line, int(pings[0]), int(pings[:end][-1]) + 1)
                yield leg, pings[:end], along[pings[:end]]
                pings, course = pings[end - 1 :], course[end - 1 :]
            line += 1
