import csv

import numpy as np
import pytest
from PIL import Image
from rasterio import Affine

import sonarkit
from sonarkit.simulation import Sonar, Target, make_seabed, render
from sonarkit.simulation.survey import simulate_survey


@pytest.fixture(scope="module")
def values():
    """A box 2.5 x 1.2 x 0.8 m, seen from 6 m up, with the image's left edge 14 m out."""
    bed = make_seabed("seagrass", (160, 200), objects=[Target("box", 7, 8, 2.5, 1.2, 0.8)])
    image = render(bed, Sonar(altitude_m=6, near_range_m=14, looks=2)).image
    return np.minimum(50 * image, 255).astype(np.uint8)


@pytest.fixture
def picture(values, tmp_path):
    Image.fromarray(values).save(tmp_path / "box.png")
    return tmp_path / "box.png"


def objects_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_folder_gets_labels_an_overlay_and_sizes_in_pixels(run, picture, values, tmp_path):
    outcome = run("segment", picture, "-o", tmp_path / "out")
    assert (outcome.code, "1 object\n" in outcome.out) == (0, True)
    labels = np.array(Image.open(tmp_path / "out" / "labels.png"))
    np.testing.assert_array_equal(labels, sonarkit.segment(values))
    red, _, blue = np.array(Image.open(tmp_path / "out" / "overlay.png"), int)[80, 90]
    assert blue > red + 80
    (box,) = objects_in(tmp_path / "out" / "objects.csv")
    assert float(box["length_px"]) == pytest.approx(25, abs=3)
    assert box["height_m"] == ""


def test_the_geometry_gives_metres(run, picture, tmp_path):
    geometry = "--pixel", 0.1, "--altitude", 6, "--near-range", 14
    assert run("segment", picture, "-o", tmp_path / "labels.npy", *geometry).code == 0
    (box,) = objects_in(tmp_path / "labels-objects.csv")
    sizes = [float(box[name]) for name in ("length_m", "width_m", "height_m")]
    assert sizes == pytest.approx([2.5, 1.2, 0.8], rel=0.2)


def test_a_geotiff_keeps_its_place_and_its_gaps(run, values, tmp_path):
    gappy = np.where(np.arange(200) < 10, np.nan, values)
    image = sonarkit.Raster(gappy, Affine(0.1, 0, 5e5, 0, -0.1, 6e6), "EPSG:32633")
    sonarkit.write(image, tmp_path / "map.tif")
    assert run("segment", tmp_path / "map.tif", "-o", tmp_path).code == 0
    labels = sonarkit.read(tmp_path / "labels.tif")
    assert (labels.transform, labels.dtype, labels.nodata) == (image.transform, "uint8", 255)
    np.testing.assert_array_equal(np.isnan(labels.values), np.isnan(gappy))
    (box,) = objects_in(tmp_path / "objects.csv")
    assert float(box["length_m"]) == pytest.approx(2.5, abs=0.3)


def test_a_log_brings_its_own_geometry(run, tmp_path):
    sonar = {"range_m": 20, "samples": 200, "altitude_m": 4}
    line, target = np.array([[0, 0], [0, 25]]), Target("box", -11, 15, 2, 1, 0.7)
    (log,) = simulate_survey(tmp_path, [line], seabed="flat", objects=[target], **sonar).logs
    assert run("segment", log, "-o", tmp_path / "out").code == 0
    (box,) = objects_in(tmp_path / "out" / "objects.csv")
    assert float(box["height_m"]) == pytest.approx(0.7, rel=0.1)
    assert int(box["ping"]) == pytest.approx(150, abs=3)
    assert run("segment", log, "-o", tmp_path / "out", "--altitude", 0).code == 2


def test_faults_get_one_line_and_write_nothing(run, picture, tmp_path):
    for arguments, code, words in (
        ([picture, "-o", picture], 1, "overwritten"),
        ([tmp_path / "missing.png", "-o", tmp_path / "out"], 1, "missing.png"),
        ([picture, "-o", tmp_path / "labels.jpg"], 2, "JPEG"),
        ([picture, "-o", tmp_path / "out", "--altitude", 5], 2, "pixel size"),
    ):
        outcome = run("segment", *arguments)
        assert (outcome.code, outcome.err.count("\n")) == (code, 1)
        assert words in outcome.err
    assert list(tmp_path.iterdir()) == [picture]


def test_a_real_fan_has_no_data_around_it(run, data, tmp_path):
    frame = data / "images" / "forward-looking" / "marine-debris-aris3k-444.png"
    assert run("segment", frame, "-o", tmp_path).code == 0
    labels, outside = (
        np.array(Image.open(tmp_path / "labels.png")),
        sonarkit.read(frame).values == 0,
    )
    assert np.mean(labels[outside] == 255) > 0.99
    assert np.mean(labels[~outside] == 1) > 0.85
