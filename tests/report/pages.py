"""Made-up results for the page, in which every position is known."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image
from pyproj import Transformer

from sonarkit.contacts import Contact, Sighting
from sonarkit.geometry import Poses
from sonarkit.model import Raster
from sonarkit.mosaicking.grid import TILE_PX, Grid
from sonarkit.mosaicking.pyramid import Pyramid
from sonarkit.report.page import write_page
from sonarkit.report.page_content import LinePoses, MappedTies, PageContent

# The survey is 120 m by 80 m, with a white beacon in the middle. Its lines run east, and all
# were logged 4 m ahead and 3 m to port of the truth.
HALF_M, LOGGED_ERROR_M = np.array([60.0, 40.0]), np.array([4.0, 3.0])
TIE_M, CONTROL_M, CONTACT_STEP_M = np.array([30, 10]), np.array([-30, -10]), np.array([8, -6])
RAW_GREY, DESPECKLED_GREY = 60, 180


def made_page(folder, **options):
    write_page(made_content(folder, **options), folder / "report.html")
    return folder / "report.html"


def made_content(
    folder,
    *,
    crs="EPSG:32632",
    place=(11.9, 62.0),
    name="line",
    lines=2,
    ties=1,
    contacts=3,
    halvings=0,
):
    """`place` is the beacon's longitude and latitude, or its x and y without a CRS."""
    to_map = Transformer.from_crs("EPSG:4326", crs or "EPSG:4326", always_xy=True)
    middle = np.array(to_map.transform(*place))
    unit = Grid.around(middle[None], crs, 1.0).transform
    metre = np.array([unit.a, -unit.e])

    def at(offset_m):
        return middle + metre * offset_m

    grid = Grid.around(at(np.array([-HALF_M, HALF_M])), crs, 0.25 / 2**halvings)
    pyramid = Pyramid(folder / "tiles", grid)
    seabed = _seabed(grid, middle)
    for row, column in np.ndindex(*-(-np.array(grid.shape) // TILE_PX)):
        tile = seabed[row * TILE_PX :, column * TILE_PX :][:TILE_PX, :TILE_PX]
        pyramid.write(0, (row, column), tile)
    pyramid.build_overviews(halvings)
    small = grid.halved(halvings)
    after = Raster(pyramid.read(halvings, 0, 0, small.shape), small.transform, crs, small.pixel_m)

    starboard = np.tile(metre * (0, -1), (200, 1))
    tracks = [np.linspace((-50, y), (50, y), 200) for y in np.linspace(-30, 30, lines)]
    places = at(np.arange(contacts)[:, None] * CONTACT_STEP_M * min(5 / max(contacts, 1), 1))
    degrees = np.transpose(to_map.transform(*places.T, direction="INVERSE"))
    return PageContent(
        _run(grid, name, lines, ties, contacts),
        replace(after, values=_seabed(small, at(LOGGED_ERROR_M))),
        after,
        pyramid,
        [
            LinePoses(Poses(at(t + LOGGED_ERROR_M), starboard), Poses(at(t), starboard))
            for t in tracks
        ],
        MappedTies(
            at(np.linspace(TIE_M, -TIE_M, ties)),
            np.tile([0, lines - 1], (ties, 1)),
            np.full(ties, 5.0),
            np.full(ties, 0.21),
            np.ones(ties, bool),
        ),
        at(CONTROL_M)[None],
        [_contact(rank, name, *xy, *degrees[rank]) for rank, xy in enumerate(places.tolist())],
        [1.7e9, 1.7e9 + 3600],
    )


def _seabed(grid, beacon_xy):
    """Dark grey, with a black band in the north, no data in a corner, and a spot of 5 m radius."""
    x, y, _ = grid.to_pixels @ (*beacon_xy, 1)
    rows, columns = np.indices(grid.shape)
    values = np.where(np.hypot(columns - x, rows - y) * grid.pixel_m < 5, 1, 0.3)
    values[: grid.shape[0] // 20] = 0
    values[-grid.shape[0] // 5 :, : grid.shape[1] // 5] = np.nan
    return values.astype(np.float32)


def _jpeg(grey):
    """Its first pings are black."""
    picture, values = io.BytesIO(), np.full((24, 24), grey, np.uint8)
    values[:8] = 0
    Image.fromarray(values).save(picture, "JPEG")
    return np.frombuffer(picture.getvalue(), np.uint8)


_PICTURES = _jpeg(RAW_GREY), _jpeg(DESPECKLED_GREY)


def _contact(rank, name, *position):
    """In turn: 2 m long and 0.5 m high, 10 m and unknown, and 9 m and at least 1.5 m."""
    length_m, height_m = [(2.0, 0.5), (10.0, np.nan), (9.0, 1.5)][rank % 3]
    measures = (length_m, 1.0, 0.1, height_m, height_m / 10, rank % 3 == 2)
    score, outline = 0.9 / (1 + rank), np.zeros((0, 2))
    sightings = tuple(
        Sighting(f"{name}{n}", 1234.2 + rank, m, outline, *measures, 3, 5, score, *_PICTURES, 6.0)
        for n, m in enumerate((20.0, -15.0))
    )
    return Contact(f"C{rank + 1:03}", *position, 0.3, *measures, score, sightings)


def _run(grid, name, lines, ties, contacts):
    files = [f"{name}{index}" for index in range(lines)]
    log = {"format": "XTF", "pings": 200, "used": True, "reason": "", "notes": [f"{name} noted"]}
    bad = {"format": None, "pings": 0, "used": False, "reason": f"{name} is empty", "notes": []}
    line = {"first_ping": 0, "last_ping": 199, "length_m": 100.0, "ties": ties, "sigma_m": 0.4}
    line |= {"mean_shift_m": 5.0, "max_shift_m": 5.0, "held_out_rms_m": 0.21}
    layback = {"name": "layback", "unit": "m", "solved": True, "value": 4.0, "sigma": 0.1}
    return {
        "sonarkit_version": "1.0",
        "settings": {"align": True, "despeckle": "learned", "contacts": True, "control": name},
        "inputs": [*(log | {"file": file} for file in files), bad | {"file": name}],
        "outputs": ["mosaic.tif", "report.html"],
        "warnings": [f"{file} was cut short" for file in files],
        "mosaic": {"crs": grid.crs, "resolution_m": grid.pixel_m, "covered_ha": 0.96},
        "alignment": {
            "aligned": True,
            "summary": "The lines were aligned.",
            "ties": ties,
            "ties_rejected": 0,
            "before_rms_m": 5.0,
            **{f"held_out_{kind}_m": 0.21 for kind in ("rms", "median", "95")},
            "common_errors": [layback],
            "control_points": [{"name": name, "before_m": 5.0, "residual_m": 0.1, "used": True}],
        },
        "lines": [line | {"name": file, "flagged": False, "reason": ""} for file in files],
        "contacts": contacts,
    }
