"""The objects in a plain image, whose geometry may be known in full, in part or not at all."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sonarkit.contacts.measuring import Side, measured_objects
from sonarkit.contacts.pairing import pair_up
from sonarkit.correction import Waterfall
from sonarkit.correction.ground import check_length
from sonarkit.errors import OptionError
from sonarkit.segmentation import Segmentation

LOOKS = ("right", "left", "up", "down", "outward")

# A highlight with no shadow is listed from this area up. Smaller ones are shells and fish.
_MIN_LONE_PX = 20


@dataclass(frozen=True, eq=False)
class ImageGeometry:
    """What is known of how an image was made. Heights need `pixel_m` and `altitude_m`.

    Attributes:
        look: Where shadows fall: one of `LOOKS`, with "outward" for a waterfall that has the track
            down its middle. By default, whichever pairs the most highlights with shadows.
        pixel_m: A pixel's size along the sound's path. Without it, sizes are in pixels.
        along_m: Its size across that path, if it differs.
        altitude_m: Of the sonar: one number, or one for each ping.
        near_range_m: The range at the image's edge nearest the sonar. Not for "outward".
        slant: Whether ranges are along the slant, as when the water column shows.
    """

    look: str | None = None
    pixel_m: float | None = None
    along_m: float | None = None
    altitude_m: float | np.ndarray | None = None
    near_range_m: float | None = None
    slant: bool = False

    def __post_init__(self) -> None:
        if self.look not in (None, *LOOKS):
            raise OptionError(f"there is no look {self.look!r}; choose from {', '.join(LOOKS)}")
        lengths = {"pixel size": self.pixel_m, "along-track size": self.along_m}
        for name, metres in (lengths | {"altitude": self.altitude_m}).items():
            if metres is not None and not isinstance(metres, np.ndarray):
                check_length(f"the {name}", metres)
        has_altitude, has_range = self.altitude_m is not None, self.near_range_m is not None
        if not 0 <= (self.near_range_m or 0) < math.inf:
            raise OptionError(f"the near range must be 0 m or more, not {self.near_range_m}")
        if self.pixel_m is None and (has_altitude or self.along_m is not None):
            raise OptionError("sizes in metres need the pixel size; give that too")
        if not has_altitude and (has_range or self.slant):
            raise OptionError("ranges are of use only with the sonar's altitude; give that too")
        if has_altitude and has_range == (self.look == "outward"):
            raise OptionError(
                "heights need to know where the sonar was; give either the near range, or the "
                'look "outward" if the track runs down the middle'
            )

    @classmethod
    def of_waterfall(cls, waterfall: Waterfall) -> Self:
        """That of a log's waterfall. One that is not to scale gives sizes in pixels."""
        if not waterfall.to_scale:
            return cls("outward")
        rows = np.arange(waterfall.shape[0])
        altitude_m = np.interp(rows, waterfall.row_of_ping, waterfall.tracked_m)
        return cls("outward", waterfall.column_m, altitude_m=altitude_m)


@dataclass(frozen=True)
class ImageObject:
    """A highlight, with its shadow if it has one.

    Attributes:
        x, y: The highlight's middle, in pixels.
        box: Left, top, right and bottom pixels of the highlight and the shadow together.
        length, width, size_sigma, shadow: In metres, or in pixels if their size is unknown.
        height_m, height_sigma_m: NaN without the geometry or without a shadow.
        is_lower_bound: The shadow is cut short, so its length and the height are lower bounds.
    """

    x: float
    y: float
    box: tuple[int, int, int, int]
    length: float
    width: float
    size_sigma: float
    shadow: float
    height_m: float
    height_sigma_m: float
    is_lower_bound: bool
    score: float


def find_objects(found: Segmentation, geometry: ImageGeometry | None = None) -> list[ImageObject]:
    """The objects in a segmented image, best first."""
    geometry = geometry or ImageGeometry()
    looks = LOOKS if geometry.near_range_m is None else LOOKS[:-1]
    look = geometry.look or max(looks, key=lambda look: _evidence(found, look))
    rows, columns = found.odds.shape
    x, y = np.broadcast_arrays(np.arange(columns), np.arange(rows)[:, None])
    pixel_m = geometry.pixel_m or 1.0
    objects = []
    for view in _sides(look, columns):
        xs, ys = view(x), view(y)
        side = Side(
            pixel_m,
            geometry.near_range_m or 0.0,
            along_m=np.arange(len(xs) + 1) * (geometry.along_m or pixel_m),
            altitude_m=np.broadcast_to(np.array(geometry.altitude_m, float), len(xs)),
            slant=geometry.slant,
        )
        # A shadow alone does not say on which side of it its object lies.
        for pairing, measures in measured_objects(
            found.viewed(view), side, need_shadow=False, need_echo=geometry.look is None
        ):
            if not pairing.has_shadow and pairing.area_px < _MIN_LONE_PX:
                continue
            ends = pairing.rows[[0, -1]]
            lit = ends, [pairing.near.min(), max(pairing.far.max() - 1, pairing.near.min())]
            whole = ends, [pairing.near.min(), pairing.shadow_end.max() - 1]
            (left, right), (top, bottom) = (sorted(axis[whole].tolist()) for axis in (xs, ys))
            objects.append(
                ImageObject(
                    x=float(xs[lit].mean()),
                    y=float(ys[lit].mean()),
                    box=(left, top, right, bottom),
                    length=measures.length_m,
                    width=measures.width_m,
                    size_sigma=measures.size_sigma_m,
                    shadow=measures.shadow_m,
                    height_m=measures.height_m,
                    height_sigma_m=measures.height_sigma_m,
                    is_lower_bound=measures.height_is_lower_bound,
                    score=pairing.score,
                )
            )
    return sorted(objects, key=lambda found: -found.score)


def _sides(look: str, columns: int) -> list[Callable[[np.ndarray], np.ndarray]]:
    """For each side of the sonar, the view of the image in which range grows with the column."""
    middle = columns // 2
    if look == "outward" and middle:
        return [lambda layer: layer[:, middle - 1 :: -1], lambda layer: layer[:, middle:]]
    step = -1 if look in ("left", "up") else 1
    return [lambda layer: (layer.T if look in ("up", "down") else layer)[:, ::step]]


def _evidence(found: Segmentation, look: str) -> float:
    """How much shadow this look explains. A slanting object pairs two ways, one of them barely."""
    return sum(
        pairing.score * math.sqrt(np.sum((pairing.shadow_end - pairing.far) ** 2))
        for view in _sides(look, found.odds.shape[1])
        for pairing in pair_up(found.viewed(view), need_echo=True)
    )
