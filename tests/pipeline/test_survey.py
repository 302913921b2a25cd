"""What a survey finds, against the truth."""

import csv
import json
import re
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from PIL import Image
from pyproj import Transformer
from scipy.ndimage import binary_fill_holes
from scipy.spatial import KDTree

import sonarkit
from sonarkit.io import open_log, write_xtf
from sonarkit.simulation.survey import NavigationErrors, lay_lines, simulate_survey
from tests.pipeline.truth import (
    SMALL_RANGE_M,
    WGS84,
    beacon_error_m,
    disagreement_m,
    footprint_errors,
    logged_tracks,
    moved_m,
    offsets_from_pyxtf_m,
    read_navigation,
    small_survey,
    solved_tracks,
    write_beacon_log,
)

pytestmark = pytest.mark.filterwarnings("ignore::sonarkit.SonarkitWarning")

QUICK = {"despeckle": "none", "contacts": False}


def disagreements_m(truth, folder):
    tracks = logged_tracks(truth), solved_tracks(folder, truth)
    return [disagreement_m(truth, own, SMALL_RANGE_M) for own in tracks]


def kmz_box(path):
    kml = zipfile.ZipFile(path).read("doc.kml").decode()
    return [float(re.search(f"<{s}>(.*)<", kml)[1]) for s in ("west", "south", "east", "north")]


def test_lines_are_brought_together(truth, result):
    before_m, after_m = disagreements_m(truth, result.folder)
    assert before_m > 10
    assert after_m < 0.3
    alignment = result.run["alignment"]
    assert alignment["held_out_rms_m"] < 0.3
    assert alignment["common_errors"][0]["value"] == pytest.approx(7, abs=1.5)
    assert result.warnings == []


def test_the_outputs_hold_what_is_promised(truth, result):
    assert json.loads((result.folder / "run.json").read_text()) == result.run
    assert {path.name for path in result.folder.iterdir()} == {
        *result.run["outputs"],
        "sonarkit-work",
    }
    with rasterio.open(result.mosaic) as mosaic:
        assert (mosaic.crs, mosaic.res, mosaic.dtypes) == ("EPSG:32632", (0.1, 0.1), ("float32",))
        values = mosaic.read(1)
    assert np.nanmedian(values) == pytest.approx(1, abs=0.1)
    assert (binary_fill_holes(np.isfinite(values)) & np.isnan(values)).mean() < 1e-4
    header, first = (result.folder / "navigation.csv").read_text().splitlines()[:2]
    assert header == "file,ping,time,longitude,latitude,heading_deg,altitude_m,shift_m,sigma_m"
    assert first.startswith("line01.xtf,0,2024-06-15T09:40:00.000Z,11.4")
    table = read_navigation(result.folder)["line02.xtf"]
    assert table["ping"].tolist() == list(range(len(truth.tracks[1])))
    assert np.nanmedian(np.abs(table["altitude_m"] - truth.tracks[1].altitude_m)) < 0.2
    ties = json.loads((result.folder / "ties.geojson").read_text())["features"]
    assert sum(tie["properties"]["used"] for tie in ties) == result.run["alignment"]["ties"] > 30
    assert WGS84.inv(*ties[0]["geometry"]["coordinates"], *truth.origin)[2] < 60


def test_each_object_is_one_contact_seen_from_several_lines(truth, result):
    for thing in (thing for thing in truth.objects if thing.placed):
        distances_m = [
            WGS84.inv(contact.longitude, contact.latitude, thing.longitude, thing.latitude)[2]
            for contact in result.contacts
        ]
        # What all three lines' navigation shares cannot be known.
        assert min(distances_m) < 2
    merged = [contact for contact in result.contacts if len(contact.sightings) > 1]
    assert merged
    places = KDTree([(contact.x, contact.y) for contact in result.contacts])
    assert not places.query_pairs(0.5)
    assert all(sighting.raw_jpeg.size for sighting in merged[0].sightings)


