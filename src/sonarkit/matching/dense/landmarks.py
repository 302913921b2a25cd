"""Match a few lone stones on blank sand by the pattern that they make.

Correlation lets the largest stone outweigh the rest, and cannot see that a stone has no partner.
Here each counts once, and a fit is weighed against stones that were scattered by chance. Points
are complex: x + iy.
"""

import math
from dataclasses import dataclass
from itertools import combinations, permutations

import cv2
import numpy as np
from scipy.special import expit, logsumexp

from sonarkit.matching.dense.descriptors import Described
from sonarkit.matching.dense.steering import ORIGIN_PX, SHADING_FROM, STRIDE_PX, similarity
from sonarkit.matching.registration import Search

_LEAST_PROMINENCE, _CLEAR_PROMINENCE = 2.2, 2.6
# With more than these the ground is not blank, and correlation has all that it needs.
_MOST_LANDMARKS = 48
_SEEDS, _MOST_PROPOSALS = 14, 250
_FEWEST_SHARED = 3
# How far a stone lies from its partner along each axis, from relief and a wandering track.
_SIGMA_PX = 1.8
_REACH_PX = 4 * _SIGMA_PX
_CROWD_PX = 25.0
# Pots on a string, or blips along a surface return, lie on a line in unrelated images too.
_LEAST_BREADTH_PX = 3 * _SIGMA_PX
# The odds are cut by this, because real stones are less evenly scattered than the model's.
_CAUTION = 10.0


@dataclass(frozen=True, eq=False)
class Pattern:
    """A similarity from A to B, and its chance to be right."""

    matrix: np.ndarray
    confidence: float


@dataclass(frozen=True, eq=False)
class _Landmarks:
    """Lone features, the clearest first.

    Attributes:
        seen_again: Each one's chance to show on another pass.
        density: How many that do lie in a pixel near it.
    """

    image: Described
    places: np.ndarray
    seen_again: np.ndarray
    density: np.ndarray


def match_landmarks(a: Described, b: Described, search: Search) -> Pattern | None:
    """The best fit of the lone features, or None where there are too few or too many."""
    first, second = _find(a), _find(b)
    if first is None or second is None:
        return None
    fits = {}
    for turn, shift in zip(*_proposals(first, second, search), strict=True):
        for _ in range(3):
            ours, theirs = _partners(turn * first.places + shift, second.places)
            if len(ours) < _FEWEST_SHARED:
                break
            turn, shift = _fit_similarity(first.places[ours], second.places[theirs])
        else:
            fits[ours.tobytes(), theirs.tobytes()] = turn, shift, ours, theirs
    if not fits:
        return None
    log_odds = np.array([_log_odds(first, second, *fit, search) for fit in fits.values()])
    turns, shifts, shared, _ = zip(*fits.values(), strict=True)
    best = int(log_odds.argmax())
    places = first.places[shared[best]]
    if _breadth_px(places) < _LEAST_BREADTH_PX:
        return None
    apart = np.abs(np.outer(turns - turns[best], places) + (shifts - shifts[best])[:, None])
    against = math.log(_CAUTION) + logsumexp([0, *log_odds[apart.max(1) > 2 * _REACH_PX]])
    matrix = similarity(np.angle(turns[best]), abs(turns[best]), _xy(shifts[best]))
    return Pattern(matrix, float(expit(log_odds[best] - against)))


def _find(image: Described) -> _Landmarks | None:
    unlit = image.at(STRIDE_PX).values[..., :SHADING_FROM]
    energy = cv2.GaussianBlur(np.einsum("ijc,ijc->ij", unlit, unlit), (0, 0), 1.2)
    energy /= np.median(energy[image.valid]) + 1e-20
    summits = (energy == cv2.dilate(energy, np.ones((5, 5), np.uint8))) & image.valid
    if not _FEWEST_SHARED <= np.sum(energy[summits] > _CLEAR_PROMINENCE**2) <= _MOST_LANDMARKS:
        return None
    rows, columns = np.nonzero(summits & (energy > _LEAST_PROMINENCE**2))
    order = np.argsort(-energy[rows, columns], kind="stable")[: 2 * _MOST_LANDMARKS]
    rows, columns = rows[order], columns[order]
    near = np.lib.stride_tricks.sliding_window_view(np.pad(energy, 2), (5, 5))[rows, columns]
    top, steps = np.maximum(near - 0.6 * near[:, 2:3, 2:3], 0), np.arange(-2, 3)
    offsets = (top * (steps + 1j * steps[:, None])).sum((1, 2)) / top.sum((1, 2))
    places = ORIGIN_PX * (1 + 1j) + STRIDE_PX * (columns + 1j * rows + offsets)
    seen_again = 0.1 + 0.77 * expit((np.sqrt(energy[rows, columns]) - _CLEAR_PROMINENCE) / 0.15)
    # Stones in a crowd meet partners by chance more easily than lone ones.
    closeness = np.exp(-0.5 * np.abs((places[:, None] - places) / _CROWD_PX) ** 2)
    crowd = (closeness @ seen_again - seen_again) / (2 * np.pi * _CROWD_PX**2)
    return _Landmarks(image, places, seen_again, seen_again.sum() / image.area_px + crowd / 2)


