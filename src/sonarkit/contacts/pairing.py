"""Gather highlights into objects, and give each the shadow that lies down-range of it.

Everything here is in pixels, on one side of a sonar: rows are pings, and range grows with column.
"""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW
from sonarkit.segmentation import Segmentation

# Regions this close touch, for all that blur and speckle let us tell.
_TOUCHING_PX = 3
# An object's top can be as dull as the bed. It may be this wide, for each row that it is long.
_DULL_TOP = 0.7
# Highlights that share a shadow are one object if their gap is under this share of their sizes.
_SAME_OBJECT = 0.15
# A hull's far side may begin this far behind the shadow of its near side, for each row of length.
_OPEN_HOLD = 0.3
# Before a shadow this deep and this large, an echo this faint is a highlight. Seabed is 1.
_DEEP, _LARGE_PX, _FAINT = 0.4, 60, 1.3
_FAINT_REACH_PX = 6
# At this size in pixels, an object earns half of the score that its certainty allows.
_HALF_SCORE_PX = 6.0


@dataclass(frozen=True, eq=False)
class Pairing:
    """One object, row by row. Columns are pixel edges: pixel `i` spans `i` to `i + 1`.

    Attributes:
        near, far: Where the object begins and ends. Its shadow begins at `far`.
        shadow_end: Equal to `far` in a row without shadow.
        runs_off, blocked: Whether the shadow ends at the edge of the data, or on another object.
        certainty: From 0 to 1, that the regions are real and belong together.
        area_px: Of its highlights and shadows.
    """

    rows: np.ndarray
    near: np.ndarray
    far: np.ndarray
    shadow_end: np.ndarray
    runs_off: np.ndarray
    blocked: np.ndarray
    certainty: float
    area_px: int

    @property
    def has_shadow(self) -> bool:
        return bool((self.shadow_end > self.far).any())

    @property
    def score(self) -> float:
        """Certainty, discounted for a small object and halved for one without a shadow."""
        size_px = self.area_px**0.5
        return self.certainty * size_px / (size_px + _HALF_SCORE_PX) / (2 - self.has_shadow)


