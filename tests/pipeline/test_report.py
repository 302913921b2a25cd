"""report.html of real surveys, in Chromium, against the other outputs."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Transformer

import sonarkit
from sonarkit.io import open_log, write_xtf
from tests.pipeline.truth import WGS84, write_beacon_log
from tests.report.browser import chromium, metres_a_pixel, opened, position, table

pytestmark = pytest.mark.filterwarnings("ignore::sonarkit.SonarkitWarning")

QUICK = {"despeckle": "none", "resolution_m": 0.5}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def test_the_page_agrees_with_the_other_outputs(browser, result):
    with (result.folder / "contacts.csv").open(encoding="utf-8") as file:
        contacts = list(csv.DictReader(file))
    with opened(browser, result.folder / "report.html") as page:
        assert "not absolute accuracy" in page.inner_text("#summary")
        held_out_m = result.run["alignment"]["held_out_rms_m"]
        assert f"RMS held out\n{held_out_m:.2f} m" in page.inner_text("#residuals")
        for row, line in zip(table(page, "lines"), result.run["lines"], strict=True):
            assert row["Line"] == line["name"]
            # Most of the error is a layback.
            assert float(row["Ahead (m)"]) == pytest.approx(-line["mean_shift_m"], rel=0.15)

        listed = table(page, "contacts")
        assert [row["Contact"] for row in listed] == [contact["name"] for contact in contacts]
        passes = sum(int(contact["sighting_count"]) for contact in contacts)
        whole = "async all => (await Promise.all(all.map(image => image.decode()))).length"
        assert page.locator("#contacts img").evaluate_all(whole) == 2 * passes
        page.get_by_role("button", name="C002").click()
        middle, place = position(page), (contacts[1][name] for name in ("longitude", "latitude"))
        assert WGS84.inv(middle["lon"], middle["lat"], *map(float, place))[2] < 0.03
        for seen in contacts[1]["sightings"].split("; "):
            assert seen.rsplit(" ", 1)[0] in page.inner_text("#chosen").replace("\xa0", " ")


def test_one_line_and_a_bad_file(browser, tmp_path):
    name = "=1+1 &lt;b&gt; {{7}}.xtf"
    write_beacon_log(tmp_path / name, 11.45, 58.25, 0)
    (tmp_path / "broken.xtf").write_text("not a log")
    result = sonarkit.survey(tmp_path, tmp_path / "out", **QUICK)
    with opened(browser, result.folder / "report.html") as page:
        assert page.locator("#warnings li").all_inner_texts() == result.warnings != []
        assert page.locator("#swipe, #show-ties, #chosen").count() == 0
        assert "Not measured" in page.inner_text("#summary")
        assert "No contacts were found" in page.inner_text("#contacts")
        (line,) = table(page, "lines")
        assert [line["Line"], line["Status"]] == [name, "Not tied: it overlaps no other line"]
        skipped, used = table(page, "inputs")
        assert skipped["Status"].startswith("Skipped: broken.xtf is not XTF")
        assert [used["File"], used["Pings"]] == [name, "200"]


def test_a_control_point_is_where_the_user_put_it(browser, tmp_path):
    seen = write_beacon_log(tmp_path / "a.xtf", 11.45, 58.25, 0)
    true = WGS84.fwd(*seen, 30, 6)[:2]
    (tmp_path / "points.csv").write_text(
        f"name,longitude,latitude,file,ping,across_m\npile,{true[0]},{true[1]},a.xtf,90,42\n"
    )
    settings = QUICK | {"control": tmp_path / "points.csv", "crs": "EPSG:3857"}
    result = sonarkit.survey(tmp_path / "a.xtf", tmp_path / "out", **settings)
    with opened(browser, result.folder / "report.html") as page:
        assert "held to 1 control point" in page.inner_text("#accuracy")
        assert float(table(page, "control")[0]["As logged (m)"]) == pytest.approx(6, abs=0.1)
        page.get_by_role("button", name="pile").click()
        middle = position(page)
        assert WGS84.inv(middle["lon"], middle["lat"], *true)[2] < 0.03

        # This map stretches the ground to nearly twice its size, and the scale bar must not.
        page.keyboard.press("ArrowLeft")
        left = position(page)
        panned_m = WGS84.inv(left["lon"], left["lat"], *true)[2]
        assert 80 * metres_a_pixel(page) == pytest.approx(panned_m, rel=0.01)


def test_no_alignment_no_crs_and_no_search(browser, tmp_path):
    write_beacon_log(tmp_path / "degrees.xtf", 11.45, 58.25, 40)
    swath = open_log(tmp_path / "degrees.xtf").read()
    x, y = Transformer.from_crs(4326, 32632, always_xy=True).transform(swath.track.x, swath.track.y)
    write_xtf(replace(swath, track=replace(swath.track, x=x, y=y, crs=None)), tmp_path / "m.xtf")
    settings = QUICK | {"align": False, "contacts": False}
    result = sonarkit.survey(tmp_path / "m.xtf", tmp_path / "out", **settings)
    with opened(browser, result.folder / "report.html") as page:
        assert position(page) == pytest.approx({"x": x.mean(), "y": y.mean()}, abs=1)
        assert "turned off" in page.inner_text("#alignment")
        assert "turned off" in page.inner_text("#contacts")
        assert table(page, "lines")[0]["Status"] == "As logged"


def test_a_geotiff_strip_has_no_pings_and_no_contacts(browser, tmp_path):
    grey = np.random.default_rng(0).integers(1, 255, (200, 60), np.uint8)
    transform = Affine(0.5, 0, 500_000, 0, -0.5, 6e6)
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 60, 200, 1, "EPSG:32633", transform, "uint8"
    ) as strip:
        strip.write(grey, 1)
    result = sonarkit.survey(tmp_path / "a.tif", tmp_path / "out", **QUICK)
    with opened(browser, result.folder / "report.html") as page:
        middle = position(page)
        assert [middle["x"], middle["y"]] == pytest.approx([500_015, 6e6 - 50], abs=1)
        assert "not searched for contacts" in page.inner_text("#contacts")
        assert table(page, "lines")[0]["Pings"] == "strip"
