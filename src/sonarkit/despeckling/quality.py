"""The despeckling index Q."""

import numpy as np

from sonarkit.errors import InputError
from sonarkit.model import NO_DATA, Image, values_of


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
    _, region, counts = np.unique(regions[known], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        raise InputError("Q compares regions; pass labels with at least two that hold data")
    means = np.bincount(region, values) / counts
    spread = np.sum(np.bincount(region, (values - means[region]) ** 2) / counts)
    separation = 2 * len(means) ** 2 * means.var()  # The sum of squared differences over all pairs.
    if spread == 0:
        return np.inf if separation else 0.0
    return float(separation / spread)
