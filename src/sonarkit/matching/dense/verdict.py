"""Decide whether a fit can be trusted."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from sonarkit.matching.dense.windows import Comparison

WIDE_RADIUS_CELLS = 6
ACCEPTED_CONFIDENCE = 0.95
# Of `Evidence.terms`. After retraining, `python -m benchmarks dense calibration` fits new ones.
WEIGHTS = (-1.11, -7.85, 4.42, 0.81, 2.42, 3.88, -0.29)

# What the best of a search reaches on unrelated seabed, even when no rival was refined.
CHANCE_SCORE = 5.0
_WINDOW_SIGMA_BLOCKS = 1.2


@dataclass(frozen=True)
class Evidence:
    """What speaks for a fit.

    Attributes:
        score: The whole overlap's, in spreads of chance, before any local warp.
        rival: The best score of any other place or heading, as a share of `score`.
        twin: The same for a fit within a ripple or so of this one.
        seconded: Whether the network and the formulas both chose this place.
        lead: By how much the warped fit outscores every offset of a few cells.
        agreement: The share of windows that find the fit unaided, weighted by their features.
        support: How many separate windows do.
    """

    score: float
    rival: float
    twin: float
    seconded: bool
    lead: float
    agreement: float
    support: float

    @property
    def terms(self) -> np.ndarray:
        rival = min(max(self.rival, CHANCE_SCORE / self.score), 1)
        return np.array(
            [
                1,
                rival,
                self.seconded * (1 - rival),
                math.log1p(self.lead),
                math.log1p(self.support),
                self.agreement,
                max(min(self.twin, 1) - 0.7, 0),
            ]
        )

    @property
    def confidence(self) -> float:
        """The chance that the fit is within 10 px of the truth."""
        return 1 / (1 + math.exp(-float(self.terms @ WEIGHTS)))


def weigh(wide: Comparison, *, score: float, rival: float, twin: float, seconded: bool) -> Evidence:
    """Complete the evidence, given a comparison with a radius of `WIDE_RADIUS_CELLS`."""
    offsets = np.arange(-wide.radius, wide.radius + 1)
    distance = np.hypot(offsets[:, None], offsets)
    surface = wide.surface.astype(np.float32)
    summits = (surface == cv2.dilate(surface, np.ones((3, 3), np.uint8))) & (distance >= 1.9)
    # A ridge has no summit, but reaches the rim.
    echo = max(float(surface[summits | (distance >= wide.radius)].max()), 0)

    sigma = _WINDOW_SIGMA_BLOCKS
    sums = gaussian_filter(wide.volume, (sigma, sigma, 0, 0), mode="constant", truncate=2)
    agrees = distance.ravel()[sums.reshape(*sums.shape[:2], -1).argmax(-1)] < 1.5
    features = np.sqrt(wide.variance)
    agreement = float((features * agrees).sum() / (features.sum() + 1e-20))
    separate = float(features.sum() ** 2 / (wide.variance.sum() + 1e-20)) / (4 * np.pi * sigma**2)
    lead = max(wide.score - echo, 0)
    return Evidence(score, rival, twin, seconded, lead, agreement, agreement * separate)
