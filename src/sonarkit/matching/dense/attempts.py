"""One try at a match: search, refine the best few places, and gather the evidence for the best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonarkit.matching.dense import verdict
from sonarkit.matching.dense.descriptors import Described, Describer
from sonarkit.matching.dense.gradients import describe_by_formula
from sonarkit.matching.dense.landmarks import match_landmarks
from sonarkit.matching.dense.refinement import (
    overlap_box,
    polish,
    recentred,
    settle,
    shared_points,
    stretch,
    under_other_looks,
)
from sonarkit.matching.dense.search import Candidate, find_candidates, search_strides
from sonarkit.matching.dense.steering import OPPOSITE_LOOKS, OTHER_LOOKS, SAME_LOOK, STRIDE_PX
from sonarkit.matching.dense.windows import Comparison, Fit, compare
from sonarkit.matching.registration import Search, rotation_deg_of, scale_of
from sonarkit.nets import load_network
from sonarkit.threads import parallel_map

_ONE_TILE_PIXELS = 640 * 640
_MOST_CANDIDATES = 10
_WORTH_REFINING = 0.7
# By `Search.opposite_looks`. Opposite looks can pass for the same look a little to one side, and
# the reverse is rarer. Sediment is as bright from either side, so neither is ever ruled out.
_SAME_LOOK_WORTH = {None: 0.93, True: 0.7, False: 1.4}
_SAME_PLACE_PX = 6.0
_WELL_AGREED = 0.7
_NEXT_RIPPLE_PX = 20.0


@dataclass(frozen=True, eq=False)
class Attempt:
    """The best fit of one search, compared at the finest stride.

    `evidence` is what the confidence rests on. A pattern of landmarks has none of that kind.
    """

    comparison: Comparison
    confidence: float
    evidence: verdict.Evidence | None = None


def attempts(
    a: np.ndarray, b: np.ndarray, search: Search, weights: str | Path | None = None
) -> Iterator[Attempt]:
    """The network's descriptors at ever finer strides, their landmarks, and then the formulas."""
    network = load_network("dense", weights)
    described = _describe_both(a, b, lambda image: network(image[None, None])[0])
    learned = None
    for learned in _searches(*described, search, None):
        yield learned
    if attempt := _by_landmarks(*described, search):
        yield attempt
    # Both sets together would double the memory.
    del described
    yield from _searches(*_describe_both(a, b, describe_by_formula), search, learned)


def _searches(
    a: Described, b: Described, search: Search, other: Attempt | None
) -> Iterator[Attempt]:
    for stride in search_strides(a, b, search):
        if attempt := _attempt(a, b, search, stride, other):
            yield attempt


def _by_landmarks(a: Described, b: Described, search: Search) -> Attempt | None:
    pattern = match_landmarks(a, b, search)
    if pattern is None or pattern.confidence < verdict.ACCEPTED_CONFIDENCE:
        return None
    box = overlap_box(a, b, Fit(pattern.matrix))
    settled = [
        recentred(a, b, compare(a, b, Fit(pattern.matrix, look), STRIDE_PX, 2, box))
        for look in (SAME_LOOK, OPPOSITE_LOOKS, OTHER_LOOKS)
    ]
    best = _best_allowed(a, b, settled, search)
    if best is None:
        return None
    wide = compare(a, b, polish(a, b, best), STRIDE_PX, verdict.WIDE_RADIUS_CELLS, box)
    return Attempt(wide, pattern.confidence)


def _describe_both(
    a: np.ndarray, b: np.ndarray, describe: Describer
) -> tuple[Described, Described]:
    def prepare(values: np.ndarray) -> Described:
        described = Described(values, describe)
        described.at(STRIDE_PX), described.at(2 * STRIDE_PX)
        return described

    # Large images keep the threads busy with their own tiles.
    large = max(a.size, b.size) > 2 * _ONE_TILE_PIXELS
    first, second = map(prepare, (a, b)) if large else parallel_map(prepare, [a, b])
    return first, second


