"""SIFT, ORB and BRISK as whole methods: nearest descriptors, the ratio test, then RANSAC."""

import math

import cv2
import numpy as np
from scipy.special import bdtrc

from sonarkit.errors import OptionError
from sonarkit.matching import consensus
from sonarkit.matching.contrast import standardise
from sonarkit.matching.keypoints import inner_mask, opencv_features, to_bytes
from sonarkit.matching.registration import Registration, Search
from sonarkit.matching.resampling import apply_matrix

_MAX_KEYPOINTS = 10_000
_TOLERANCE_PX = 4.0
_MIN_TIES = 6
_MAX_FALSE_ALARMS = 1e-3


def match_classic(
    name: str, a: np.ndarray, b: np.ndarray, search: Search, *, ratio: float = 0.85
) -> Registration:
    """Register by OpenCV's "sift", "orb" or "brisk".

    Args:
        ratio: A match must be this much nearer than the second best. Zhou et al. use 0.85.
    """
    if not 0 < ratio <= 1:
        raise OptionError(f"ratio must be above 0 and at most 1, not {ratio}")
    (points_a, descriptors_a), (points_b, descriptors_b) = _describe(name, a), _describe(name, b)
    if min(len(points_a), len(points_b)) < _MIN_TIES:
        return Registration.declined(consensus.FEATURELESS, name, a.shape)
    in_a, in_b = _ratio_matches(descriptors_a, descriptors_b, ratio)
    points_a, points_b = points_a[in_a], points_b[in_b]
    area_px = float(np.isfinite(b).sum())
    if search.max_shift_px is not None:
        reach_px = search.max_shift_px + _TOLERANCE_PX
        near = np.linalg.norm(points_b - points_a, axis=1) <= reach_px
        points_a, points_b = points_a[near], points_b[near]
        area_px = min(area_px, math.pi * (reach_px + _TOLERANCE_PX) ** 2)

    matrix, agree, count = _largest_consensus(points_a, points_b)
    false_alarms = _false_alarms(count, len(points_a), area_px)
    if count < _MIN_TIES or false_alarms > _MAX_FALSE_ALARMS:
        return Registration.declined(consensus.NO_AGREEMENT, name, a.shape)
    # Matches just off the fit are the same answer on a wandering track, and no rival.
    elsewhere = _misfit_px(matrix, points_a, points_b) > 3 * _TOLERANCE_PX
    if _largest_consensus(points_a[elsewhere], points_b[elsewhere])[2] > 0.6 * count:
        return Registration.declined(consensus.AMBIGUOUS, name, a.shape)
    ties = points_a[agree], points_b[agree]
    return consensus.conclude(name, (a, b), search, matrix, ties, 1 - false_alarms)


def _describe(name: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    picture, mask = to_bytes(standardise(values)), inner_mask(np.isfinite(values))
    keypoints, descriptors = opencv_features(name).detectAndCompute(picture, mask)
    if descriptors is None:
        return np.empty((0, 2)), np.empty((0, 0))
    strongest = np.argsort([-k.response for k in keypoints], kind="stable")[:_MAX_KEYPOINTS]
    return np.array([k.pt for k in keypoints])[strongest], descriptors[strongest]


def _ratio_matches(a: np.ndarray, b: np.ndarray, ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the descriptors that pass the ratio test, one to one."""
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING if a.dtype == np.uint8 else cv2.NORM_L2)
    passed = sorted(
        (best.distance, best.queryIdx, best.trainIdx)
        for best, second in matcher.knnMatch(a, b, 2)
        if best.distance < ratio * second.distance
    )
    in_a, in_b = np.array(passed).reshape(-1, 3)[:, 1:].astype(int).T
    first = np.sort(np.unique(in_b, return_index=True)[1])
    return in_a[first], in_b[first]


def _largest_consensus(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The fit, the matches that agree with it, and how many separate features those are."""
    matrix, agree = np.eye(3), np.zeros(len(a), bool)
    if len(a) >= _MIN_TIES:
        similarity, inliers = cv2.estimateAffinePartial2D(
            a, b, ransacReprojThreshold=_TOLERANCE_PX, maxIters=20_000, confidence=0.999
        )
        agree = agree if similarity is None else inliers.ravel() > 0
    if agree.sum() < 3:
        return matrix, agree, 0
    for _ in range(4):
        matrix = consensus.fit_matrix(a[agree], b[agree])
        agree = _misfit_px(matrix, a, b) <= _TOLERANCE_PX
    return matrix, agree, min(len(consensus.distinct(points[agree])) for points in (a, b))


def _misfit_px(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.norm(apply_matrix(matrix, a) - b, axis=1)


def _false_alarms(agreeing: int, matches: int, area_px: float) -> float:
    """How many fits this good random matches would give. Two matches define each fit."""
    chance = math.pi * _TOLERANCE_PX**2 / area_px
    return math.comb(matches, 2) * float(bdtrc(agreeing - 3, max(matches - 2, 0), chance))
