"""Tell a surveyor why two images were not matched. Nothing here decides whether they are."""

from collections.abc import Sequence

import cv2
import numpy as np

from sonarkit.matching.contrast import standardise
from sonarkit.matching.dense.verdict import CHANCE_SCORE, Evidence

_SPECKLE_SHAPES = 0.7
_WAVE_SHARE = 0.02
_LONGEST_WAVE_PX = 64


def reason_to_decline(a: np.ndarray, b: np.ndarray, doubts: Sequence[Evidence]) -> str:
    """A clause, from the images and the evidence of every attempt."""
    levels = [standardise(image) for image in (a, b)]
    best = max(doubts, key=lambda evidence: evidence.score, default=None)
    if (best and _fits_again_nearby(best)) or all(map(_is_periodic, levels)):
        return (
            "the seabed repeats itself, as ripples and parallel marks do, so more than one "
            "position fits"
        )
    if any(map(_is_featureless, levels)):
        return "the seabed is featureless: there is little but speckle to match on"
    if best is None:
        return "nothing fits within the limits set on rotation, scale and shift"
    return (
        "no position fits clearly better than the others: the ground may be different, or too "
        "featureless where the images overlap"
    )


def _fits_again_nearby(best: Evidence) -> bool:
    return best.score > 2 * CHANCE_SCORE and (best.lead < 0.35 * best.score or best.twin > 0.85)


def _is_periodic(levels: np.ndarray) -> bool:
    """Whether one wave holds much of the variance in the middle of the image."""
    top, left = (max(side - 512, 0) // 2 for side in levels.shape)
    middle = levels[top : top + 512, left : left + 512]
    power = np.abs(np.fft.rfft2(middle)) ** 2
    frequency = np.hypot(np.fft.fftfreq(len(middle))[:, None], np.fft.rfftfreq(middle.shape[1]))
    return bool(power[frequency > 1 / _LONGEST_WAVE_PX].max() > _WAVE_SHARE * power.sum())


def _is_featureless(levels: np.ndarray) -> bool:
    """Whether shapes a few pixels across are no stronger than speckle alone would make them."""
    shapes = cv2.blur(levels, (7, 7)) - cv2.blur(levels, (21, 21))
    # Stripes and gain are the same all along a row or a column.
    for axis in (0, 1):
        shapes -= shapes.mean(axis, keepdims=True)
    return bool(np.quantile(np.abs(shapes[::3, ::3]), 0.9995) < _SPECKLE_SHAPES)
