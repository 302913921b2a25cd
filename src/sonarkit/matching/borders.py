"""Find the fill around an image that its file does not declare as no data."""

import cv2
import numpy as np

_MIN_EDGE_PIXELS = 12
_RIPPLE_REACH_PX = 24
_BLENDED_PX = 2
_MOSAIC_EDGE_SHARE = 0.25


def without_border(values: np.ndarray) -> np.ndarray:
    """`values` with NaN over flat fill of any level that reaches the image's edge.

    Turned images, mosaics saved as PNG and fan-shaped frames have such fill, and its outline is
    a stronger feature than any on the seabed. Speckle is never exactly flat, so the only ground
    lost is shadow that was clipped to the level of the fill.
    """
    levels, counts = np.unique(_edge_of(values), return_counts=True, equal_nan=False)
    for common in np.argsort(-counts, kind="stable")[:2]:
        border = _border_at(values, levels[common]) if counts[common] >= _MIN_EDGE_PIXELS else None
        if border is not None:
            values = np.where(border, np.float32(np.nan), values)
    return values


def _border_at(values: np.ndarray, level: float) -> np.ndarray | None:
    equal = (values == level).view(np.uint8)
    flat = cv2.erode(equal, _square(3), borderType=cv2.BORDER_REPLICATE)
    # A frame may be one pixel thin, so a long run along the edge counts too.
    flat[[0, -1]] |= cv2.erode(equal[[0, -1]], np.ones((1, 25), np.uint8))
    flat[:, [0, -1]] |= cv2.erode(equal[:, [0, -1]], np.ones((25, 1), np.uint8))
    if not _edge_of(flat).any():
        return None
    # Gaps inside a mosaic have its border's fill. With little border, they are clipped shadows.
    is_mosaic = _edge_of(flat).mean() > _MOSAIC_EDGE_SHARE
    flat[1:-1, 1:-1] = cv2.erode(flat, _square(2))[1:-1, 1:-1] if is_mosaic else 0
    border = _joined_to(flat > 0, equal > 0)
    sample = values[::4, ::4][~border[::4, ::4]]
    if np.isfinite(sample).any():
        # JPEG leaves ripples in the fill wherever it shares a block with the picture.
        nearly_fill = np.abs(values - level) < 0.25 * abs(np.nanmedian(sample) - level)
        reach = cv2.dilate(border.view(np.uint8), _square(_RIPPLE_REACH_PX)) > 0
        border = _joined_to(border, border | (nearly_fill & reach))
    return cv2.dilate(border.view(np.uint8), _square(_BLENDED_PX)) > 0


def _joined_to(seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The connected parts of `mask` that hold a seed."""
    count, regions = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    seeded = np.zeros(count, bool)
    seeded[regions[seeds]] = True
    return seeded[regions]


def _edge_of(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _square(radius_px: int) -> np.ndarray:
    return np.ones((2 * radius_px + 1,) * 2, np.uint8)