def _attempt(
    a: Described, b: Described, search: Search, stride: int, other: Attempt | None
) -> Attempt | None:
    """`other` is what the other kind of descriptor found."""
    candidates = _distinct(a, b, find_candidates(a, b, search, stride), stride)
    for image in (a, b):
        # Made here, so that the threads below do not both make it.
        image.at(max(stride // 2, STRIDE_PX))
    settled = parallel_map(lambda each: recentred(a, b, settle(a, b, each, stride)), candidates)
    best = _best_allowed(a, b, settled, search)
    if best is None:
        return None
    settled += under_other_looks(a, b, best)
    best = _best_allowed(a, b, settled, search) or best
    fit = polish(a, b, best)
    points = shared_points(a, b, fit)
    if len(points) == 0:
        return None

    apart_px = np.array([_apart_px(points, best.fit, each.fit) for each in settled])
    shares = np.array([_worth(each, search) for each in settled]) / _worth(best, search)
    far = apart_px > max(_NEXT_RIPPLE_PX, stride)
    near = ~far & (apart_px > max(_SAME_PLACE_PX, stride / 2))
    rival, seconded = float(shares[far].max(initial=0)), False
    if other is not None:
        seconded = _apart_px(points, fit, other.comparison.fit) < _NEXT_RIPPLE_PX / 2
        rival = rival if seconded else max(rival, other.confidence)
    wide = compare(a, b, fit, STRIDE_PX, verdict.WIDE_RADIUS_CELLS, overlap_box(a, b, fit))
    evidence = verdict.weigh(
        wide,
        score=best.score,
        rival=rival,
        twin=float(shares[near].max(initial=0)),
        seconded=seconded,
    )
    if other is not None and seconded and other.confidence > 0.5:
        # The formulas are the more misled by shadows, so they only confirm the network's fit.
        wide = other.comparison
    elif evidence.confidence >= verdict.ACCEPTED_CONFIDENCE and evidence.agreement < _WELL_AGREED:
        wide = stretch(a, b, wide)
    return Attempt(wide, evidence.confidence, evidence)


def _worth(comparison: Comparison, search: Search) -> float:
    same = comparison.fit.look == SAME_LOOK
    return comparison.score * (_SAME_LOOK_WORTH[search.opposite_looks] if same else 1)


def _best_allowed(
    a: Described, b: Described, settled: list[Comparison], search: Search
) -> Comparison | None:
    ranked = sorted(
        (each for each in settled if each.score > 0), key=lambda each: -_worth(each, search)
    )
    return next((each for each in ranked if _is_allowed(a, b, each.fit, search)), None)


def _distinct(
    a: Described, b: Described, candidates: list[Candidate], stride: int
) -> list[Candidate]:
    """The best few different candidates. There are always two, so that the best has a rival."""
    kept: list[tuple[Candidate, np.ndarray]] = []
    for candidate in candidates:
        weak = len(kept) >= 2 and candidate.score < _WORTH_REFINING * candidates[0].score
        if weak or len(kept) == _MOST_CANDIDATES:
            break
        fit = Fit(candidate.matrix)
        if all(_apart_px(points, fit, Fit(other.matrix)) > 3.5 * stride for other, points in kept):
            points = shared_points(a, b, fit)
            if len(points) >= 8:
                kept.append((candidate, points[:: len(points) // 64 + 1]))
    return [candidate for candidate, _ in kept]


def _apart_px(points: np.ndarray, one: Fit, other: Fit) -> float:
    return float(np.sqrt(np.square(one(points) - other(points)).sum(-1).mean()))


def _is_allowed(a: Described, b: Described, fit: Fit, search: Search) -> bool:
    """Whether the fit keeps within the search, give or take what a wandering track adds."""
    points = shared_points(a, b, fit)
    if len(points) == 0:
        return False
    shift_px = np.hypot(*(fit(points) - points).T).min()
    return bool(
        abs(rotation_deg_of(fit.matrix)) <= search.max_rotation_deg + 1.5
        and abs(math.log(scale_of(fit.matrix))) <= math.log1p(search.max_scale_change) + 0.03
        and (search.max_shift_px is None or shift_px <= search.max_shift_px + STRIDE_PX)
    )
