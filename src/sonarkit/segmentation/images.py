"""`sonarkit.segment`: bring whatever the user has to dark shadows on a despeckled seabed."""

from pathlib import Path

import cv2
import numpy as np

from sonarkit.despeckling import despeckle
from sonarkit.despeckling.appearance import find_blank, is_inverted
from sonarkit.errors import InputError
from sonarkit.model import BACKGROUND, Image, Scale, Swath, name_of, values_of
from sonarkit.segmentation.labels import Segmentation, segment_despeckled

# The work takes about 40 bytes a pixel.
MAX_PIXELS = 150_000_000

_CORNERS = [0, 0, -1, -1], [0, -1, 0, -1]


def segment(
    image: Image,
    *,
    despeckler: str = "learned",
    inverted: bool | None = None,
    weights: str | Path | None = None,
) -> np.ndarray:
    """Label each pixel 0 shadow, 1 background, 2 highlight or 255 no data, as uint8.

    Ripples, sea grass and changes of sediment or gain are background. So is the water column of a
    `Swath`. The black or white surround of a fan-shaped frame or a strip is no data. The values'
    unit and the direction of the sound do not matter.

    Args:
        image: As recorded: an array, a `Raster` or a `Swath`, with its speckle.
        despeckler: A method of `sonarkit.despeckle`, or "none".
        inverted: Whether shadows are white. By default that is told from the speckle.
        weights: A file made by `sonarkit train`, in place of the shipped network.

    Example:
        >>> shadow = sonarkit.segment(sonarkit.read("wreck.png")) == 0
    """
    return segment_image(image, despeckler=despeckler, inverted=inverted, weights=weights).labels


def segment_image(
    image: Image,
    *,
    despeckler: str = "learned",
    inverted: bool | None = None,
    weights: str | Path | None = None,
    scale: Scale = "amplitude",
) -> Segmentation:
    """`segment`, with the evidence that `sonarkit.contacts.find_objects` needs.

    `scale` is that of the log from which an image was made. A `Swath` has its own.
    """
    values = values_of(image)
    check_size(name_of(image), values.shape, "segment it in parts")
    if isinstance(image, Swath):
        seabed, scale = _without_water(image), image.scale
    else:
        seabed = np.where(_surround(values), np.float32(np.nan), values)
        if is_inverted(seabed) if inverted is None else inverted:
            seabed = np.fmax.reduce(seabed, None) - seabed
    smooth = (
        seabed if despeckler == "none" else despeckle(seabed, method=despeckler, inverted=False)
    )
    found = segment_despeckled(seabed, smooth, scale=scale, weights=weights)
    if isinstance(image, Swath):
        found.likeliest[np.isnan(seabed) & ~np.isnan(values)] = BACKGROUND
    return found


def check_size(name: str, shape: tuple[int, ...], remedy: str) -> None:
    if shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(
            f"{name} is {shape[1]:,} x {shape[0]:,} px, past the limit of "
            f"{MAX_PIXELS // 10**6} million for segmentation; {remedy}"
        )


def _without_water(swath: Swath) -> np.ndarray:
    """The samples with the gain evened out, and NaN between the sonar and the bed."""
    from sonarkit.correction import clean_pings, fill_altitude, normalise_gain
    from sonarkit.geometry import across_of

    even = normalise_gain(swath if swath.ground_range else clean_pings(swath))
    missing = np.isnan(swath.samples)
    if not swath.ground_range:
        samples = np.abs(across_of(np.arange(missing.shape[1]), 1, swath.samples_per_side))
        missing |= samples < (fill_altitude(even.track.altitude_m) / swath.spacing_m)[:, None]
    return np.where(missing, np.float32(np.nan), even.samples)


def _surround(values: np.ndarray) -> np.ndarray:
    """Fill around the picture. It reaches two corners or more, where a clipped shadow does not."""
    corners = values[_CORNERS]
    levels, counts = np.unique(corners[np.isfinite(corners)], return_counts=True)
    lowest, highest = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    fills = levels[(counts >= 2) & np.isin(levels, (lowest, highest))]
    if lowest == highest or not len(fills):
        return np.zeros(values.shape, bool)
    equal = np.isin(values, fills)
    regions = cv2.connectedComponents(equal.view(np.uint8), connectivity=4)[1]
    # Chance can give two corners of speckle the same value, but never a whole blank square.
    filled = np.isin(regions, regions[_CORNERS]) & equal
    return filled & find_blank(values)[filled].any()
