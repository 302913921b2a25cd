"""Scores of a despeckler that need no clean image."""

from collections.abc import Callable

import numpy as np

from sonarkit.despeckling.appearance import find_blank
from sonarkit.despeckling.learned import local_levels
from sonarkit.errors import InputError
from sonarkit.model import NO_DATA, Image, name_of, values_of

_HOLD_OUT_EVERY = 8


def q_index(image: Image, labels: Image) -> float:
    """Abu and Diamant's equation 15: how far apart the regions lie, against their own spread.

    The sum runs over ordered pairs of labels. Q rewards plain blur too, so never quote it alone.

    Args:
        labels: The true region of each pixel. 255 and NaN are left out, as is no data in `image`.
    """
    values, regions = values_of(image), values_of(labels, NO_DATA)
    if values.shape != regions.shape:
        raise InputError(
            f"the image is {values.shape}, its labels {regions.shape}; pass one label a pixel"
        )
    known = ~np.isnan(values) & ~np.isnan(regions)
    values = values[known].astype(np.float64)
    kinds, counts = np.unique(regions := regions[known], return_counts=True)
    region = np.searchsorted(kinds, regions)
    if len(counts) < 2:
        raise InputError("Q compares regions; pass labels with at least two that hold data")
    means = np.bincount(region, values) / counts
    spread = np.sum(np.bincount(region, (values - means[region]) ** 2) / counts)
    separation = 2 * len(means) ** 2 * means.var()  # The sum of squared differences over all pairs.
    if spread == 0:
        return np.inf if separation else 0.0
    return float(separation / spread)


def held_out_error(function: Callable[[np.ndarray], np.ndarray], image: Image) -> float:
    """How badly a filter predicts pings that it did not see: 1 for no filter, and lower is better.

    Every eighth row is taken out and the rest are filtered. Each missing row is then predicted by
    the mean of its two neighbours. Squared errors are relative to the local deviation, so that
    dark ground counts too. A ping's own speckle cannot be predicted: where it is independent from
    ping to ping, a perfect filter scores 2/3.
    """
    values = values_of(image)
    values = np.where(find_blank(values), np.float32(np.nan), values)
    held = np.arange(_HOLD_OUT_EVERY // 2, len(values) - 1, _HOLD_OUT_EVERY)
    seen = np.delete(values, held, axis=0)
    below = held - np.arange(len(held))
    levels = local_levels(seen)
    deviation = (levels.height * levels.spread)[below].astype(np.float64)

    def error(estimate: np.ndarray) -> float:
        predicted = (estimate[below - 1] + estimate[below]) / 2
        return float(np.nansum(((values[held] - predicted) / deviation) ** 2))

    if not (unfiltered := error(seen)):
        raise InputError(f"{name_of(image)} has no speckled rows to hold out; use a larger image")
    filtered = function(seen)
    # A filter must not gain by leaving pixels out.
    return error(np.where(np.isnan(filtered), seen, filtered)) / unfiltered
