"""Try until a fit is convincing, and report it with its tie points."""

import math
from pathlib import Path

import numpy as np

from sonarkit.matching.dense import verdict
from sonarkit.matching.dense.attempts import attempts
from sonarkit.matching.dense.fitting import trusted_information
from sonarkit.matching.dense.reasons import reason_to_decline
from sonarkit.matching.dense.steering import OPPOSITE_LOOKS, OTHER_LOOKS, SAME_LOOK, STRIDE_PX
from sonarkit.matching.dense.windows import Comparison, solve_2x2
from sonarkit.matching.registration import Registration, Search

_LEAST_AREA_PX = 48 * 48
_MOST_TIES = 4000
# Windows below this score are used only to make up the number.
_CLEAR_SCORE, _FEWEST_WINDOWS = 3.0, 24
# No window can see the error that all of them share, which comes mostly from the relief.
_SHARED_SIGMA_PX = {SAME_LOOK: 0.9, OPPOSITE_LOOKS: 1.2, OTHER_LOOKS: 1.2}


def match_dense(
    a: np.ndarray, b: np.ndarray, search: Search, *, weights: str | Path | None = None
) -> Registration:
    """Register two float32 images, whose no-data is NaN."""
    if min(np.isfinite(image).sum() for image in (a, b)) < _LEAST_AREA_PX:
        reason = "an image shows too little seabed: at least 48 x 48 pixels are needed"
        return Registration.declined(reason, "dense", a.shape)
    doubts = []
    for attempt in attempts(a, b, search, weights):
        confidence, fit = attempt.confidence, attempt.comparison.fit
        if confidence >= verdict.ACCEPTED_CONFIDENCE:
            ties = _ties(a, b, attempt.comparison)
            return Registration(
                True, "", "dense", a.shape, fit.matrix, *ties, confidence, fit.local
            )
        if attempt.evidence:
            doubts.append(attempt.evidence)
    return Registration.declined(reason_to_decline(a, b, doubts), "dense", a.shape)


def _ties(
    a: np.ndarray, b: np.ndarray, comparison: Comparison
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Windows with a clear peak of their own near the fit, and each one's uncertainty."""
    windows = comparison.windows()
    expected = comparison.fit(windows.points_a)
    miss = windows.points_b - expected
    # Along a crest or a furrow the window says nothing, and the fit speaks for it.
    information = trusted_information(windows)
    total = information + np.eye(2) / 1.5**2
    points_b = expected + solve_2x2(total, (information @ miss[..., None])[..., 0])
    sigma_px = np.sqrt(np.trace(total, axis1=-2, axis2=-1) / np.linalg.det(total) / 2)
    sigma_px = np.hypot(sigma_px, _SHARED_SIGMA_PX[comparison.fit.look])
    usable = np.hypot(*miss.T).T < 1.2 * STRIDE_PX
    usable &= _has_data(a, windows.points_a) & _has_data(b, points_b)
    scores = np.sort(windows.score[usable])
    usable &= windows.score >= scores[-_FEWEST_WINDOWS:].min(initial=_CLEAR_SCORE)
    # One tie from each square of blocks: neighbouring windows share most of their ground.
    side = max(2, math.ceil(math.sqrt(usable.sum() / _MOST_TIES)))
    rows, columns = np.nonzero(usable)
    order = np.argsort(sigma_px[usable], kind="stable")
    squares = (rows // side * usable.shape[1] + columns // side)[order]
    chosen = order[np.unique(squares, return_index=True)[1]]
    return windows.points_a[usable][chosen], points_b[usable][chosen], sigma_px[usable][chosen]


def _has_data(image: np.ndarray, xy: np.ndarray) -> np.ndarray:
    pixels = np.rint(xy).astype(int)
    nearest = np.clip(pixels, 0, np.array(image.shape[::-1]) - 1)
    return (pixels == nearest).all(-1) & np.isfinite(image[nearest[..., 1], nearest[..., 0]])