def _proposals(a: _Landmarks, b: _Landmarks, search: Search) -> tuple[np.ndarray, np.ndarray]:
    """The allowed similarities that put two clear landmarks, and then a third, on partners."""
    ours = np.array(list(combinations(a.places[:_SEEDS], 2)))[:, None]
    theirs = np.array(list(permutations(b.places[:_SEEDS], 2)))
    turns = (theirs[..., 1] - theirs[..., 0]) / (ours[..., 1] - ours[..., 0])
    shifts = theirs[..., 0] - turns * ours[..., 0]
    allowed = (np.abs(np.angle(turns)) <= _angle_limit(search)) & (
        np.abs(np.log(np.abs(turns))) <= _scale_limit(search)
    )
    turns, shifts = turns[allowed], shifts[allowed]
    met = np.zeros(len(turns), int)
    for place in a.places:
        met += np.abs((turns * place + shifts)[:, None] - b.places).min(1) < _REACH_PX
    best = np.argsort(-met, kind="stable")[: min(np.sum(met >= _FEWEST_SHARED), _MOST_PROPOSALS)]
    return turns[best], shifts[best]


def _partners(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the points that are each other's nearest, and within reach."""
    distance = np.abs(ours[:, None] - theirs)
    nearest = distance.argmin(1)
    mutual = (distance.argmin(0)[nearest] == np.arange(len(ours))) & (distance.min(1) < _REACH_PX)
    return np.flatnonzero(mutual), nearest[mutual]


def _fit_similarity(ours: np.ndarray, theirs: np.ndarray) -> tuple[complex, complex]:
    arms = ours - ours.mean()
    turn = np.vdot(arms, theirs) / np.vdot(arms, arms)
    return turn, theirs.mean() - turn * ours.mean()


def _log_odds(
    a: _Landmarks,
    b: _Landmarks,
    turn: complex,
    shift: complex,
    ours: np.ndarray,
    theirs: np.ndarray,
    search: Search,
) -> float:
    """Bayes' factor of one seabed under this fit, against two unrelated scatters."""
    variance = _SIGMA_PX**2
    moved = turn * a.places + shift
    misses = np.abs(moved[ours] - b.places[theirs]) ** 2 / variance
    density = np.sqrt(a.density[ours] * b.density[theirs])
    paired = a.seen_again[ours] * b.seen_again[theirs] / (2 * np.pi * variance * density)
    log_odds = np.log(paired).sum() - misses.sum() / 2

    for side, other, there, shared in (
        (a, b, moved, ours),
        (b, a, (b.places - shift) / turn, theirs),
    ):
        alone = other.image.covers(_xy(there))
        alone[shared] = False
        log_odds += np.log1p(-side.seen_again[alone]).sum()
    outline = a.image.outline_points @ [1, 1j]
    overlap_px = a.image.area_px * b.image.covers(_xy(turn * outline + shift)).mean()
    log_odds += overlap_px * min(side.seen_again.sum() / side.image.area_px for side in (a, b))

    # The share of all allowed similarities that this one stands for.
    positions = (math.sqrt(a.image.area_px) + math.sqrt(b.image.area_px)) ** 2 / 2
    if search.max_shift_px is not None:
        positions = min(positions, np.pi * (search.max_shift_px + _REACH_PX) ** 2)
    poses = 4 * _angle_limit(search) * _scale_limit(search)
    log_odds += min(math.log(2 * np.pi * variance / len(ours) / positions), 0)
    log_odds += min(math.log(2 * np.pi * variance / len(ours) / moved[ours].var() / poses), 0)
    return float(log_odds)


def _angle_limit(search: Search) -> float:
    return min(math.radians(search.max_rotation_deg + 1.5), math.pi)


def _scale_limit(search: Search) -> float:
    return math.log1p(search.max_scale_change) + 0.02


def _breadth_px(places: np.ndarray) -> float:
    return math.sqrt(max(np.linalg.eigvalsh(np.cov(_xy(places).T, bias=True))[0], 0))


def _xy(places: np.ndarray | complex) -> np.ndarray:
    return np.stack([np.real(places), np.imag(places)], -1)
