"""A picture by which a person can check a registration."""

import cv2
import numpy as np

from sonarkit.io.output import PathLike
from sonarkit.matching import Registration
from sonarkit.matching.borders import without_border
from sonarkit.matching.contrast import standardise
from sonarkit.matching.frames import Frame
from sonarkit.matching.resampling import apply_matrix, resample
from sonarkit.matching.swaths import SwathRegistration
from sonarkit.model import Image, values_of
from sonarkit.report.pictures import save_picture, side_by_side, to_display

_LONGEST_SIDE_PX = 1200
_MOST_LINES = 30
_TIE, _LINE = (255, 214, 0), (0, 200, 255)


def draw_matches(a: Image, b: Image, found: Registration) -> np.ndarray:
    """A and B with their ties, then both overlaid, as uint8 RGB. Swaths are shown corrected.

    In the overlay A is magenta and B green, so what agrees is grey. Shadows lit from opposite
    sides rightly keep their colours.
    """
    if isinstance(found, SwathRegistration):
        picture_a, picture_b = found.pictures
        return draw_matches(picture_a.raster, picture_b.raster, found.between_pictures)
    values = values_of(a, found.nodata), values_of(b, found.nodata)
    frames = [_fitting_frame(image) for image in values]
    small = [without_border(frame.show(image)) for frame, image in zip(frames, values, strict=True)]
    shown = [to_display(image) for image in small]
    both = side_by_side(shown)
    if not found.ok:
        return side_by_side([both], ["A and B: no match"])

    ends_a = apply_matrix(frames[0].matrix, found.points_a)
    ends_b = apply_matrix(frames[1].matrix, found.points_b)
    ends_b[:, 0] += both.shape[1] - shown[1].shape[1]
    ends = np.rint(np.stack([ends_a, ends_b], axis=1)).astype(int).tolist()
    for start, end in ends[:: -(-len(ends) // _MOST_LINES) or 1]:
        cv2.line(both, start, end, _LINE, 1, cv2.LINE_AA)
    for point in (point for tie in ends for point in tie):
        cv2.circle(both, point, 2, _TIE, -1, cv2.LINE_AA)

    def to_small_b(xy: np.ndarray) -> np.ndarray:
        return apply_matrix(frames[1].matrix, found.transform(apply_matrix(frames[0].inverse, xy)))

    overlay = _overlay(small[0], resample(small[1], to_small_b, small[0].shape))
    titles = [f"A and B: {len(ends)} ties by {found.method}", "Overlay: A magenta, B green"]
    return side_by_side([both, overlay], titles)


def write_matches(a: Image, b: Image, found: Registration, path: PathLike) -> None:
    """Save `draw_matches` as PNG or JPEG."""
    save_picture(draw_matches(a, b, found), path)


def _fitting_frame(image: np.ndarray) -> Frame:
    factor = _LONGEST_SIDE_PX / max(image.shape)
    return Frame.of(image).resized(factor, factor) if factor < 1 else Frame.of(image)


def _overlay(a: np.ndarray, aligned_b: np.ndarray) -> np.ndarray:
    """A alone is dimmed."""
    shared = np.isfinite(a) & np.isfinite(aligned_b)
    red, green = (_features(np.where(shared, image, np.nan)) for image in (a, aligned_b))
    return np.where(shared[..., None], np.dstack([red, green, red]), to_display(a)[..., None] // 2)


def _features(image: np.ndarray) -> np.ndarray:
    """Gain and speckle never agree between passes, and would colour the whole overlay."""
    levels = cv2.GaussianBlur(standardise(image), (0, 0), 1.2)
    limit = 2.8 * np.sqrt(np.square(levels).sum() / max(np.isfinite(image).sum(), 1)) or 1.0
    return to_display(levels, (-limit, limit))