LAYOUTS = {
    "one log with a turn, on the 180th meridian": {"pattern": "lawnmower", "origin": (180, -17)},
    "a loop, on the boundary of a zone": {"pattern": "loop", "length_m": 100, "origin": (12, 58)},
    "bends and a long layback": {
        "pattern": "curved",
        "length_m": 130,
        "errors": NavigationErrors(layback_m=30),
    },
    "a thin overlap": {"spacing_m": 40, "length_m": 100},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts(tmp_path, layout):
    options = {"lines": 2, "errors": NavigationErrors(layback_m=5, drift_m=0.5)} | LAYOUTS[layout]
    truth = small_survey(tmp_path, **options)
    result = sonarkit.survey(truth.logs, tmp_path / "out", contacts=False)
    before_m, after_m = disagreements_m(truth, result.folder)
    assert before_m > 5
    assert after_m < 0.3


def test_lines_whose_logged_swaths_do_not_meet(truth, tmp_path):
    far = open_log(truth.logs[1]).read()
    x = WGS84.fwd(far.track.x, far.track.y, *np.full((2, len(far)), [[90], [55]]))[0]
    write_xtf(replace(far, track=replace(far.track, x=x)), tmp_path / "line02.xtf")
    pair = replace(truth, logs=[truth.logs[0], tmp_path / "line02.xtf"], tracks=truth.tracks[:2])
    before_m, after_m = disagreements_m(pair, sonarkit.survey(pair.logs, tmp_path / "out").folder)
    assert before_m > 50
    assert after_m < 0.3


def test_right_navigation_stays(tmp_path):
    truth = small_survey(tmp_path, "crossing", lines=2)
    result = sonarkit.survey(truth.logs, tmp_path / "out")
    assert result.run["alignment"]["ties"] > 50
    assert moved_m(truth, solved_tracks(result.folder, truth), logged_tracks(truth)).max() < 0.2


def test_featureless_seabed_moves_nothing_and_says_why(tmp_path):
    errors = NavigationErrors(layback_m=5)
    truth = small_survey(tmp_path, lines=2, seabed="flat", objects=0, errors=errors)
    result = sonarkit.survey(truth.logs, tmp_path / "out")
    assert all((table["shift_m"] == 0).all() for table in read_navigation(result.folder).values())
    assert all(line["flagged"] and line["reason"] for line in result.run["lines"])
    assert result.run["alignment"]["summary"].startswith("Nothing moved, because")


def test_a_repeat_of_a_line_that_was_logged_far_to_one_side_is_put_back(truth, tmp_path):
    swath = open_log(truth.logs[0]).read()
    for name, east_m in (("a.xtf", 0), ("b.xtf", 22)):
        x = WGS84.fwd(swath.track.x, swath.track.y, *np.full((2, len(swath)), [[90], [east_m]]))[0]
        write_xtf(replace(swath, track=replace(swath.track, x=x)), tmp_path / name)
    a, b = read_navigation(sonarkit.survey(tmp_path, tmp_path / "out", **QUICK).folder).values()
    assert WGS84.inv(a["longitude"], a["latitude"], b["longitude"], b["latitude"])[2].max() < 0.2


def test_ripples_that_fade_alike_with_range_do_not_stack_the_lines(tmp_path):
    paths = lay_lines(lines=3, length_m=150, spacing_m=40)
    errors = NavigationErrors(8, 0.5, 1.5, 2)
    truth = simulate_survey(
        tmp_path, paths, errors=errors, seabed="regular-ripples", objects=0, seed=1001
    )
    assert not sonarkit.survey(truth.logs[:2], tmp_path / "out", **QUICK).run["alignment"]["ties"]


def test_control_points_put_the_survey_where_it_truly_is(truth, result, tmp_path):
    rows = [("name", "longitude", "latitude", "mosaic_longitude", "mosaic_latitude", "sigma_m")]
    solved = solved_tracks(result.folder, truth)
    for line, ping, across_m in ((0, 100, 8), (2, 600, -8), (1, 100, 8)):
        true, (x, y, heading_deg) = truth.tracks[line], (own[ping] for own in solved[line])
        place = WGS84.fwd(true.x[ping], true.y[ping], true.heading_deg[ping] + 90, across_m)[:2]
        # As if the whole survey had been logged 4 m too far south.
        place = WGS84.fwd(*place, 0, 4)[:2]
        rows.append((f"p{line}", *place, *WGS84.fwd(x, y, heading_deg + 90, across_m)[:2], 0.1))
    with (tmp_path / "control.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    held = sonarkit.survey(truth.logs, tmp_path / "out", control=tmp_path / "control.csv")
    assert [point["used"] for point in held.run["alignment"]["control_points"]] == [True] * 3
    target = [(track.x, track.y + 4 / 111_380) for track in truth.tracks]
    assert moved_m(truth, solved, target).mean() > 2.5
    assert moved_m(truth, solved_tracks(held.folder, truth), target).mean() < 0.5


@pytest.mark.parametrize(
    ("longitude", "latitude", "heading_deg", "crs", "expected_crs"),
    [
        (11.98, 70.0, 30, None, "EPSG:32632"),
        (144.05, -55.0, 200, None, "EPSG:32755"),
        (11.9999, 58.0, 80, None, "EPSG:32633"),
        (179.9999, -16.8, 80, None, "EPSG:32760"),
        (-70.1, 42.0, 300, "2249", "EPSG:2249"),
        (11.45, 58.25, 120, "EPSG:3857", "EPSG:3857"),
        (11.45, 58.25, 120, "EPSG:4326", "EPSG:4326"),
    ],
)
def test_an_object_lands_within_a_pixel(
    tmp_path, longitude, latitude, heading_deg, crs, expected_crs
):
    place = write_beacon_log(tmp_path / "line.xtf", longitude, latitude, heading_deg)
    result = sonarkit.survey(tmp_path, tmp_path / "out", crs=crs, resolution_m=0.1, **QUICK)
    assert result.run["mosaic"]["crs"] == expected_crs
    assert beacon_error_m(result.mosaic, *place) < 0.05


def test_options_do_what_they_say(truth, result, tmp_path, run):
    options = ["--no-align", "--despeckle", "none", "--no-contacts", "--resolution", 0.25]
    assert run("survey", *truth.logs, "-o", tmp_path, *options, "--look", "east").code == 0
    assert all((table["shift_m"] == 0).all() for table in read_navigation(tmp_path).values())
    assert not (tmp_path / "contacts.csv").exists()
    with rasterio.open(tmp_path / "mosaic.tif") as mosaic:
        assert mosaic.res == (0.25, 0.25)
        to_map = Transformer.from_crs("EPSG:4326", mosaic.crs, always_xy=True).transform
        places = [to_map(*truth.to_lonlat(x_m, 0)) for x_m in (-35, 35)]
        west, east = (value[0] for value in mosaic.sample(places))
    assert np.isnan(west)
    assert np.isfinite(east)


def test_despeckling_smooths_the_mosaic(truth, tmp_path):
    def roughness(method):
        values = sonarkit.survey(truth.logs[0], tmp_path, despeckle=method).after.values
        return np.nanmedian(np.abs(np.diff(values)))

    assert roughness("none") > 2 * roughness("learned")


def test_further_formats_show_the_same_place(tmp_path):
    longitude, latitude = write_beacon_log(tmp_path / "line.xtf", 147.3, -42.9, 45)
    sonarkit.survey(tmp_path / "line.xtf", tmp_path, formats=["png", "kmz", "mbtiles"], **QUICK)
    with (
        rasterio.open(tmp_path / "mosaic.png") as png,
        rasterio.open(tmp_path / "mosaic.tif") as tif,
    ):
        assert png.transform.almost_equals(tif.transform)
        clear = np.array(Image.open(tmp_path / "mosaic.png"))[..., 3] == 0
        assert np.array_equal(clear, np.isnan(tif.read(1)))
    box = kmz_box(tmp_path / "mosaic.kmz")
    with closing(sqlite3.connect(tmp_path / "mosaic.mbtiles")) as tiles:
        metadata = dict(tiles.execute("select name, value from metadata"))
    assert int(metadata["minzoom"]) < int(metadata["maxzoom"])
    for west, south, east, north in (box, map(float, metadata["bounds"].split(","))):
        assert west < longitude < east < west + 0.002
        assert south < latitude < north < south + 0.002


def test_google_earth_gets_a_survey_across_the_180th_meridian(tmp_path):
    write_beacon_log(tmp_path / "line.xtf", 179.9999, -16.8, 80)
    result = sonarkit.survey(tmp_path / "line.xtf", tmp_path, formats=["kmz", "mbtiles"], **QUICK)
    west, _, east, _ = kmz_box(tmp_path / "mosaic.kmz")
    assert 179.999 < west < 180 < east < 180.001
    assert ["MBTiles cannot cross" in warning for warning in result.warnings] == [True]


@pytest.mark.parametrize("name", ["wreck.xtf", "projected.xtf", "river.DAT"])
def test_real_logs_lie_where_an_independent_reader_puts_them(data, tmp_path, name):
    facts = json.loads((data / "logs" / "facts.json").read_text())[name]
    result = sonarkit.survey(data / "logs" / name, tmp_path, resolution_m=0.2, **QUICK)
    ends_m, area = footprint_errors(facts, result)
    assert ends_m < 0.5
    assert 0.9 < area < 1.02
    assert any("no CRS" in warning for warning in result.warnings) == (name == "projected.xtf")
    if name.endswith(".xtf"):
        for offset_m, correlation in offsets_from_pyxtf_m(data / "logs" / name, result.mosaic):
            assert offset_m <= 0.2
            assert correlation > 0.4
    else:
        with rasterio.open(result.mosaic) as mosaic:
            to_map = Transformer.from_crs("EPSG:4326", mosaic.crs, always_xy=True).transform
            halfway = np.mean([facts["first_xy"], facts["last_xy"]], axis=0)
            assert (
                np.hypot(*np.subtract(to_map(*halfway), mosaic.xy(*np.divide(mosaic.shape, 2))))
                < 20
            )


def test_demo(tmp_path, run):
    outcome = run("demo", "-o", tmp_path)
    assert (outcome.code, "warning" in outcome.err) == (0, False)
    assert "3 of 3 lines were aligned" in outcome.out
    for name in ("before-after.png", "despeckled.png", "matches.png"):
        assert np.array(Image.open(tmp_path / name)).std() > 20
