"""The three types that pass between packages. docs/conventions.md has axes, units and signs."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from sonarkit.errors import InputError

if TYPE_CHECKING:
    from affine import Affine

SHADOW, BACKGROUND, HIGHLIGHT, NO_DATA = 0, 1, 2, 255
LONGITUDE_LATITUDE = "EPSG:4326"

Scale = Literal["amplitude", "intensity", "decibel", "display"]


@dataclass(frozen=True, eq=False)
class Track:
    """Where the sonar was at each ping: float64 arrays of one length, NaN where unknown.

    To make one, pass any sequences of numbers. A single number stands for every ping.

    Attributes:
        time: Unix seconds, UTC. Seconds since the first ping when `dated` is false.
        x, y: The transducer's position, with any logged layback and lever arm applied.
            Longitude and latitude when `crs` is `LONGITUDE_LATITUDE`, otherwise metres.
        heading_deg: Clockwise from true north, or from the y axis in metres without a CRS.
        altitude_m: Height of the transducer above the bed.
        crs: "EPSG:4326", a projected system that pyproj knows, or None for unnamed metres.
    """

    time: np.ndarray
    x: np.ndarray
    y: np.ndarray
    heading_deg: np.ndarray
    altitude_m: np.ndarray
    crs: str | None = None
    dated: bool = True

    def __post_init__(self) -> None:
        pings = np.size(self.time)
        for name in ("time", "x", "y", "heading_deg", "altitude_m"):
            object.__setattr__(self, name, _for_each_ping(name, getattr(self, name), pings))
        if self.crs not in (None, LONGITUDE_LATITUDE) and not _is_projected(self.crs):
            raise InputError(
                f"a track cannot be in {self.crs!r}; pass crs={LONGITUDE_LATITUDE!r} for "
                "longitude and latitude, a projected system, or None for local metres"
            )

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, pings: slice | np.ndarray) -> Self:
        return replace(
            self,
            time=self.time[pings],
            x=self.x[pings],
            y=self.y[pings],
            heading_deg=self.heading_deg[pings],
            altitude_m=self.altitude_m[pings],
        )

    @property
    def has_positions(self) -> bool:
        return bool(np.isfinite(self.x).any())


@dataclass(frozen=True, eq=False)
class Swath:
    """Pings from a side-scan sonar, whoever made it. Slice it by ping: `swath[100:200]`.

    Attributes:
        samples: float32 [ping, sample], port far range to starboard far range. The sonar is
            between the two middle columns. Whatever a ping did not record is NaN.
        spacing_m: float64 [ping]. Sample `i` of a side, counted outwards from 0, lies at
            `(i + 0.5) * spacing_m` metres.
        ground_range: Whether that distance is over the ground and not along the slant.
        scale: What the values measure. Speckle and gain behave differently in each.
        name: The file's name, for messages.
    """

    samples: np.ndarray
    spacing_m: np.ndarray
    track: Track
    ground_range: bool = False
    scale: Scale = "amplitude"
    frequency_khz: float | None = None
    name: str = "swath"

    def __post_init__(self) -> None:
        samples, pings = np.asanyarray(self.samples), len(self.track)
        fits = samples.ndim == 2 and len(samples) == pings and samples.shape[1] % 2 == 0
        if not fits or samples.dtype.kind not in "uif":
            raise InputError(
                f"{self.name} is {samples.dtype} with shape {samples.shape}; pass real numbers, "
                f"with a row for each of the track's {pings:,} pings and two sides of one length"
            )
        if self.scale not in get_args(Scale):
            raise InputError(
                f"{self.scale!r} is no scale; choose from {', '.join(get_args(Scale))}"
            )
        object.__setattr__(self, "samples", samples.astype(np.float32, copy=False))
        object.__setattr__(self, "spacing_m", _for_each_ping("spacing_m", self.spacing_m, pings))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, pings: slice | np.ndarray) -> Self:
        return replace(
            self,
            samples=self.samples[pings],
            spacing_m=self.spacing_m[pings],
            track=self.track[pings],
        )

    @property
    def samples_per_side(self) -> int:
        return self.samples.shape[1] // 2

    @property
    def port(self) -> np.ndarray:
        """A view of the port side, near range first."""
        return self.samples[:, : self.samples_per_side][:, ::-1]

    @property
    def starboard(self) -> np.ndarray:
        """A view of the starboard side, near range first."""
        return self.samples[:, self.samples_per_side :]


@dataclass(frozen=True, eq=False)
class Raster:
    """A sonar image, on a map or not.

    Attributes:
        values: float32 [row, column], NaN where there is no data.
        transform: Pixel corners to map coordinates, as in rasterio, or None.
        crs: The map's coordinate system, or None.
        pixel_m: The side of a pixel, for a true-to-scale image that is on no map.
        dtype: The sample type that the file had, which writing keeps where it can.
        nodata: The no-data value that the file declared, likewise.
        name: The file's name, for messages.
    """

    values: np.ndarray
    transform: "Affine | None" = None
    crs: str | None = None
    pixel_m: float | None = None
    dtype: str = "float32"
    nodata: float | None = None
    name: str = "image"


Image = np.ndarray | Raster | Swath
ImageKind = TypeVar("ImageKind", np.ndarray, Raster, Swath)


def values_of(image: Image, nodata: float | None = None) -> np.ndarray:
    """The image as a contiguous 2-D float32 array with NaN for no data.

    It may share memory with the input, so never write to it.
    """
    if isinstance(image, Swath):
        array = image.samples
    elif isinstance(image, Raster):
        array = image.values
    else:
        array = np.asanyarray(image)
    name = name_of(image)
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise InputError(
            f"{name} is {array.dtype} with shape {array.shape}; pass a 2-D array of real "
            "numbers, or open the file with sonarkit.read"
        )
    if array.size == 0:
        raise InputError(f"{name} is empty; pass an image with at least one pixel")
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(np.ma.getdata(array), np.float32)
    missing = np.isinf(values)
    if np.ma.is_masked(array):
        missing |= np.ma.getmaskarray(array)
    if nodata is not None:
        missing |= np.ma.getdata(array) == nodata
    return np.where(missing, np.float32(np.nan), values) if missing.any() else values


def with_values(image: ImageKind, values: np.ndarray) -> ImageKind:
    """The same kind of thing as `image`, with its navigation or georeferencing, but new values."""
    if isinstance(image, Swath | Raster):
        change: dict[str, Any] = {"samples" if isinstance(image, Swath) else "values": values}
        return replace(image, **change)
    return values


def name_of(image: Image) -> str:
    """What to call the image in a message."""
    return image.name if isinstance(image, Raster | Swath) else "the image"


def as_amplitude(swath: Swath) -> Swath:
    """Display levels are left alone, since the curve that made them is unknown."""
    if swath.scale == "intensity":
        return replace(swath, samples=np.sqrt(np.maximum(swath.samples, 0)), scale="amplitude")
    if swath.scale == "decibel":
        return replace(swath, samples=10 ** (swath.samples / 20), scale="amplitude")
    return swath


def _for_each_ping(name: str, given: ArrayLike, pings: int) -> np.ndarray:
    values = np.asarray(given)
    if values.dtype.kind not in "uif" or values.shape not in ((), (pings,)):
        raise InputError(
            f"{name} is {values.dtype} with shape {values.shape}; pass one plain number, or one "
            f"for each of the {pings:,} pings"
        )
    return values.astype(np.float64, copy=False) if values.ndim else np.full(pings, float(values))


@cache
def _is_projected(crs: str) -> bool:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS(crs).is_projected
    except CRSError:
        return False
