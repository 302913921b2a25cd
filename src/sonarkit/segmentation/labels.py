"""From an image and its despeckled form to labels."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW, Scale
from sonarkit.segmentation.network import log_odds, relative_to_seabed

# A region needs log odds this high somewhere, which tufts of grass and dark sediment seldom reach.
# A larger one has more chances, so it needs more for each factor of e in its area, up to a limit.
_LEAST_ODDS, _ODDS_A_LOG_AREA, _MOST_ODDS = 1.0, 0.6, 5.0
# No sediment is this dark or bright, nor any tuft this wide, whatever the network's doubts.
_BLACK, _GLARING, _WIDE_PX = 0.25, 3.0, 9
_RIPPLE_PX = 25


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Labels with their evidence, all [row, column].

    Attributes:
        likeliest: Each pixel's likeliest label, doubtful regions included.
        odds: The log odds of the likelier of shadow and highlight, against background.
        raw, despeckled: The image, in a unit where plain seabed is 1.
    """

    likeliest: np.ndarray
    odds: np.ndarray
    raw: np.ndarray
    despeckled: np.ndarray

    @cached_property
    def labels(self) -> np.ndarray:
        """uint8: 0 shadow, 1 background, 2 highlight, 255 no data."""
        kept = _confirmed(self.odds, self.despeckled) | (self.likeliest == NO_DATA)
        labels = np.where(kept, self.likeliest, np.uint8(BACKGROUND))
        # The network distrusts a soft edge, but only a shadow is black and wider than any ripple.
        black = np.ascontiguousarray(self.despeckled < _BLACK).view(np.uint8)
        square = np.ones((_RIPPLE_PX, _RIPPLE_PX), np.uint8)
        labels[cv2.morphologyEx(black, cv2.MORPH_OPEN, square, borderValue=0) > 0] = SHADOW
        return labels

    def viewed(self, view: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Every layer cut, flipped or turned alike."""
        return type(self)(*(view(getattr(self, field.name)) for field in fields(self)))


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
    labels[odds <= 0] = BACKGROUND
    labels[np.isnan(raw)] = NO_DATA
    return Segmentation(labels, odds, *relative)


def _confirmed(odds: np.ndarray, despeckled: np.ndarray) -> np.ndarray:
    """The pixels that are more likely marked than not, in regions that have a certain one."""
    marked = odds > 0
    regions = cv2.connectedComponents(marked.view(np.uint8))[1][marked]
    needed = _LEAST_ODDS + _ODDS_A_LOG_AREA * np.log1p(np.bincount(regions))
    certain = odds[marked] > np.minimum(needed, _MOST_ODDS)[regions]
    level = cv2.blur(np.nan_to_num(despeckled, nan=1), (_WIDE_PX, _WIDE_PX))[marked]
    certain |= (level < _BLACK) | (level > _GLARING)
    marked[marked] = np.bincount(regions, certain)[regions] > 0
    return marked