class _Runs:
    """Every stretch of highlight, shadow or no data in a row, in reading order."""

    def __init__(self, labels: np.ndarray, odds: np.ndarray, aspect: float) -> None:
        framed = np.pad(labels, ((0, 0), (1, 1)), constant_values=(BACKGROUND, NO_DATA)).ravel()
        edges = np.append(np.flatnonzero(framed[1:] != framed[:-1]) + 1, framed.size)
        marked = framed[edges[:-1]] != BACKGROUND
        first = edges[:-1][marked]
        self.label = framed[first]
        self.row, self.start = np.divmod(first - 1, labels.shape[1] + 2)
        self.length = np.diff(edges)[marked]
        self.stop = self.start + self.length
        # To the next run. Each row ends in no data, so a highlight or a shadow always has one.
        self.gap = np.roll(self.start, -1) - self.stop
        self.next_label = np.roll(self.label, -1)
        self.region = np.zeros(len(first), np.intp)
        self.chance = np.zeros(len(first))
        boxes = [np.zeros((1, 5), np.int32)]
        for label in (HIGHLIGHT, SHADOW):
            _, regions, stats, _ = cv2.connectedComponentsWithStats(
                np.ascontiguousarray(labels == label).view(np.uint8)
            )
            chosen = self.label == label
            middles = self.row[chosen], (self.start + self.length // 2)[chosen]
            self.region[chosen] = regions[middles] + sum(map(len, boxes)) - 1
            self.chance[chosen] = 1 / (1 + np.exp(-odds[middles]))
            boxes.append(stats[1:])
        left, top, width, self.region_rows, _ = np.concatenate(boxes).T
        bottom = top + self.region_rows
        self.region_box = np.column_stack([left, aspect * top, left + width, aspect * bottom])
        self._aspect = aspect

    def followed(self, label: int, by: int, slack: float) -> np.ndarray:
        """The runs of `label` that a run of `by` follows closely, for the size of their regions."""
        rows = self._aspect * self.region_rows[self.region]
        if label == HIGHLIGHT:
            # A shadow is as long as its whole object, but a highlight may be a speck of one.
            rows = np.minimum(rows, np.roll(rows, -1))
        close = self.gap <= _TOUCHING_PX + slack * rows
        return np.flatnonzero((self.label == label) & (self.next_label == by) & close)


class _Objects:
    """Sets of highlight regions, each with its bounding box."""

    def __init__(self, boxes: np.ndarray) -> None:
        self._parent = list(range(len(boxes)))
        self._box = boxes.tolist()

    def of(self, region: int) -> int:
        while self._parent[region] != region:
            self._parent[region] = region = self._parent[self._parent[region]]
        return region

    def size(self, region: int) -> float:
        left, top, right, bottom = self._box[self.of(region)]
        return max(right - left, bottom - top)

    def join_if_near(self, first: int, second: int) -> bool:
        first, second = self.of(first), self.of(second)
        a, b = self._box[first], self._box[second]
        gap = max(a[0] - b[2], b[0] - a[2], a[1] - b[3], b[1] - a[3])
        if gap > _TOUCHING_PX + _SAME_OBJECT * (self.size(first) + self.size(second)):
            return False
        self._parent[second] = first
        self._box[first] = [*map(min, a[:2], b[:2]), *map(max, a[2:], b[2:])]
        return True


def pair_up(found: Segmentation, aspect: float = 1.0) -> list[Pairing]:
    """Every object, those without a shadow included. `aspect` is a pixel's height over its width."""
    runs = _with_faint_highlights(found, aspect)
    casting = runs.followed(HIGHLIGHT, SHADOW, _DULL_TOP)
    owner = _owners(runs, casting)
    owned = np.flatnonzero(owner)
    owned = owned[np.argsort(owner[owned], kind="stable")]
    # What comes after a shadow decides whether its whole length was seen.
    touches = runs.gap < _TOUCHING_PX
    runs_off = touches & (runs.next_label == NO_DATA)
    blocked = touches & (runs.next_label == HIGHLIGHT) & (np.roll(owner, -1) != owner)
    casts = np.isin(np.arange(len(owner)), casting)
    return [
        _pairing(runs, members, casts, runs_off, blocked)
        for members in np.split(owned, np.flatnonzero(np.diff(owner[owned])) + 1)
        if len(members)
    ]


def _with_faint_highlights(found: Segmentation, aspect: float) -> _Runs:
    """An old hull or a weedy rock is barely brighter than the bed. Its shadow gives it away."""
    runs = _Runs(found.labels, found.odds, aspect)
    unexplained = runs.label == SHADOW
    unexplained[runs.followed(HIGHLIGHT, SHADOW, _DULL_TOP) + 1] = False
    bare = np.flatnonzero(unexplained & (runs.start >= _FAINT_REACH_PX))
    rows, region, length = runs.row[bare], runs.region[bare], runs.length[bare]
    middles = rows, runs.start[bare] + length // 2
    before = rows[:, None], runs.start[bare, None] - 1 - np.arange(_FAINT_REACH_PX)
    echo = np.nan_to_num(found.despeckled[before])
    bright = (echo > _FAINT) & (found.labels[before] == BACKGROUND)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(region, values)[region]

    area = total(length)
    deep = total(length * found.despeckled[middles]) < _DEEP * area
    lit = total(bright.any(axis=1)) >= 0.3 * runs.region_rows[region]
    run, step = np.nonzero(bright & (deep & lit & (area >= _LARGE_PX))[:, None])
    if not len(run):
        return runs
    labels, odds, faint = found.labels.copy(), found.odds.copy(), (rows[run], before[1][run, step])
    labels[faint], odds[faint] = HIGHLIGHT, found.odds[middles][run]
    return _Runs(labels, odds, aspect)


def _owners(runs: _Runs, casting: np.ndarray) -> np.ndarray:
    """The object that each run belongs to, or 0."""
    objects = _Objects(runs.region_box)
    in_line = runs.followed(HIGHLIGHT, HIGHLIGHT, _DULL_TOP / 2)
    for pair in sorted(_linked(runs, in_line, in_line + 1)):
        objects.join_if_near(*pair)
    ending = runs.followed(SHADOW, HIGHLIGHT, _OPEN_HOLD)
    neighbours = defaultdict(list)
    for shadow, highlight in _linked(runs, casting + 1, casting) | _linked(
        runs, ending, ending + 1
    ):
        neighbours[shadow].append(highlight)
    # An object that has grown reaches further, so go round twice.
    for _, highlights in 2 * sorted(neighbours.items()):
        kept: list[int] = []
        for highlight in sorted(highlights, key=lambda region: (-objects.size(region), region)):
            if not any(objects.join_if_near(other, highlight) for other in kept):
                kept.append(highlight)

    object_of = np.array([objects.of(region) for region in range(len(runs.region_box))])
    owner = np.where(runs.label == HIGHLIGHT, object_of[runs.region], 0)
    owner[casting + 1] = owner[casting]
    # A shadow that one object alone casts, along much of its side, is all that object's.
    shadows, regions = runs.region[casting + 1], len(object_of)
    lowest, highest = np.full(regions, regions), np.zeros(regions, int)
    np.minimum.at(lowest, shadows, owner[casting])
    np.maximum.at(highest, shadows, owner[casting])
    whole = (lowest == highest) & (4 * np.bincount(shadows, minlength=regions) >= runs.region_rows)
    return np.where(whole[runs.region], highest[runs.region], owner)


def _linked(runs: _Runs, first: np.ndarray, second: np.ndarray) -> set[tuple[int, int]]:
    return set(zip(runs.region[first].tolist(), runs.region[second].tolist(), strict=True))


def _pairing(
    runs: _Runs, members: np.ndarray, casts: np.ndarray, runs_off: np.ndarray, blocked: np.ndarray
) -> Pairing:
    # A shadow spills into rows beside its object, far down-range. Those rows say nothing of it.
    cast_from = runs.start[members[casts[members]] + 1].max(initial=0)
    lit_rows = runs.row[members[runs.label[members] == HIGHLIGHT]]
    members = members[np.isin(runs.row[members], lit_rows) | (runs.start[members] <= cast_from + 1)]
    row, start, lit = runs.row[members], runs.start[members], runs.label[members] == HIGHLIGHT
    rows, firsts = np.unique(row, return_index=True)
    last = members[np.append(firsts[1:], len(members)) - 1]
    shaded = runs.label[last] == SHADOW
    # The object ends where the first shadow behind its last highlight in the row begins.
    lit_until = np.maximum.reduceat(np.where(lit, runs.stop[members], 0), firsts)
    behind = ~lit & (start >= lit_until[np.searchsorted(rows, row)])
    shadow_start = np.minimum.reduceat(np.where(behind, start, start.max()), firsts)

    def chance(chosen: np.ndarray) -> float:
        return float(runs.chance[chosen] @ runs.length[chosen] / runs.length[chosen].sum())

    certainty = chance(members[lit])
    if not lit.all():
        # A speck of light before a long cliff is no object, nor is a long line with a dark spot.
        longest = runs.region_rows[runs.region[members]].max()
        in_step = min(2.5 * casts[members].sum() / longest, 1)
        certainty = (certainty * chance(members[~lit])) ** 0.5 * in_step
    return Pairing(
        rows,
        start[firsts],
        np.where(shaded, shadow_start, lit_until),
        runs.stop[last],
        shaded & runs_off[last],
        shaded & blocked[last],
        float(certainty),
        int(runs.length[members].sum()),
    )
