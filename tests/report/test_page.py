"""The page in Chromium, on made-up results. tests/pipeline/test_report.py has real ones."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pyproj import Geod, Proj, Transformer

from sonarkit.report import page as page_module
from sonarkit.report import page_map
from sonarkit.report.page import write_page
from sonarkit.report.page_charts import misfit_histogram
from sonarkit.report.page_content import MappedTies
from tests.report import pages
from tests.report.browser import (
    beacon,
    canvas,
    chromium,
    metres_a_pixel,
    middle_of,
    opened,
    position,
    settle,
    table,
)
from tests.report.pages import made_content, made_page

WGS84 = Geod(ellps="WGS84")
EAST_SOUTH = np.array([1, -1])


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return made_page(tmp_path_factory.mktemp("page"))


@pytest.fixture
def page(browser, path):
    """With the corrected mosaic alone in view."""
    with opened(browser, path) as shown:
        shown.uncheck("#show-swipe")
        yield shown


def on_screen(page, offset_m):
    return beacon(page) + offset_m * EAST_SOUTH / metres_a_pixel(page)


@pytest.mark.parametrize(
    ("crs", "place"),
    [
        ("EPSG:32632", (11.9, 62.0)),
        ("EPSG:32760", (179.9999, -45.0)),
        ("EPSG:5041", (100.0, 88.0)),
        ("EPSG:2263", (-73.0, 40.7)),
        ("EPSG:4326", (-70.0, -50.0)),
    ],
)
def test_coordinates_scale_and_north_are_true(browser, tmp_path, crs, place):
    with opened(browser, made_page(tmp_path, crs=crs, place=place)) as page:
        page.uncheck("#show-swipe")
        spot = beacon(page)
        page.mouse.move(*spot)
        here = position(page)
        assert WGS84.inv(here["lon"], here["lat"], *place)[2] < 0.2
        to_degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        mapped = to_degrees.transform(here["x"], here["y"])
        assert WGS84.inv(here["lon"], here["lat"], *mapped)[2] < 0.02

        page.mouse.move(spot[0] + 200, spot[1])
        there = position(page)
        apart_m = WGS84.inv(here["lon"], here["lat"], there["lon"], there["lat"])[2]
        assert 200 * metres_a_pixel(page) == pytest.approx(apart_m, rel=0.002)

        arrow_deg = page.locator("#north svg").evaluate("svg => parseFloat(svg.style.rotate)")
        turn = 0 if crs == "EPSG:4326" else Proj(crs).get_factors(*place).meridian_convergence
        assert arrow_deg == pytest.approx(-turn, abs=0.05)


def test_without_a_crs_there_are_only_x_and_y(browser, tmp_path):
    with opened(browser, made_page(tmp_path, crs=None, place=(5000.0, -300.0))) as page:
        page.uncheck("#show-swipe")
        page.mouse.move(*on_screen(page, np.array([20, 10])))
        assert position(page) == pytest.approx({"x": 5020, "y": -290}, abs=0.3)
        assert page.inner_text("#north").strip() == "Grid N"
        assert "no CRS" in page.inner_text("#map-notes")
        assert [table(page, "contacts")[1][axis] for axis in "xy"] == ["5008.00", "-306.00"]


def test_the_mouse_pans_and_zooms_about_the_pointer(page):
    start, scale = beacon(page), metres_a_pixel(page)
    page.mouse.move(200, 300)
    page.mouse.down()
    page.mouse.move(260, 270, steps=3)
    page.mouse.up()
    assert beacon(page) - start == pytest.approx([60, -30], abs=1)

    spot = beacon(page)
    page.mouse.move(*spot + 40)
    page.mouse.wheel(0, -240)
    assert metres_a_pixel(page) == pytest.approx(scale / 2, rel=0.01)
    assert beacon(page) - spot == pytest.approx([-40, -40], abs=2)
    page.click("#zoom-out")
    assert metres_a_pixel(page) == pytest.approx(scale, rel=0.01)
    page.click("#zoom-all")
    assert beacon(page) == pytest.approx(start, abs=1)


def test_the_keyboard_glides_to_its_goal(browser, path):
    with opened(browser, path, reduced_motion="no-preference") as page:
        start, scale = position(page), metres_a_pixel(page)
        page.clock.install(time=0)
        page.clock.pause_at(10)
        page.focus("#marks")
        for key in ("ArrowRight", "ArrowUp", "+"):
            page.keyboard.press(key)
        page.clock.run_for(50)
        early_x = float(page.inner_text("#position").split("x ")[1].split(",")[0])
        page.clock.run_for(2000)
        page.clock.resume()
        end = position(page)
        assert start["x"] < early_x < end["x"]
        assert [end[axis] - start[axis] for axis in "xy"] == pytest.approx([80 * scale] * 2, 0.01)
        assert metres_a_pixel(page) == pytest.approx(scale / 2, rel=0.01)


def test_fingers_pan_pinch_and_swipe_on_a_phone(browser, path):
    phone = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "device_scale_factor": 2}
    with opened(browser, path, **phone) as page:
        devtools = page.context.new_cdp_session(page)

        def drag(starts, stops):
            for kind, share in (("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)):
                points = np.add(starts, share * np.subtract(stops, starts)).tolist()
                fingers = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(points)]
                devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
            devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        assert page.evaluate("document.documentElement.scrollWidth") == 390
        middle = middle_of(page, np.ones(canvas(page, "mosaic").shape[:2], bool))
        drag([middle], [middle - (150, 0)])
        settle(page)
        assert float(page.input_value("#swipe")) == pytest.approx(9, abs=1)

        start, scale = beacon(page), metres_a_pixel(page)
        drag([start], [np.add(start, (30, 60))])
        spot = beacon(page)
        assert spot - start == pytest.approx([30, 60], abs=1)
        drag([spot - 30, spot + 30], [spot - 90, spot + 90])
        assert metres_a_pixel(page) == pytest.approx(scale / 3, rel=0.02)
        assert beacon(page) == pytest.approx(spot, abs=2)


def test_the_swipe_shows_the_logged_mosaic_to_its_left(page):
    logged = on_screen(page, pages.LOGGED_ERROR_M)
    corrected = beacon(page)
    page.check("#show-swipe")
    page.mouse.move(*corrected)
    page.mouse.down()
    page.mouse.move(corrected[0] + 200, corrected[1], steps=2)
    page.mouse.up()
    assert page.locator("#divider").bounding_box()["x"] == pytest.approx(corrected[0] + 200, abs=3)
    assert beacon(page) == pytest.approx(logged, abs=1)
    page.keyboard.press("Home")
    assert beacon(page) == pytest.approx(corrected, abs=1)


def test_no_data_is_clear_and_shadow_is_black(page):
    box, pixels = page.locator("#frame").bounding_box(), canvas(page, "mosaic")
    spots = [on_screen(page, np.array(m)) - (box["x"], box["y"]) for m in ((-50, -35), (0, 38))]
    corner, band = (pixels[round(y), round(x)] for x, y in spots)
    assert corner[3] == 0
    assert band.tolist() == pytest.approx([0, 0, 0, 255], abs=3)


def test_each_layer_alone_is_drawn_in_its_place(page):
    places_m = {"tracks": np.zeros(2), "logged": pages.LOGGED_ERROR_M, "ties": pages.TIE_M}
    for layer in ("tracks", "contacts", "control"):
        page.uncheck(f"#show-{layer}")
    assert not canvas(page, "marks").any()
    for layer, place_m in places_m.items():
        page.check(f"#show-{layer}")
        drawn = middle_of(page, canvas(page, "marks")[..., 3] > 0)
        assert drawn == pytest.approx(on_screen(page, place_m), abs=1.5)
        page.uncheck(f"#show-{layer}")


def test_pointing_at_a_mark_tells_what_it_is(page):
    page.check("#show-ties")
    for place_m, told in [
        (pages.TIE_M, "Tie of line0 and line1\n5.00 m apart as logged, 0.21 m held out"),
        (pages.CONTROL_M, "Control point line"),
        (np.array([20, 30]), "line1"),
        (2 * pages.CONTACT_STEP_M, "C003, 9 m long"),
    ]:
        page.mouse.move(*on_screen(page, place_m))
        assert page.inner_text("#tip") == told
    page.mouse.down()
    page.mouse.up()
    assert page.inner_text("#chosen-name") == page.inner_text("#contacts .chosen th") == "C003"


def test_the_ruler_gives_metres_and_a_true_bearing(page):
    page.click("#measure")
    for place_m in ((0, 0), (40, 30)):
        page.mouse.click(*on_screen(page, np.array(place_m)))
    length, _, _, bearing = page.inner_text("#tip").split()
    assert float(length) == pytest.approx(50, abs=0.3)
    # 53.1 degrees on the grid, which is turned by 2.6 here.
    assert bearing == "56°"


def test_each_line_says_how_it_moved(page):
    row = table(page, "lines")[0]
    assert [row[f"{name} (m)"] for name in ("Ahead", "Starboard")] == ["-4.00", "3.00"]
    assert [row[f"{name} (m)"] for name in ("Mean shift", "Held-out RMS")] == ["5.00", "0.21"]


def test_contacts_sort_by_number_with_the_unknown_last(page):
    def order(heading):
        page.get_by_role("button", name=heading).first.click()
        return [row["Contact"][-1] for row in table(page, "contacts")]

    assert [order("Length"), order("Length")] == [list("231"), list("132")]
    assert [order("Height"), order("Height")] == [list("312"), list("132")]
    assert table(page, "contacts")[1]["Height (m)"] == "≥ 1.50 ±0.15"
    page.click("#next")
    assert page.inner_text("#chosen-name") == "C003"


def test_a_contact_shows_its_place_and_every_pass(page):
    start = position(page)
    page.get_by_role("button", name="C002").click()
    moved_m = [position(page)[axis] - start[axis] for axis in "xy"]
    assert moved_m == pytest.approx(pages.CONTACT_STEP_M, abs=0.3)
    assert page.locator("#chosen figcaption").all_inner_texts() == [
        "line0 ping\xa01235\n20.0 m to starboard; pictures 6.0 m wide",
        "line1 ping\xa01235\n15.0 m to port; pictures 6.0 m wide",
    ]
    for kind, grey in (("Raw", pages.RAW_GREY), ("Despeckled", pages.DESPECKLED_GREY)):
        shots = [p.screenshot() for p in page.locator(f"#chosen img[alt={kind}]").all()]
        pictures = [np.array(Image.open(io.BytesIO(shot)).convert("L")) for shot in shots]
        assert [picture[20, 20] for picture in pictures] == pytest.approx([grey, grey], abs=2)
        assert [picture[-20, 20] for picture in pictures] == pytest.approx([0, 0], abs=2)


def test_markup_in_a_name_stays_text(browser, tmp_path):
    name = "=</script><!--<u id=x>\"'&amp;{{7*7}}ø</template>"
    with opened(browser, made_page(tmp_path, name=name, lines=201)) as page:
        page.uncheck("#show-swipe")
        page.click("#lines-table .more button")
        page.mouse.move(0, 0)
        page.locator("#map").evaluate("map => map.scrollIntoView()")
        page.mouse.move(*on_screen(page, pages.CONTROL_M))
        for part in ("tip", "chosen", "warnings", "settings", "contacts", "control-table"):
            assert name in page.inner_text(f"#{part}")
        assert table(page, "lines")[200]["Line"] == f"{name}200"
        skipped, used, *_ = table(page, "inputs")
        assert [skipped["Status"], used["Notes"]] == [f"Skipped: {name} is empty", f"{name} noted"]
        assert page.locator("u").count() == 0


def test_the_policy_stops_any_other_script_or_picture(browser, path, tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "beside.png")
    extra = "<script>document.title = 'ran'</script><img id='beside' src='beside.png'></body>"
    edited = tmp_path / "edited.html"
    edited.write_text(path.read_text("utf-8").replace("</body>", extra), "utf-8")
    with browser.new_page() as page:
        page.goto(edited.as_uri())
        assert page.title() == "Survey report, 2023-11-14 22:13 to 23:13 UTC"
        assert page.locator("#beside").evaluate("image => image.naturalWidth") == 0


@pytest.mark.parametrize(("tiles", "pixel_m"), [(4, 0.0625), (3, 0.125), (0, 0.25)])
def test_zooming_in_shows_the_finest_level_that_fits(
    browser, tmp_path, monkeypatch, tiles, pixel_m
):
    monkeypatch.setattr(page_map, "MAX_DETAIL_TILES", tiles)
    with opened(browser, made_page(tmp_path, halvings=2)) as page:
        page.uncheck("#show-swipe")
        start = beacon(page)
        for _ in range(3):
            page.click("#zoom-in")
        pixels = canvas(page, "mosaic").astype(int)
        assert beacon(page) == pytest.approx(start, abs=8)
        assert pixels[..., 3].min() == 255
        # The beacon's rim is blurred over about one pixel of whichever level is drawn.
        rim_px = ((pixels[..., 0] > 120) & (pixels[..., 0] < 210)).sum()
        rim_m = rim_px * metres_a_pixel(page) ** 2 / (2 * np.pi * 5)
        assert 0.45 < rim_m / pixel_m < 0.85
        assert ("mosaic.tif has 0.0625 m" in page.inner_text("#map-notes")) == (tiles < 4)


def test_a_large_survey_says_what_was_left_out(browser, tmp_path, monkeypatch):
    content = made_content(tmp_path, lines=1000, ties=100_000, contacts=6000)
    pair_bytes = sum(
        len(s.raw_jpeg) + len(s.despeckled_jpeg) for s in content.contacts[0].sightings
    )
    monkeypatch.setattr(page_module, "MAX_PICTURE_BYTES", 300 * pair_bytes)
    write_page(content, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 8_000_000
    with opened(browser, tmp_path / "report.html") as page:
        assert "20,000 of the 100,000 ties" in page.inner_text("#map-notes")
        note = page.inner_text("#contacts .note")
        assert "best 5,000 of 6,000 contacts" in note and "best 300 have pictures" in note
        assert page.locator("#warnings li").count() == 1000
        assert page.inner_text("#contacts output") == "Showing 200 of 5,000."
        page.fill("#contacts input", "ping 6233")
        assert [row["Contact"] for row in table(page, "contacts")] == ["C5000"]
        page.fill("#lines input", "line999")
        assert [row["Line"] for row in table(page, "lines")] == ["line999"]


def test_contacts_that_came_without_pictures_get_no_broken_ones(tmp_path):
    content = made_content(tmp_path)
    *best, last = content.contacts
    bare = replace(last.sightings[0], raw_jpeg=np.zeros(0), despeckled_jpeg=np.zeros(0))
    write_page(replace(content, contacts=[*best, replace(last, sightings=(bare,))]), tmp_path / "p")
    text = (tmp_path / "p").read_text("utf-8")
    assert text.count("<img ") == 8
    assert "Only the best 2 have pictures" in text


def test_lines_that_already_agree_or_whose_ties_were_rejected(browser, tmp_path):
    content = made_content(tmp_path)
    content.run["alignment"] |= {"aligned": False, "control_points": []}
    content = replace(content, control_xy=np.zeros((0, 2)))
    write_page(content, tmp_path / "agree.html")
    with opened(browser, tmp_path / "agree.html") as page:
        assert page.locator("#swipe, #show-logged, #show-control, .held-out").count() == 0
        assert "RMS, as logged" in page.inner_text("#summary")
        assert table(page, "lines")[0]["Status"] == "Agrees as logged"

    content.run["alignment"] |= {"ties": 0, "ties_rejected": 1, "held_out_rms_m": None}
    content.ties.used[:] = False
    write_page(content, tmp_path / "rejected.html")
    with opened(browser, tmp_path / "rejected.html") as page:
        assert "1 tie had to be rejected" in page.inner_text("#residuals")
        page.check("#show-ties")
        page.mouse.move(*on_screen(page, pages.TIE_M))
        assert page.inner_text("#tip").startswith("Rejected tie")


def test_palette_and_brightness_change_what_is_seen(page):
    x, y = on_screen(page, np.array([-30, 15]))

    def seabed():
        shot = page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
        return Image.open(io.BytesIO(shot)).convert("RGB").getpixel((0, 0))

    grey = seabed()[0]
    assert grey == pytest.approx(0.3 * 255, abs=3)
    page.fill("#brightness", "1")
    assert seabed()[0] == pytest.approx(2 * grey, abs=2)
    page.select_option("#palette", "inverted")
    assert seabed()[0] == pytest.approx(255 - 2 * grey, abs=2)


def test_the_same_results_give_the_same_bytes(path, tmp_path):
    assert made_page(tmp_path).read_bytes() == path.read_bytes()


def test_the_histogram_counts_each_accepted_tie_once():
    before_m, held_out_m = np.array([[10, 10, 2, 900], [0, 0.15, 0.15, 900]])
    ties = MappedTies(np.zeros((4, 2)), np.zeros((4, 2)), before_m, held_out_m, before_m < 100)
    histogram = misfit_histogram(ties)
    assert histogram.decades_m == pytest.approx([0.01, 0.1, 1, 10])
    by_decade = np.reshape([histogram.before, histogram.held_out], (2, 3, -1)).sum(axis=2)
    assert by_decade.tolist() == [[0, 0, 3], [1, 2, 0]]
