"""Take a rough candidate down the pyramid to a sub-pixel fit."""

import math
from dataclasses import replace

import numpy as np

from sonarkit.matching.dense.descriptors import Described
from sonarkit.matching.dense.fitting import refit
from sonarkit.matching.dense.search import Candidate
from sonarkit.matching.dense.steering import OTHER_LOOKS, STRIDE_PX, similarity
from sonarkit.matching.dense.windows import Comparison, Fit, compare

_MARGIN_PX = 16
_MOST_PASSES = 3
_MOST_STRETCHES = 25
_GIVE = 8.0
# Bending to noise alone gains a score of two or three.
_WORTH_STRETCHING = 4.0


def shared_points(a: Described, b: Described, fit: Fit) -> np.ndarray:
    """A sparse N x 2 sample of A's points that B also shows."""
    if a.area_px <= b.area_px:
        return a.outline_points[b.covers(fit(a.outline_points))]
    points = Fit(np.linalg.inv(fit.matrix))(b.outline_points)
    return points[a.covers(points)]


def overlap_box(a: Described, b: Described, fit: Fit) -> np.ndarray:
    """[[left, top], [right, bottom]] in A, around what both images show."""
    points = shared_points(a, b, fit)
    if len(points) == 0:
        return np.zeros((2, 2))
    margin = max(_MARGIN_PX, math.sqrt(min(a.area_px, b.area_px)) / 32)
    return np.stack([points.min(0) - margin, points.max(0) + margin])


def settle(a: Described, b: Described, candidate: Candidate, stride: int) -> Comparison:
    """Refine at the search's stride, outwards from the ground that the candidate rests on."""
    fit, reach_px = Fit(candidate.matrix, candidate.look), candidate.reach_px
    whole = overlap_box(a, b, fit)
    while True:
        box = np.clip(candidate.centre + np.array([[-reach_px], [reach_px]]), *whole)
        fit = _improved(
            compare(a, b, fit, stride, 2, box),
            tolerance_cells=0.8,
            local=reach_px > candidate.reach_px,
        )
        if np.array_equal(box, whole):
            break
        reach_px *= 1.6
    return compare(a, b, fit, max(stride // 2, STRIDE_PX), 3, overlap_box(a, b, fit))


def polish(a: Described, b: Described, settled: Comparison) -> Fit:
    """Go down to the finest stride, now with a local warp, at each until the fit stays put."""
    comparison = settled
    while True:
        for passes_left in reversed(range(_MOST_PASSES)):
            fit = _improved(comparison, tolerance_cells=0.6, local=True)
            points = comparison.points_a[comparison.variance > 0]
            moved_px = np.sqrt(np.square(fit(points) - comparison.fit(points)).sum(-1).mean())
            if moved_px < 0.2 * comparison.stride or not passes_left:
                break
            comparison = compare(a, b, fit, comparison.stride, 3, overlap_box(a, b, fit))
        if comparison.stride == STRIDE_PX:
            return fit
        comparison = compare(a, b, fit, comparison.stride // 2, 2, overlap_box(a, b, fit))


def stretch(a: Described, b: Described, finest: Comparison) -> Comparison:
    """Follow a distortion too strong for `polish`, outwards from the ground that already fits.

    Uncorrected waterfalls have it, from changes of speed and altitude. So loose a warp could bend
    to anything, so it is kept only where it explains far more.
    """
    stride = 2 * STRIDE_PX
    best = latest = compare(a, b, finest.fit, stride, 4, overlap_box(a, b, finest.fit))
    first_score = best.score
    for _ in range(_MOST_STRETCHES):
        fit = _improved(latest, tolerance_cells=3, local=True, give=_GIVE)
        previous, latest = latest, _again(a, b, latest, fit)
        best = max(best, latest, key=lambda each: each.score)
        if latest.score < 1.02 * previous.score:
            break
    if best.score < max(first_score + _WORTH_STRETCHING, 1.2 * first_score):
        return finest
    finest = _again(a, b, finest, best.fit)
    for _ in range(2):
        fit = _improved(finest, tolerance_cells=1.5, local=True, give=_GIVE / 2)
        finest = _again(a, b, finest, fit)
    return finest


def _improved(
    comparison: Comparison, *, tolerance_cells: float, local: bool, give: float = 1.0
) -> Fit:
    if comparison.surface.max() <= 0:
        return comparison.fit
    return refit(
        comparison.windows(),
        comparison.fit,
        tolerance_px=tolerance_cells * comparison.stride,
        local=local,
        give=give,
    )


def recentred(a: Described, b: Described, comparison: Comparison) -> Comparison:
    """Move to the whole overlap's best offset, if the fit sits on a neighbouring ripple."""
    surface, fit = comparison.surface, comparison.fit
    offset = np.array(np.unravel_index(surface.argmax(), surface.shape))[::-1] - comparison.radius
    if not offset.any():
        return comparison
    matrix = fit.matrix @ similarity(0, shift=comparison.stride * offset)
    moved = _again(a, b, comparison, replace(fit, matrix=matrix))
    return _again(a, b, moved, _improved(moved, tolerance_cells=0.6, local=fit.local is not None))


def under_other_looks(a: Described, b: Described, comparison: Comparison) -> list[Comparison]:
    """The same fit with the shading reversed, and without it.

    Ripples lit from the other side look like the same ripples half a wavelength away.
    """
    fit = comparison.fit
    others = (
        _again(a, b, comparison, replace(fit, look=look)) for look in (-fit.look, OTHER_LOOKS)
    )
    return [recentred(a, b, each) for each in others if each.surface.max() > 0.7 * comparison.score]


def _again(a: Described, b: Described, comparison: Comparison, fit: Fit) -> Comparison:
    return compare(a, b, fit, comparison.stride, comparison.radius, overlap_box(a, b, fit))
