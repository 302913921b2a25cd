"""Gather highlights into objects, and give each the shadow that lies down-range of it.

Everything here is in pixels, on one side of a sonar: rows are pings, and range grows with column.
"""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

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
# An object that gives no echo is drawn at most this wide.
_BODY_PX = 32
# No log odds count for more than this.
_SURE = 8.0
# Training scenes are far more crowded than a seabed, so the network's odds are this much too high.
_DOUBT = 1.0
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
        brightness: From 0.5 to 1, how surely its body is a highlight.
        area_px: Of its highlights and shadows.
    """

    rows: np.ndarray
    near: np.ndarray
    far: np.ndarray
    shadow_end: np.ndarray
    runs_off: np.ndarray
    blocked: np.ndarray
    certainty: float
    brightness: float
    area_px: int

    @property
    def has_shadow(self) -> bool:
        return bool((self.shadow_end > self.far).any())

    @property
    def score(self) -> float:
        """Certainty, discounted for a small or dull object and halved for one with no shadow."""
        size_px = self.area_px**0.5
        size = size_px / (size_px + _HALF_SCORE_PX)
        return self.certainty * size * self.brightness**0.5 / (2 - self.has_shadow)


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
        self.odds = np.zeros(len(first))
        boxes = [np.zeros((1, 5), np.int32)]
        for label in (HIGHLIGHT, SHADOW):
            _, regions, stats, _ = cv2.connectedComponentsWithStats(
                np.ascontiguousarray(labels == label).view(np.uint8)
            )
            chosen = self.label == label
            middles = self.row[chosen], (self.start + self.length // 2)[chosen]
            self.region[chosen] = regions[middles] + sum(map(len, boxes)) - 1
            self.odds[chosen] = np.minimum(odds[middles], _SURE)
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


def pair_up(found: Segmentation, aspect: float = 1.0, *, need_echo: bool) -> list[Pairing]:
    """Every object, those without a shadow included.

    `aspect` is a pixel's height over its width. Without `need_echo`, a shadow alone can be one.
    """
    runs = _with_dull_bodies(found, aspect, need_echo)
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


def _with_dull_bodies(found: Segmentation, aspect: float, need_echo: bool) -> _Runs:
    """An old hull or a weedy rock is barely brighter than the bed. Its shadow gives it away."""
    runs = _Runs(found.likeliest, found.odds, aspect)
    shadows = np.flatnonzero(runs.label == SHADOW)
    rows, start, length = runs.row[shadows], runs.start[shadows], runs.length[shadows]
    region = runs.region[shadows]
    tall = runs.region_rows[region]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(region, values)[region]

    def before(reach: int) -> tuple[np.ndarray, np.ndarray]:
        return rows[:, None], np.maximum(start[:, None] - 1 - np.arange(reach), 0)

    area = total(length)
    level = total(length * found.despeckled[rows, start + length // 2]) / area
    bare = ~np.isin(shadows, runs.followed(HIGHLIGHT, SHADOW, _DULL_TOP) + 1)
    across, long = aspect * tall, area / tall
    free = found.likeliest[before(_BODY_PX)] == BACKGROUND
    echo = np.nan_to_num(found.despeckled[before(_FAINT_REACH_PX)])
    faint = (echo > _FAINT) & free[:, :_FAINT_REACH_PX] & bare[:, None]
    lit = (total(faint.any(axis=1)) >= 0.3 * tall) & (level < _DEEP) & (area >= _LARGE_PX)
    body = np.pad(faint & lit[:, None], ((0, 0), (0, _BODY_PX - _FAINT_REACH_PX)))
    if not need_echo:
        # With no echo at all, the shadow must be as a compact object's: not a trough's, which
        # is thin, a dropout's, which is one long line, or a hollow's, whose far wall is bright.
        hollow = np.isin(shadows, runs.followed(SHADOW, HIGHLIGHT, _OPEN_HOLD))
        # Nor may it be the rest of another shadow, which a surface return has cut in two.
        resumed = np.isin(shadows, runs.followed(SHADOW, SHADOW, _OPEN_HOLD) + 1)
        alone = (
            (total(bare & ~resumed & free[:, 0]) > 0.6 * total(np.ones(len(rows))))
            & (total(hollow) < 0.3 * tall)
            & (level < _DEEP * total(echo[:, 2:].mean(axis=1)) / total(np.ones(len(rows))))
            & (tall > 1)
            & (across < 2 * _BODY_PX)
            & (0.3 * across < long)
            & (long < 15 * across)
        )
        # Most things are about as wide as they are long, and the shadow outlines the far half.
        body |= (alone & bare & ~lit)[:, None] & free & (np.arange(_BODY_PX) < across[:, None] / 2)
    run, step = np.nonzero(body)
    if not len(run):
        return runs
    labels, odds = found.likeliest.copy(), found.odds.copy()
    pixels = rows[run], before(_BODY_PX)[1][run, step]
    labels[pixels], odds[pixels] = HIGHLIGHT, (lit * runs.odds[shadows])[run]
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
    cast, last = _main_shadows(members, lit, runs.length[members], firsts)
    shaded = runs.label[last] == SHADOW

    def odds(chosen: np.ndarray) -> float:
        return float(runs.odds[chosen] @ runs.length[chosen] / runs.length[chosen].sum())

    brightness = certainty = expit(odds(members[lit]))
    if not lit.all():
        # A speck of light before a long cliff is no object, nor is a long line with a dark spot.
        sizes = runs.region_rows[runs.region[members]]
        in_step = min(2.5 * casts[members].sum() / sizes.max(), 1)
        if in_step < 1 and sizes[lit].max() > sizes[~lit].max():
            return _pairing(runs, members[lit], np.zeros_like(casts), runs_off, blocked)
        certainty = expit(odds(members[~lit]) + odds(members[lit]) / 2 - _DOUBT) * in_step
    return Pairing(
        rows,
        start[firsts],
        np.where(shaded, runs.start[cast], runs.stop[last]),
        runs.stop[last],
        shaded & runs_off[last],
        shaded & blocked[last],
        float(certainty),
        float(brightness),
        int(runs.length[members].sum()),
    )


def _main_shadows(
    members: np.ndarray, lit: np.ndarray, length: np.ndarray, firsts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the runs that begin and end the object's shadow, or else its last highlight.

    The object ends at its last long shadow. Shorter ones before that lie in its hold, and
    whatever is lit beyond merely stands in the shadow.
    """
    begins = ~lit & np.roll(lit, 1)
    begins[firsts] = ~lit[firsts]
    piece = begins.cumsum()
    dark = np.bincount(piece, length * ~lit)[piece] * begins
    longest = np.repeat(np.maximum.reduceat(dark, firsts), np.diff(firsts, append=len(members)))
    cast, last = (
        np.maximum.reduceat(np.where(chosen, members, 0), firsts)
        for chosen in (2 * dark >= longest, ~lit | (longest == 0))
    )
    return cast, last
