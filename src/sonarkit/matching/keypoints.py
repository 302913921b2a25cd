"""Keypoint detectors: RIFT's, on phase congruency, and OpenCV's three."""

from typing import Any

import cv2
import numpy as np

from sonarkit.errors import OptionError, SonarkitError

DETECTORS = ("phase", "sift", "orb", "brisk")

_EDGE_MARGIN_PX = 5
_CELL_PX = 48
_WRAP_MARGIN_PX = 16


def detect(levels: np.ndarray, valid: np.ndarray, detector: str = "phase") -> np.ndarray:
    """Keypoints as int N x 2 (x, y). Any leading part of them is strong and well spread.

    `levels` comes from `standardise`, and `valid` is true where the image has data.
    """
    if detector not in DETECTORS:
        raise OptionError(f"no detector is called {detector!r}; choose from {', '.join(DETECTORS)}")
    mask = inner_mask(valid)
    if detector == "phase":
        points, strength = _rift_keypoints(levels, mask)
    else:
        points, strength = _as_arrays(opencv_features(detector).detect(to_bytes(levels), mask))
    points, first = np.unique(points, axis=0, return_index=True)
    return points[_spread_order(points, strength[first])]


def opencv_features(name: str) -> Any:
    """OpenCV's SIFT, ORB or BRISK."""
    if name == "sift":
        return cv2.SIFT_create()
    if name == "orb":
        return cv2.ORB_create(5000)
    if not hasattr(getattr(cv2, "xfeatures2d", None), "BRISK_create"):
        raise SonarkitError(
            "this OpenCV has no BRISK; uninstall every opencv-* package, "
            "then pip install opencv-contrib-python-headless"
        )
    return cv2.xfeatures2d.BRISK_create()


def inner_mask(valid: np.ndarray) -> np.ndarray:
    """A uint8 mask that keeps keypoints off the outline of the data."""
    side = 2 * _EDGE_MARGIN_PX + 1
    return cv2.erode(valid.astype(np.uint8), np.ones((side, side), np.uint8), borderValue=0)


def to_bytes(levels: np.ndarray) -> np.ndarray:
    """The 8-bit image for OpenCV's detectors, blurred because they would fire on speckle."""
    blurred = cv2.GaussianBlur(levels, (0, 0), 1.8)
    spread = np.sqrt(np.sum(blurred * blurred) / max(np.count_nonzero(levels), 1))
    return np.clip(128 + 36 / max(spread, 1e-6) * blurred, 0, 255).astype(np.uint8)


def _rift_keypoints(levels: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners are peaks of the minimum moment; edge points are FAST's on the maximum moment."""
    # Imported here, so that the classic methods do not wait for Numba.
    from sonarkit.matching.phase_congruency import phase_congruency

    rows, columns = levels.shape
    padding = [(0, cv2.getOptimalDFTSize(n + _WRAP_MARGIN_PX) - n) for n in levels.shape]
    # Coarser than RIFT's bank, whose finest filters hear little but speckle.
    moments = phase_congruency(
        np.pad(levels, padding), min_wavelength_px=4.5, scale_step=1.8, noise_sigmas=0.5
    )
    edges, corners = (m[:rows, :columns] for m in (moments.maximum, moments.minimum))
    fast = cv2.FastFeatureDetector_create(threshold=2)
    edge_points, _ = _as_arrays(fast.detect(cv2.convertScaleAbs(np.sqrt(edges), alpha=255), mask))
    peaks = (corners == cv2.dilate(corners, np.ones((7, 7), np.uint8))) & (corners > 1e-4)
    corner_points = np.argwhere(peaks & (mask > 0))[:, ::-1]
    points = np.concatenate([corner_points, edge_points])
    strength = cv2.GaussianBlur(edges + corners, (0, 0), 1.5)[points[:, 1], points[:, 0]]
    return _thin(points, strength, levels.shape)


def _thin(
    points: np.ndarray, strength: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Drop points with a stronger one within 3 px: a corner is usually an edge point too."""
    canvas = np.zeros(shape, np.float32)
    canvas[points[:, 1], points[:, 0]] = strength
    strongest = cv2.dilate(canvas, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    kept = strength >= strongest[points[:, 1], points[:, 0]]
    return points[kept], strength[kept]


def _as_arrays(keypoints: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    points = np.rint([keypoint.pt for keypoint in keypoints]).astype(int).reshape(-1, 2)
    return points, np.array([keypoint.response for keypoint in keypoints])


def _spread_order(points: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Each cell's best point first, then each cell's second, so no one object takes them all."""
    cell = (points // _CELL_PX) @ [1, 1 << 20]
    order = np.lexsort((-strength, cell))
    rank = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
    return order[np.argsort(-strength[order] / (1 + rank), kind="stable")]
