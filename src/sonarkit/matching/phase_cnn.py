"""Zhou et al.'s matcher: phase-congruency keypoints, compared by a 2-channel network.

From "Nonlinear Intensity Underwater Sonar Image Matching Method Based on Phase Information and
Deep Convolution Features". docs/matching.md lists what the paper leaves open and what was chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from sonarkit.matching import consensus
from sonarkit.matching.contrast import standardise
from sonarkit.matching.keypoints import detect
from sonarkit.matching.patches import PATCH_SIZES_PX, PatchCutter
from sonarkit.matching.pose_votes import PoseVotes
from sonarkit.matching.registration import Registration, Search
from sonarkit.matching.resampling import apply_matrix
from sonarkit.nets import Network, load_network
from sonarkit.threads import parallel_map

_METHOD = "phase-cnn"
_MAX_ROTATION_DEG = 6.0
_MAX_SCALE_CHANGE = 0.1
_PIXELS_PER_KEYPOINT = 100
_VOTERS_BY_ROUND = (0, 12, 36, 84)
_POSES_A_ROUND = 5
_VOTER_SPACING_PX = 24
_CHECKED_KEYPOINTS, _TIE_KEYPOINTS = 110, 400
_NEARBY_PX = 24
_MISPLACEMENT_PX = 3.0
_SAME_POSE_PX = 9
_MIN_TIES = 6
_MIN_EVIDENCE = 8.0
_BATCH = 64

_NO_AGREEMENT = (
    "too few features agree on one position; the images may show different ground, or be turned "
    f'by more than the {_MAX_ROTATION_DEG:.0f} degrees that this method allows; try method "dense"'
)


def match_phase_cnn(
    a: np.ndarray,
    b: np.ndarray,
    search: Search,
    *,
    detector: str = "phase",
    weights: str | Path | None = None,
) -> Registration:
    """Register two images that are aligned to within a few degrees, at any shift.

    Args:
        detector: "phase", or "sift", "orb" or "brisk" as in the paper's Fig. 8.
        weights: An ONNX file from `sonarkit train`, in place of the shipped network.
    """
    network = load_network("patches", weights)
    # Keypoints of the smaller image are the more likely to lie in the overlap, so they vote.
    swapped = np.isfinite(a).sum() > np.isfinite(b).sum()
    own, other = parallel_map(
        lambda image: _Keypoints(image, detector), (b, a) if swapped else (a, b)
    )
    if min(len(own.points), len(other.points)) < _MIN_TIES:
        return Registration.declined(consensus.FEATURELESS, _METHOD, a.shape)
    comparer = _Comparer(network, own, other)
    best, rival_evidence = _search(comparer, search)
    if best is None or best.evidence < _MIN_EVIDENCE:
        return Registration.declined(_NO_AGREEMENT, _METHOD, a.shape)
    if not _stands_out(best, rival_evidence):
        return Registration.declined(consensus.AMBIGUOUS, _METHOD, a.shape)

    nearby = comparer.nearby(best.matrix, _TIE_KEYPOINTS, PATCH_SIZES_PX)
    matrix = nearby.refine(best.matrix).matrix
    ties = nearby.ties(matrix)
    if len(ties[0]) < _MIN_TIES:
        return Registration.declined(_NO_AGREEMENT, _METHOD, a.shape)
    if swapped:
        matrix, ties = np.linalg.inv(matrix), ties[::-1]
    confidence = 1 - float(np.exp((max(rival_evidence, 0) - best.evidence) / 2))
    return consensus.conclude(_METHOD, (a, b), search, matrix, ties, confidence)


@dataclass(frozen=True, eq=False)
class _Pose:
    """A fit, the keypoints that checked it, and the log of the odds that it is no accident."""

    matrix: np.ndarray
    points: np.ndarray
    evidence: float = -np.inf

    def gap_px(self, matrix: np.ndarray) -> float:
        gaps = apply_matrix(self.matrix, self.points) - apply_matrix(matrix, self.points)
        return float(np.median(np.linalg.norm(gaps, axis=1)))


class _Keypoints:
    def __init__(self, values: np.ndarray, detector: str) -> None:
        valid, levels = np.isfinite(values), standardise(values)
        self.shape = values.shape
        self.points = detect(levels, valid, detector)[: valid.sum() // _PIXELS_PER_KEYPOINT]
        self.tree = KDTree(self.points)
        cutter = PatchCutter(levels)
        self.patches = {size: cutter.cut(self.points, size) for size in PATCH_SIZES_PX}


@dataclass(frozen=True, eq=False)
class _Nearby:
    """Scores of some keypoints against all those around the places that a pose gives them.

    Attributes:
        points: N x 2, in the first image.
        owner, candidates, logits: For each comparison: which point, against what, and the score.
    """

    points: np.ndarray
    owner: np.ndarray
    candidates: np.ndarray
    logits: np.ndarray

    def refine(self, matrix: np.ndarray) -> _Pose:
        """Fit by expectation-maximisation, with each point free to have no match at all."""
        if len(self.points) < _MIN_TIES:
            return _Pose(matrix, self.points)
        # Overlapping patches see the same ground, so a crowd of them counts as one.
        share = 1 / KDTree(self.points).query_ball_point(self.points, 20, return_length=True)
        odds = np.exp(self.logits.clip(-20, 20))
        # Odds count only as far as they beat the neighbours': along a ripple, all are high.
        odds /= (0.5 + 0.5 * self._sum(odds) / self._sum(np.ones_like(odds)))[self.owner]
        for spread in (2.5, 2, 1.6, 1.3, 1.15, 1, 1, 1):
            closeness = np.exp(-0.5 * (self._misfit_px(matrix) / (spread * _MISPLACEMENT_PX)) ** 2)
            support = closeness * odds / (self._sum(closeness) + 0.1)[self.owner]
            total = self._sum(support)
            weights = support * (share / (1 + total))[self.owner]
            if weights.sum() < 1:
                return _Pose(matrix, self.points)
            matrix = consensus.fit_matrix(self.points[self.owner], self.candidates, weights)
        return _Pose(matrix, self.points, float(share @ np.log(0.5 + 0.5 * total)))

    def ties(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's best match, if the network calls it one and it agrees with the fit."""
        order = np.argsort(-self.logits, kind="stable")
        best = order[np.sort(np.unique(self.owner[order], return_index=True)[1])]
        best = best[
            (self.logits[best] > 0) & (self._misfit_px(matrix)[best] < 2 * _MISPLACEMENT_PX)
        ]
        best = best[np.unique(self.candidates[best], axis=0, return_index=True)[1]]
        return self.points[self.owner[best]], self.candidates[best]

    def _misfit_px(self, matrix: np.ndarray) -> np.ndarray:
        return np.hypot(*(apply_matrix(matrix, self.points)[self.owner] - self.candidates).T)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, values, len(self.points))


