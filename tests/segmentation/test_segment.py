import numpy as np
import pytest

import sonarkit
from benchmarks._scenes import drawn_scene, rendered_scene
from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW
from sonarkit.segmentation import Segmentation, images, network
from sonarkit.segmentation.level import seabed_level
from sonarkit.simulation import Target, cylinder_scene, speckle
from sonarkit.simulation.survey import Flaws, simulate_survey


def iou(found, truth, label):
    return np.sum((found == label) & (truth == label)) / np.sum((found == label) | (truth == label))


@pytest.fixture(scope="module")
def scene():
    return cylinder_scene(seed=5)


@pytest.mark.parametrize("seabed", ["flat", "ripples", "seagrass"])
def test_objects_are_labelled_and_the_seabed_is_not(seabed):
    scenes = [rendered_scene(index, seabed, seed=2) for index in range(16)]
    found, truth = np.array(
        [(sonarkit.segment(image), labels) for image, labels in scenes]
    ).swapaxes(0, 1)
    assert found.dtype == np.uint8
    assert iou(found, truth, SHADOW) > 0.88
    assert iou(found, truth, HIGHLIGHT) > 0.75
    empty = sonarkit.segment(rendered_scene(4, seabed, objects=0, seed=2)[0])
    assert np.mean(empty != BACKGROUND) < 0.001


@pytest.mark.parametrize("radius_px", [12, 70])
def test_scenes_of_another_make_small_and_large(radius_px):
    image, truth = drawn_scene(5, "flat", radius_px=radius_px, objects=2, seed=2)
    found = sonarkit.segment(image)
    assert iou(found, truth, SHADOW) > 0.9
    assert iou(found, truth, HIGHLIGHT) > 0.85


@pytest.mark.parametrize(
    "export",
    [
        lambda image: image * 1e-9,
        lambda image: image**2,
        lambda image: 20 * np.log10(image) - 30,
        lambda image: np.minimum(60 * image, 255).astype(np.uint8),
        lambda image: 255 - np.minimum(60 * image, 255).astype(np.uint8),
        lambda image: image * np.geomspace(4, 0.4, image.shape[1]),
    ],
    ids=["tiny unit", "intensity", "decibel", "8-bit", "white is shadow", "20 dB of gain"],
)
def test_unit_and_gain_do_not_matter(scene, export):
    found = sonarkit.segment(export(scene.image))
    assert iou(found, scene.labels, SHADOW) > 0.9
    assert iou(found, scene.labels, HIGHLIGHT) > 0.75


@pytest.mark.parametrize("fill", [np.nan, 0, 10])
def test_the_surround_of_a_fan_is_no_data(scene, fill):
    y, x = np.mgrid[:201, :201]
    outside = np.abs(x - 100) > 130 - 0.4 * y
    found = sonarkit.segment(np.where(outside, fill, np.minimum(scene.image, 10)))
    np.testing.assert_array_equal(found == NO_DATA, outside)
    assert iou(found, np.where(outside, NO_DATA, scene.labels), SHADOW) > 0.9


def test_a_black_shadow_that_runs_off_the_edge_is_still_shadow():
    image = speckle((120, 160), rng=0)
    image[40:70, 80:95] *= 3
    image[40:70, 95:] = 0
    assert (sonarkit.segment(image)[42:68, 98:] == SHADOW).all()


def test_images_with_nothing_in_them():
    for shape in ((1, 1), (3, 200), (64, 64)):
        for level in (0, 7, -3):
            assert (sonarkit.segment(np.full(shape, level)) == BACKGROUND).all()
        assert (sonarkit.segment(np.full(shape, np.nan)) == NO_DATA).all()


def test_bad_input_is_refused(monkeypatch):
    with pytest.raises(sonarkit.InputError, match="2-D"):
        sonarkit.segment(np.ones((8, 8, 3)))
    with pytest.raises(sonarkit.OptionError, match="no method"):
        sonarkit.segment(np.ones((8, 8)), despeckler="median")
    monkeypatch.setattr(images, "MAX_PIXELS", 63)
    with pytest.raises(sonarkit.InputError, match="past the limit"):
        sonarkit.segment(np.ones((8, 8)))


def test_tiles_leave_no_seams(monkeypatch):
    image, _ = rendered_scene(0, "ripples", seed=2)
    whole = sonarkit.segment(image)
    monkeypatch.setattr(network, "_TILE_PX", 96)
    assert np.sum(sonarkit.segment(image) != whole) < 0.02 * np.sum(whole != BACKGROUND)


def test_a_raw_swath_keeps_its_shape_and_its_water_column_is_background(tmp_path):
    truth = simulate_survey(
        tmp_path,
        [np.array([[0, 0], [0, 25]])],
        seabed="flat",
        objects=[Target("box", 12, 12.5, 2, 1, 0.8)],
        range_m=20,
        samples=200,
        altitude_m=5,
        flaws=Flaws.none(),
    )
    swath = sonarkit.read(truth.logs[0])
    labels = sonarkit.segment(swath)
    assert labels.shape == swath.samples.shape
    assert (labels[:, 155:245] == BACKGROUND).all()
    # The shadow spans slant ranges of 13.2 to 15.7 m.
    assert (labels[118:132, 335:354] == SHADOW).all()


def test_the_level_follows_gain_and_bridges_a_huge_shadow():
    gain = np.broadcast_to(np.geomspace(2, 0.5, 800), (600, 800))
    image = (gain * speckle(gain.shape, rng=0)).astype(np.float32)
    image[150:450, 200:700] *= 0.15
    assert np.abs(np.log(seabed_level(image) / gain)).max() < 0.25


def test_real_shadows(data):
    from PIL import Image

    folder = data / "images" / "labelled"
    mask = np.array(Image.open(folder / "masks" / "033.png"))
    scored = np.isin(mask, (1, 3, 4))
    found = sonarkit.segment(sonarkit.read(folder / "033.jpg"))
    assert iou(found[scored], np.where(mask[scored] == 4, SHADOW, BACKGROUND), SHADOW) > 0.6


def test_a_doubtful_region_is_dropped_unless_no_sediment_could_look_so():
    odds, level = np.full((60, 160), -5, np.float32), np.ones((60, 160), np.float32)
    odds[10:30, 5:25], odds[10:30, 35:55], odds[10:30, 65:85] = 2, 2, 6
    level[10:30, 5:25], level[10:30, 35:55], level[10:30, 65:85] = 0.5, 0.1, 0.5
    level[10:40, 95:125], level[:, 135:150] = 0.1, 0.1
    likeliest = np.where(odds > 0, SHADOW, BACKGROUND).astype(np.uint8)
    labels = Segmentation(likeliest, odds, level, level).labels
    assert labels[20, [15, 45, 75, 110, 142]].tolist() == [1, 0, 0, 0, 1]
