"""The data that the page's script draws. Points are pixels of the overview, from its corner."""

import base64
import io
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from affine import Affine
from PIL import Image

from sonarkit.contacts import Contact
from sonarkit.geometry import transform_points
from sonarkit.model import LONGITUDE_LATITUDE, Raster
from sonarkit.mosaicking.grid import Grid
from sonarkit.mosaicking.pyramid import Pyramid, TileIndex
from sonarkit.report.page_content import MappedTies, PageContent
from sonarkit.report.pictures import display_range, to_display
from sonarkit.threads import parallel_map

MAX_DETAIL_TILES = 32
MAX_TIES = 20_000
TRACK_POINTS = 40_000

# Ties are coloured by whether they miss by more than these many pixels of the mosaic.
_TIE_GRADES_PX = (3, 10)
_EARTH_DEGREE = 4


def map_data(content: PageContent, contacts: Sequence[Contact]) -> dict[str, Any]:
    """`contacts` are those that the page lists."""
    after, run = content.after, content.run
    assert after.transform and after.pixel_m
    grid = Grid(after.transform, after.values.shape, after.crs, after.pixel_m)
    to_pixels = partial(_to_pixels, grid)
    moved = run["alignment"]["aligned"]
    step = max(sum(len(line.logged) for line in content.lines) // TRACK_POINTS, 8)
    lines = [line.thinned(step) for line in content.lines]
    return {
        "size": grid.shape[::-1],
        "transform": grid.transform[:6],
        "pixelM": grid.pixel_m,
        "earth": _earth(grid) if grid.crs else None,
        **_pictures(content.before if moved else None, after, content.pyramid, grid),
        "lineNames": [line["name"] for line in run["lines"]],
        "tracks": [to_pixels(line.corrected.xy) for line in lines],
        "loggedTracks": [to_pixels(line.logged.xy) for line in lines if moved],
        "ties": _ties(content.ties, grid),
        "tieGradesM": [pixels * run["mosaic"]["resolution_m"] for pixels in _TIE_GRADES_PX],
        "contacts": {
            "points": to_pixels(np.reshape([(c.x, c.y) for c in contacts], (-1, 2))),
            "names": [contact.name for contact in contacts],
            "lengthM": [round(contact.length_m, 1) for contact in contacts],
        },
        "control": {
            "points": to_pixels(content.control_xy),
            "names": [point["name"] for point in run["alignment"]["control_points"]],
        },
    }


def data_url(kind: str, picture: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _to_pixels(grid: Grid, xy: np.ndarray) -> list[list[float]]:
    """Rounded to a centimetre of ground or finer."""
    pixels = np.column_stack(~grid.transform @ tuple(xy.T))
    return pixels.round(math.ceil(math.log10(grid.pixel_m)) + 2).tolist()


def _earth(grid: Grid) -> dict[str, Any]:
    """Polynomials from pixels to the Earth's normal, which stand in for a projection library.

    Unlike longitude and latitude, the normal is smooth across the 180th meridian and the poles.
    """
    nodes = np.reshape(np.meshgrid(*[np.linspace(-1, 1, 2 * _EARTH_DEGREE + 1)] * 2), (2, -1))
    reach = max(grid.shape)
    pixels = np.array(grid.shape[::-1])[:, None] / 2 + reach * nodes
    on_map = np.column_stack(grid.transform @ tuple(pixels))
    east, north = np.radians(transform_points(on_map, grid.crs, LONGITUDE_LATITUDE)).T
    normal = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    powers = np.polynomial.polynomial.polyvander2d(nodes[0], nodes[1], [_EARTH_DEGREE] * 2)
    terms = np.linalg.lstsq(powers, normal)[0].T.reshape(3, _EARTH_DEGREE + 1, -1)
    return {"reach": reach, "terms": terms.tolist()}


def _pictures(before: Raster | None, after: Raster, pyramid: Pyramid, grid: Grid) -> dict[str, Any]:
    """The overviews, and the finest level of the mosaic that has few enough tiles."""
    limits = display_range(after.values)

    def picture(values: np.ndarray, transform: Affine) -> dict[str, Any]:
        placed = ~grid.transform @ transform
        box = [*placed @ (0, 0), *placed @ values.shape[::-1]]
        return {"box": np.round(box, 6).tolist(), "url": _webp(values, limits)}

    def tile_picture(tile: TileIndex) -> dict[str, Any]:
        row, column, window = fine.tile(tile)
        return picture(pyramid.read(level, row, column, window.shape), window.transform)

    overview = round(math.log2(grid.pixel_m / pyramid.grid.pixel_m))
    level = overview
    while level and len(pyramid.tiles(level - 1)) <= MAX_DETAIL_TILES:
        level -= 1
    fine = pyramid.grid.halved(level)
    overviews = parallel_map(
        lambda raster: raster and picture(raster.values, grid.transform), [before, after]
    )
    return {
        "before": overviews[0],
        "after": overviews[1],
        "detail": parallel_map(tile_picture, pyramid.tiles(level) if level < overview else []),
        "detailM": fine.pixel_m,
    }


def _webp(values: np.ndarray, limits: tuple[float, float]) -> str:
    """Grey, and clear where there is no data, which JPEG cannot be."""
    grey = Image.fromarray(to_display(values, limits))
    alpha = Image.fromarray(np.isfinite(values) * np.uint8(255))
    encoded = io.BytesIO()
    Image.merge("RGBA", [grey, grey, grey, alpha]).save(encoded, "WEBP", quality=80, method=0)
    return data_url("webp", encoded.getvalue())


def _ties(ties: MappedTies, grid: Grid) -> dict[str, Any]:
    """An even sample, worst first, because the first to be drawn hides its close neighbours."""
    count = len(ties.used)
    shown = np.linspace(0, count, min(count, MAX_TIES), endpoint=False).astype(np.intp)
    shown = shown[np.lexsort([-ties.held_out_m[shown], ~ties.used[shown]])]
    return {
        "points": _to_pixels(grid, ties.xy[shown]),
        "lines": ties.lines[shown].tolist(),
        "beforeM": ties.before_m[shown].round(2).tolist(),
        "heldOutM": ties.held_out_m[shown].round(2).tolist(),
        "used": ties.used[shown].astype(int).tolist(),
    }
