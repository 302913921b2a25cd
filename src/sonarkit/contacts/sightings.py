"""Find the objects in a block of pings, in terms that do not depend on the rest of the survey."""

import math
from dataclasses import dataclass
from operator import itemgetter

import cv2
import numpy as np

from sonarkit.contacts.measuring import Side, measured_objects
from sonarkit.contacts.pairing import Pairing
from sonarkit.correction import distance_run
from sonarkit.errors import InputError
from sonarkit.model import Swath
from sonarkit.segmentation import segment_despeckled

# Finer cells than this show a side-scan's speckle and not its seabed, and cost time.
_FINEST_M = 0.04
_PICTURE_PX = 128


@dataclass(frozen=True, eq=False)
class Sighting:
    """One object, seen once. Unknown numbers are NaN, and sigmas are standard deviations.

    Attributes:
        ping, across_m: Its middle: the fractional ping in `file`, and the ground range, positive
            to starboard.
        outline: (K, 2) the hull of its footprint, in the same terms.
        height_is_lower_bound: The shadow ran off the swath, or onto another object.
        shadow_m: The shadow's length over the ground.
        score: From 0 to 1; higher for a clearer and a larger object.
        raw_jpeg, despeckled_jpeg: The bytes of two pictures, `picture_width_m` across. They are
            true to scale, with the first ping on top and port on the left.
    """

    file: str
    ping: float
    across_m: float
    outline: np.ndarray
    length_m: float
    width_m: float
    size_sigma_m: float
    height_m: float
    height_sigma_m: float
    height_is_lower_bound: bool
    shadow_m: float
    altitude_m: float
    score: float
    raw_jpeg: np.ndarray
    despeckled_jpeg: np.ndarray
    picture_width_m: float


def find_sightings(
    raw: Swath, despeckled: Swath, *, file: str, first_ping: int = 0, keep: slice | None = None
) -> list[Sighting]:
    """The objects that cast a shadow in corrected pings, best first.

    Args:
        raw, despeckled: As `sonarkit.correction.correct` gives them, before and after despeckling.
            A sonar that does not move, or has no positions, sights nothing.
        file, first_ping: The log's name, and the number there of the first of these pings.
        keep: The pings that this block answers for. Give it 64 or more either side.
    """
    if not raw.ground_range:
        raise InputError(f"{raw.name} is in slant range; pass it through correction.correct first")
    run_m = distance_run(raw.track)
    if run_m is None:
        return []
    start, stop, _ = (keep or slice(None)).indices(len(raw))
    ping_m = max(float(np.median(np.diff(run_m))), _FINEST_M / 8)
    pings, samples = (
        min(math.ceil(_FINEST_M / step_m), count)
        for step_m, count in ((ping_m, len(raw)), (raw.spacing_m[0], raw.samples_per_side))
    )
    binned = (_binned(swath, pings, samples) for swath in (raw, despeckled))
    found = segment_despeckled(*binned, scale=raw.scale)
    rows, half = len(found.odds), found.odds.shape[1] // 2
    edge_pings = np.arange(rows + 1) * pings - 0.5
    side = Side(
        pixel_m=float(raw.spacing_m[0] * samples),
        near_m=0.0,
        along_m=np.interp(edge_pings, np.arange(len(raw)), run_m),
        altitude_m=raw.track.altitude_m[pings // 2 :: pings],
    )
    sightings = []
    for sign, columns in ((-1, np.s_[:, half - 1 :: -1]), (1, np.s_[:, half:])):
        seen = found.viewed(itemgetter(columns))
        for pairing, measures in measured_objects(seen, side, need_shadow=True, need_echo=False):
            outline, (ping, across_m) = (
                points * [pings, sign] + [(pings - 1) / 2, 0]
                for points in (measures.outline, measures.middle)
            )
            # Both blocks report what lies on their border, lest neither does. Merging joins them.
            if outline[:, 0].max() < start - 0.5 or outline[:, 0].min() > stop - 0.5:
                continue
            window, width_m, height_m = _framed(pairing, side, half)
            raw_jpeg, despeckled_jpeg = (
                _jpeg(image[window][:, ::sign], width_m, height_m)
                for image in (seen.raw, seen.despeckled)
            )
            placed = {"outline": outline + np.array([first_ping, 0])}
            numbers = {name: value for name, value in vars(measures).items() if name != "middle"}
            sightings.append(
                Sighting(
                    file=file,
                    ping=first_ping + float(ping),
                    across_m=float(across_m),
                    score=pairing.score,
                    raw_jpeg=raw_jpeg,
                    despeckled_jpeg=despeckled_jpeg,
                    picture_width_m=width_m,
                    **numbers | placed,
                )
            )
    return sorted(sightings, key=lambda sighting: -sighting.score)


def _binned(swath: Swath, pings: int, samples: int) -> np.ndarray:
    """Means over cells of whole pings and samples, with the nadir still in the middle."""
    rows, half = len(swath) // pings, swath.samples_per_side // samples
    spare = swath.samples_per_side - half * samples
    whole = swath.samples[: rows * pings, spare : swath.samples.shape[1] - spare]
    return cv2.resize(whole, (2 * half, rows), interpolation=cv2.INTER_AREA)


def _framed(pairing: Pairing, side: Side, columns: int) -> tuple[tuple[slice, slice], float, float]:
    """A window on the object, its shadow and some seabed, with its width and height in metres."""
    top, bottom = pairing.rows[0], pairing.rows[-1] + 1
    left, right = pairing.near.min(), pairing.shadow_end.max()
    wide_m, tall_m = (right - left) * side.pixel_m, side.along_m[bottom] - side.along_m[top]
    border_m = 12 * side.pixel_m + 0.2 * max(wide_m, tall_m)
    border = min(round(border_m / max(tall_m / (bottom - top), 1e-3)), _PICTURE_PX)
    top, bottom = max(top - border, 0), min(bottom + border, len(side.along_m) - 1)
    border = round(border_m / side.pixel_m)
    left, right = max(left - border, 0), min(right + border, columns)
    window = np.s_[top:bottom, left:right]
    return window, float((right - left) * side.pixel_m), side.along_m[bottom] - side.along_m[top]


def _jpeg(relative: np.ndarray, width_m: float, height_m: float) -> np.ndarray:
    # One stretch for every picture, so that a faint object looks faint.
    grey = (255 * np.minimum(np.nan_to_num(relative) / 3.5, 1) ** 0.75).astype(np.uint8)
    per_metre = min(max(grey.shape), _PICTURE_PX) / max(width_m, height_m)
    size = [max(round(metres * per_metre), 1) for metres in (width_m, height_m)]
    picture = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].ravel()
