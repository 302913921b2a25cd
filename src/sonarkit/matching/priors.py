"""Use what is known before matching: pixel sizes, handedness and places on the map."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sonarkit.errors import InputError
from sonarkit.matching.frames import Frame, Layout, corners_of, with_shift_scaled
from sonarkit.matching.registration import Search, scale_of
from sonarkit.matching.resampling import apply_matrix
from sonarkit.model import Raster

_CROSS_PX = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
# Resampling costs sharpness, so A keeps its grid unless its pixels are clearly the finer.
_KEEP_GRID_RATIO = 0.85


def is_mapped(image: Raster) -> bool:
    return image.transform is not None and image.transform.determinant != 0


def is_mirrored(image: Raster) -> bool | None:
    """Whether the image shows the ground as from below. None when it is on no map."""
    return bool(np.linalg.det(_to_map(image)) > 0) if is_mapped(image) else None


def lay_to_scale(a: Raster, b: Raster, search: Search, *, mirror: bool) -> Layout:
    """Square pixels of one size, where both sizes are known. `mirror` turns one image over."""
    frame_a, frame_b = Frame.of(a.values), Frame.of(b.values)
    size_a, size_b = pixel_size_m(a), pixel_size_m(b)
    if size_a is not None and size_b is not None:
        frame_a, pixel_m = _common_grid(a, size_a, size_b)
        frame_b = frame_b.resized(*(size_b / pixel_m))
        search = with_shift_scaled(search, scale_of(frame_a.matrix))
    if mirror and a.values.size < b.values.size:
        frame_a = frame_a.upside_down()
    elif mirror:
        frame_b = frame_b.upside_down()
    return Layout(frame_a, frame_b, search)


def lay_on_map(a: Raster, b: Raster, search: Search, max_shift_m: float) -> Layout | None:
    """Both images on one grid, each cut to what can overlap the other; None if nothing can."""
    size_a, size_b = _size_on_map_m(a), _size_on_map_m(b)
    grid, pixel_m = _common_grid(a, size_a, size_b)
    shift_px = with_shift_scaled(search, scale_of(grid.matrix)).max_shift_px
    if shift_px is None:
        shift_px = max_shift_m / pixel_m
    b_to_a = _affine_between(b, a, smaller_is_first=_area(b, size_b) <= _area(a, size_a))
    if b_to_a is None:
        return None
    matrices = grid.matrix, grid.matrix @ b_to_a
    outlines = np.array(
        [
            apply_matrix(m, corners_of(image.values.shape)) + 0.5
            for m, image in zip(matrices, (a, b), strict=True)
        ]
    )
    low, high = outlines.min(axis=1), outlines.max(axis=1)
    low, high = np.maximum(low, low[::-1] - shift_px), np.minimum(high, high[::-1] + shift_px)
    if (low >= high).any():
        return None
    low, high = np.floor(low + 1e-6), np.ceil(high - 1e-6)
    # The limit on the shift needs a shared origin, at the cost of padding; often it limits nothing.
    binding = np.hypot(*np.abs(high - low[::-1]).max(axis=0)) > shift_px
    if binding:
        low[:] = low.min(axis=0)
    frame_a, frame_b = (
        Frame(
            np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]]) @ matrix,
            (int(bottom - y), int(right - x)),
        )
        for matrix, (x, y), (right, bottom) in zip(matrices, low, high, strict=True)
    )
    return Layout(frame_a, frame_b, replace(search, max_shift_px=shift_px if binding else None))


def map_points(image: Raster, xy: np.ndarray) -> np.ndarray:
    """Map coordinates of pixel positions."""
    return apply_matrix(_to_map(image), xy)


def _to_map(image: Raster) -> np.ndarray:
    centre_to_corner = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    return np.reshape(np.array(image.transform), (3, 3)) @ centre_to_corner


def _area(image: Raster, size_m: np.ndarray) -> float:
    return image.values.size * float(size_m.prod())


def _common_grid(a: Raster, size_a: np.ndarray, size_b: np.ndarray) -> tuple[Frame, float]:
    """A's axes with square pixels of the coarser image's size: finer ones would hold no more."""
    pixel_m = float(np.sqrt(max(size_a.prod(), size_b.prod())))
    if np.ptp(size_a) < 0.02 * pixel_m and size_a.min() > _KEEP_GRID_RATIO * pixel_m:
        return Frame.of(a.values), float(size_a.mean())
    return Frame.of(a.values).resized(*(size_a / pixel_m)), pixel_m


def pixel_size_m(image: Raster) -> np.ndarray | None:
    """The ground that a pixel covers, across and down."""
    if is_mapped(image):
        return _size_on_map_m(image)
    return np.full(2, image.pixel_m) if image.pixel_m else None


def _size_on_map_m(image: Raster) -> np.ndarray:
    cross = map_points(image, _middle(image) + _CROSS_PX)
    size = np.linalg.norm(cross[1:] - cross[0], axis=1)
    if image.crs is None:
        return size
    import pyproj

    try:
        crs = pyproj.CRS(image.crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            f"{image.name} has a CRS that PROJ does not know; set a valid one"
        ) from error
    if crs.geodetic_crs is None:
        return size * crs.axis_info[0].unit_conversion_factor
    # Measured on the ellipsoid, since degrees, feet and Web Mercator's metres are all not metres.
    lon, lat = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform(
        *cross.T
    )
    geod = crs.geodetic_crs.get_geod() or pyproj.Geod(ellps="WGS84")
    size = np.array([geod.inv(lon[0], lat[0], lon[i], lat[i])[2] for i in (1, 2)])
    if not (size > 0).all():
        raise InputError(f"{image.name} lies outside the area of its CRS; check its georeferencing")
    return size


def _affine_between(first: Raster, second: Raster, *, smaller_is_first: bool) -> np.ndarray | None:
    """Pixels of `first` to pixels of `second`, exact at the middle of the smaller one.

    What a change of projection bends is left to the matcher, like any error of navigation.
    """
    source, target = (first, second) if smaller_is_first else (second, first)
    cross = _middle(source) + 100 * _CROSS_PX
    moved = _reprojection(source, target)(map_points(source, cross))
    if not np.isfinite(moved).all():
        return None
    moved = apply_matrix(np.linalg.inv(_to_map(target)), moved)
    linear = (moved[1:] - moved[0]).T / 100
    matrix = np.vstack([np.column_stack([linear, moved[0] - linear @ cross[0]]), [0, 0, 1]])
    return matrix if smaller_is_first else np.linalg.inv(matrix)


def _reprojection(source: Raster, target: Raster) -> Callable[[np.ndarray], np.ndarray]:
    """An image that names no CRS is taken to share the other's."""
    if source.crs is None or target.crs is None or source.crs == target.crs:
        return lambda xy: xy
    import pyproj

    try:
        transformer = pyproj.Transformer.from_crs(source.crs, target.crs, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"the CRS of {source.name} cannot be converted to that of {target.name}; "
            "match them without their georeferencing"
        ) from error
    wraps = transformer.target_crs is not None and transformer.target_crs.is_geographic
    middle_x = map_points(target, _middle(target))[0]

    def reproject(xy: np.ndarray) -> np.ndarray:
        x, y = transformer.transform(*xy.T)
        if wraps and np.isfinite(x).all():  # A map across the 180th meridian counts on past it.
            x = x + 360 * np.round((middle_x - x) / 360)
        return np.stack([x, y], axis=1)

    return reproject


def _middle(image: Raster) -> np.ndarray:
    return (np.array(image.values.shape[::-1]) - 1) / 2
