import numpy as np
import pytest
from PIL import Image

import sonarkit
from sonarkit.correction import make_waterfall
from tests.reference.pings import level_bed


@pytest.fixture
def log(tmp_path):
    swath = level_bed(np.full(200, 4.0), count=300)
    swath.starboard[80:110, 200:250] *= 0.05
    sonarkit.write(swath, tmp_path / "line.xtf")
    return tmp_path / "line.xtf"


def shadow_side(values):
    return np.sign(np.median(np.nonzero(values < 0.1)[1]) - values.shape[1] / 2)


def test_a_tiff_holds_the_values_and_the_pixel_size(run, log, tmp_path):
    outcome = run("waterfall", log, "-o", tmp_path / "out.tif", "--resolution", 0.1)
    raster = sonarkit.read(tmp_path / "out.tif")
    assert (outcome.code, raster.pixel_m) == (0, 0.1)
    expected = make_waterfall(sonarkit.read(log), resolution_m=0.1)
    np.testing.assert_array_equal(raster.values, expected.values)


def test_the_picture_and_the_bottom_track(run, log, tmp_path):
    assert run("waterfall", log, "-o", tmp_path / "a.png", "--bottom", tmp_path / "b.png").code == 0
    grey = np.asarray(Image.open(tmp_path / "a.png"))
    assert grey.dtype == np.uint8
    assert 80 < np.median(grey) < 180
    red = np.nonzero((np.asarray(Image.open(tmp_path / "b.png")) == (255, 40, 40)).all(axis=2))[1]
    # The picture spans one and a half altitudes each side.
    assert np.median(np.abs(red - 500)) == pytest.approx(500 / 1.5, abs=5)


def test_the_readers_options_reach_the_picture(run, log, tmp_path):
    def draw(*options):
        run("waterfall", log, "-o", tmp_path / "out.npy", "--resolution", 0.1, *options)
        return np.load(tmp_path / "out.npy")

    plain = draw()
    assert (shadow_side(plain), shadow_side(draw("--swap-sides"))) == (1, -1)
    assert draw("--sample-spacing", 0.1).shape[1] == pytest.approx(2 * plain.shape[1], abs=4)
    assert np.nanstd(draw("--despeckle", "nlmsf")[:60]) < 0.7 * np.nanstd(plain[:60])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("-o", "out.doc"), "out.doc"),
        (("-o", "out.png", "--resolution", 0), "resolution"),
        (("-o", "out.png", "--despeckle", "blur"), "blur"),
        (("-o", "out.png", "--bottom", "out.png"), "--bottom"),
        (("-o", "line.xtf"), "overwritten"),
    ],
)
def test_bad_usage_is_one_line_and_writes_nothing(run, log, monkeypatch, options, words):
    monkeypatch.chdir(log.parent)
    outcome = run("waterfall", log, *options)
    assert outcome.code in (1, 2)
    assert words in outcome.err
    assert outcome.err.count("\n") == 1
    assert list(log.parent.iterdir()) == [log]


def test_the_wreck_is_to_starboard(run, data, tmp_path):
    run("waterfall", data / "logs" / "wreck.xtf", "-o", tmp_path / "out.npy", "--resolution", 0.25)
    port, starboard = np.hsplit(np.load(tmp_path / "out.npy") < 0.2, 2)
    assert starboard.mean() > 0.04 > 10 * port.mean()


@pytest.mark.parametrize(("name", "pings"), [("stationary.sl3", 113), ("three-pings.sl2", 3)])
def test_real_logs_that_do_not_move_give_a_waterfall(run, data, tmp_path, name, pings):
    outcome = run("waterfall", data / "logs" / name, "-o", tmp_path / "out.png")
    columns, rows = Image.open(tmp_path / "out.png").size
    assert (outcome.code, rows) == (0, pings)
    assert columns > 1000