@dataclass(frozen=True, eq=False)
class _Comparer:
    network: Network
    own: _Keypoints
    other: _Keypoints

    def score(self, own: np.ndarray, other: np.ndarray, size_px: int) -> np.ndarray:
        """The network's logit for each pair of keypoint indices."""
        first, second = self.own.patches[size_px], self.other.patches[size_px]
        logits = np.empty(len(own))
        for start in range(0, len(own), _BATCH):
            batch = slice(start, start + _BATCH)
            logits[batch] = self.network(np.stack([first[own[batch]], second[other[batch]]], 1))
        return logits

    def nearby(self, matrix: np.ndarray, count: int, sizes_px: Sequence[int]) -> _Nearby:
        """Score the first `count` keypoints that `matrix` puts in the other image."""
        places = apply_matrix(matrix, self.own.points)
        inside = np.flatnonzero(self.other.tree.query(places)[0] < _NEARBY_PX / 2)[:count]
        around = self.other.tree.query_ball_point(places[inside], _NEARBY_PX, return_sorted=True)
        owner = np.repeat(np.arange(len(inside)), [len(indices) for indices in around])
        other = np.array([index for indices in around for index in indices], int)
        scores = parallel_map(lambda size: self.score(inside[owner], other, size), sizes_px)
        # The smaller patches lie inside the largest, so they add only part of their evidence.
        logits = scores[0] + 0.4 * np.sum(scores[1:], axis=0)
        return _Nearby(self.own.points[inside], owner, self.other.points[other], logits)


def _search(comparer: _Comparer, search: Search) -> tuple[_Pose | None, float]:
    """The best pose and its best rival's evidence. More keypoints vote until one stands out."""
    own, other = comparer.own, comparer.other
    limits = replace(
        search,
        max_rotation_deg=min(search.max_rotation_deg, _MAX_ROTATION_DEG),
        max_scale_change=min(search.max_scale_change, _MAX_SCALE_CHANGE),
    )
    radius_px = np.inf if search.max_shift_px is None else search.max_shift_px + _NEARBY_PX
    in_reach = np.flatnonzero(other.tree.query(own.points)[0] < radius_px)
    voters = in_reach[consensus.distinct(own.points[in_reach], _VOTER_SPACING_PX)]
    centre = own.points.mean(axis=0)
    votes = PoseVotes(centre, np.hypot(*(own.points - centre).T).max(), other.shape, limits)

    def ballot(voter: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        point = own.points[voter]
        candidates = np.flatnonzero(np.hypot(*(other.points - point).T) <= radius_px)
        logits = comparer.score(np.full(len(candidates), voter), candidates, PATCH_SIZES_PX[0])
        return point, other.points[candidates], logits

    def check(matrix: np.ndarray) -> _Pose:
        return comparer.nearby(matrix, _CHECKED_KEYPOINTS, PATCH_SIZES_PX[:1]).refine(matrix)

    poses: list[_Pose] = []
    best, rival_evidence = None, -np.inf
    for first, last in pairwise(_VOTERS_BY_ROUND):
        if first >= len(voters):
            break
        for cast in parallel_map(ballot, voters[first:last], "Comparing patches"):
            votes.add(*cast)
        new = [
            matrix
            for matrix in votes.best(_POSES_A_ROUND)
            if all(pose.gap_px(matrix) > _MISPLACEMENT_PX for pose in poses)
        ]
        poses += [pose for pose in parallel_map(check, new) if pose.evidence > -np.inf]
        if poses:
            best = max(poses, key=lambda pose: pose.evidence)
            rivals = [pose.evidence for pose in poses if pose.gap_px(best.matrix) > _SAME_POSE_PX]
            rival_evidence = max(rivals, default=-np.inf)
            if best.evidence > 2 * _MIN_EVIDENCE and _stands_out(best, rival_evidence):
                break
    return best, rival_evidence


def _stands_out(best: _Pose, rival_evidence: float) -> bool:
    """Among so many poses, some gather evidence from speckle alone; but then several do."""
    return rival_evidence < min(0.6 * best.evidence, best.evidence - _MIN_EVIDENCE)
