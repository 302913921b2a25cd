"""From an image and its despeckled form to labels."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW
from sonarkit.segmentation.network import log_odds, relative_to_seabed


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
    raw: np.ndarray, despeckled: np.ndarray, *, weights: str | Path | None = None
) -> Segmentation:
    """Label a float32 image that has been despeckled already. Shadows must be dark."""
    relative = relative_to_seabed(raw, despeckled)
    shadow, highlight = log_odds(relative, weights)
    odds = np.maximum(shadow, highlight)
    labels = np.where(shadow > highlight, np.uint8(SHADOW), np.uint8(HIGHLIGHT))
    labels[odds <= 0] = BACKGROUND
    labels[np.isnan(raw)] = NO_DATA
    return Segmentation(labels, odds, *relative)
