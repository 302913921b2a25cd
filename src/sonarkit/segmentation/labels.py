"""From an image and its despeckled form to labels."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW, Scale
from sonarkit.segmentation.network import log_odds, relative_to_seabed

# A region needs log odds this high somewhere. Tufts of grass and dark sediment seldom reach them.
_CONFIRMING_ODDS = 2.5


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Labels with their evidence, all [row, column].

    Attributes:
        labels: uint8: 0 shadow, 1 background, 2 highlight, 255 no data.
        odds: The log odds of the likelier of shadow and highlight, against background.
        raw, despeckled: The image, in a unit where plain seabed is 1.
    """

    labels: np.ndarray
    odds: np.ndarray
    raw: np.ndarray
    despeckled: np.ndarray

    def viewed(self, view: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Every layer cut, flipped or turned alike."""
        return type(self)(*map(view, vars(self).values()))


def segment_despeckled(
    raw: np.ndarray,
    despeckled: np.ndarray,
    *,
    scale: Scale = "amplitude",
    weights: str | Path | None = None,
) -> Segmentation:
    """Label a float32 image that has been despeckled already. Shadows must be dark."""
    if scale == "display":
        # A fish finder's levels are so compressed that shadows would pass for darker sediment.
        raw, despeckled = raw**2, despeckled**2
    relative = relative_to_seabed(raw, despeckled)
    shadow, highlight = log_odds(relative, weights)
    odds = np.maximum(shadow, highlight)
    labels = np.where(shadow > highlight, np.uint8(SHADOW), np.uint8(HIGHLIGHT))
    labels[~_confirmed(odds)] = BACKGROUND
    labels[np.isnan(raw)] = NO_DATA
    return Segmentation(labels, odds, *relative)


def _confirmed(odds: np.ndarray) -> np.ndarray:
    """The pixels that are more likely marked than not, in regions that have a certain one."""
    count, regions = cv2.connectedComponents((odds > 0).view(np.uint8))
    kept = np.zeros(count, bool)
    kept[regions[odds > _CONFIRMING_ODDS]] = True
    return kept[regions]
