"""`sonarkit.match`: check the images, bring them to one scale and handedness, run a method."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sonarkit.errors import InputError, OptionError
from sonarkit.matching import priors
from sonarkit.matching.borders import without_border
from sonarkit.matching.frames import Layout
from sonarkit.matching.registration import Registration, Search
from sonarkit.matching.swaths import Picture, WaterfallPicture, in_pings_and_samples
from sonarkit.model import Image, Raster, Swath, name_of, values_of

MAX_PIXELS = 300_000_000
MAP_ROTATION_DEG = 10.0
MAP_SHIFT_M = 100.0

# Larger images are averaged down to these sizes, past which a method only gets slower.
_WORKING_PIXELS = {
    "dense": 190_000_000,
    "phase-cnn": 600_000,
    "sift": 4_500_000,
    "orb": 4_500_000,
    "brisk": 4_500_000,
}
METHODS = tuple(_WORKING_PIXELS)

_MIN_SIDE_PX = 24

Method = Callable[[np.ndarray, np.ndarray, Search], Registration]


def match(
    a: Image,
    b: Image,
    *,
    method: str = "dense",
    max_rotation_deg: float | None = None,
    max_shift_px: float | None = None,
    max_shift_m: float | None = None,
    max_scale_change: float = 0.15,
    nodata: float | None = None,
    use_georeferencing: bool = True,
    **options: Any,
) -> Registration:
    """Find where the ground of image `a` lies in image `b`.

    No match is a result with `ok` false and a `reason`, not an exception. Points are in each
    input's own pixels: for a Swath, x is a column of `samples` and y a ping.

    Two georeferenced Rasters are searched around where their maps put them, and the limits then
    bound the error of those maps. Images with known pixel sizes are brought to one scale first.

    Args:
        method: "dense", "phase-cnn", "sift", "orb" or "brisk".
        max_rotation_deg: Either way. By default 180, or 10 between georeferenced images.
        max_shift_px: How far, in A's pixels, a point may lie from where it is expected: the same
            pixel coordinates, or the same place on the map. Narrow limits are quicker, and
            resolve seabed that repeats itself.
        max_shift_m: The same in metres, for two georeferenced images. By default 100.
        max_scale_change: Beyond any known difference of pixel size.
        nodata: A value that means no data, besides NaN. A flat border needs no declaring.
        use_georeferencing: False searches everywhere, for a map that may be far out.
        options: The method's own: `weights` for "dense"; `weights` and `detector` for
            "phase-cnn"; `ratio` for the others.

    Example:
        >>> found = sonarkit.match(north_pass, south_pass)  # doctest: +SKIP
        >>> aligned = found.warp(south_pass) if found.ok else print(found.reason)  # doctest: +SKIP
    """
    run = _load_method(method, options)
    on_map = use_georeferencing and all(
        isinstance(i, Raster) and priors.is_mapped(i) for i in (a, b)
    )
    if max_rotation_deg is None:
        max_rotation_deg = MAP_ROTATION_DEG if on_map else 180.0
    search = Search(max_rotation_deg, max_shift_px, max_scale_change)
    _check_shift_m(max_shift_m, max_shift_px, on_map)
    values = _values(a, nodata), _values(b, nodata)
    if reason := _flaw(values, (a, b)):
        return Registration.declined(reason, method, values[0].shape)

    pictures = _picture(a, values[0]), _picture(b, values[1])
    rasters = pictures[0].raster, pictures[1].raster
    if on_map:
        found = _match_on_map(run, method, *rasters, search, max_shift_m)
    else:
        layouts = [priors.lay_to_scale(*rasters, search, mirror=m) for m in _mirrorings(*pictures)]
        found = _first_match(run, method, layouts, *rasters)
    if isinstance(a, Swath) or isinstance(b, Swath):
        found = in_pings_and_samples(found, pictures, values[0].shape)
    return replace(found, shape_b=values[1].shape, nodata=nodata)


def check_size(name: str, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(
            f"{name} has {pixels:,} pixels, and matching takes at most {MAX_PIXELS:,}; "
            "cut out the part that overlaps, or align whole logs with sonarkit survey"
        )


def _load_method(name: str, options: dict[str, Any]) -> Method:
    function: Callable[..., Registration]
    if name == "dense":
        from sonarkit.matching.dense import match_dense as function
    elif name == "phase-cnn":
        from sonarkit.matching.phase_cnn import match_phase_cnn as function
    elif name in METHODS:
        from sonarkit.matching.classic import match_classic

        function = partial(match_classic, name)
    else:
        raise OptionError(f"no matcher is called {name!r}; choose from {', '.join(METHODS)}")
    known = [
        p.name for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY
    ]
    if unknown := sorted(set(options) - set(known)):
        raise OptionError(f"method {name} has no option {unknown[0]}; it takes {', '.join(known)}")
    return partial(function, **options)


def _check_shift_m(max_shift_m: float | None, max_shift_px: float | None, on_map: bool) -> None:
    if max_shift_m is None:
        return
    if not 0 <= max_shift_m < math.inf:
        raise OptionError(f"max_shift_m must be 0 or more, and finite, not {max_shift_m}")
    if max_shift_px is not None:
        raise OptionError("give the largest shift in metres or in pixels, not both")
    if not on_map:
        raise OptionError(
            "a largest shift in metres needs two georeferenced images; give it in pixels"
        )


def _values(image: Image, nodata: float | None) -> np.ndarray:
    if isinstance(image, Swath):
        shape = image.samples.shape
    else:
        shape = np.shape(image.values if isinstance(image, Raster) else image)
    check_size(name_of(image), math.prod(shape))
    if len(shape) == 2 and 0 in shape:
        return np.empty(shape, np.float32)
    return values_of(image, nodata)


def _flaw(values: tuple[np.ndarray, np.ndarray], images: tuple[Image, Image]) -> str | None:
    """Why no method could match these, if so."""
    for letter, array, image in zip("AB", values, images, strict=True):
        name = f"image {letter}" if name_of(image) in ("the image", "image") else name_of(image)
        if array.size == 0:
            return f"{name} is empty"
        low, high = np.fmin.reduce(array, None), np.fmax.reduce(array, None)
        if np.isnan(low):
            return f"{name} has no data"
        if low == high:
            return f"{name} is blank: every pixel has the same value"
        valid = np.isfinite(array)
        if min(valid.any(axis=0).sum(), valid.any(axis=1).sum()) < _MIN_SIDE_PX:
            return f"{name} is too small: its data must span {_MIN_SIDE_PX} pixels each way"
    return None


def _picture(image: Image, values: np.ndarray) -> Picture:
    if isinstance(image, Swath):
        return WaterfallPicture.of(replace(image, samples=values))
    values = without_border(values)
    return Picture(replace(image, values=values) if isinstance(image, Raster) else Raster(values))


def _mirrorings(a: Picture, b: Picture) -> list[bool]:
    """Whether one image must be turned over; both answers when only one's handedness is known.

    A waterfall has its first ping on top and port on the left, which is the map seen from below.
    """
    first, second = (
        isinstance(p, WaterfallPicture) or priors.is_mirrored(p.raster) for p in (a, b)
    )
    return [False, True] if (first is None) != (second is None) else [first != second]


def _match_on_map(
    run: Method, method: str, a: Raster, b: Raster, search: Search, max_shift_m: float | None
) -> Registration:
    layout = priors.lay_on_map(a, b, search, MAP_SHIFT_M if max_shift_m is None else max_shift_m)
    if layout is None:
        reason = (
            "their georeferencing puts the images too far apart to overlap; "
            "allow a larger shift, or match without it"
        )
        return Registration.declined(reason, method, a.values.shape)
    found = _first_match(run, method, [layout], a, b)
    if found.ok or max_shift_m is not None or search.max_shift_px is not None:
        return found
    # The user set no limit, and may not know that there was one.
    limits = f"{MAP_SHIFT_M:g} m and {search.max_rotation_deg:g} degrees"
    return replace(found, reason=f"within {limits} of their georeferencing, {found.reason}")


def _first_match(
    run: Method, method: str, layouts: list[Layout], a: Raster, b: Raster
) -> Registration:
    reasons = []
    for layout in layouts:
        layout = layout.reduced_to(_WORKING_PIXELS[method])
        framed = layout.a.show(a.values), layout.b.show(b.values)
        if flaw := _flaw(framed, (a, b)):
            reasons.append(f"where the images can overlap, and at their common scale, {flaw}")
            continue
        # The methods bring their own threads, which BLAS's would only fight for the cores.
        with threadpool_limits(1):
            found = layout.in_own_pixels(run(*framed, layout.search), a.values.shape)
        if found.ok:
            return found
        reasons.append(found.reason)
    return Registration.declined(reasons[0], method, a.values.shape)
