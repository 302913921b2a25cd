import cv2
import numpy as np
import pytest

import sonarkit
from sonarkit.matching.consensus import conclude
from sonarkit.matching.registration import Search
from sonarkit.simulation import Sonar, make_pair, make_seabed, speckle
from tests.matching.passes import error_px, passes

CLASSIC = ["sift", "orb", "brisk"]
METHODS = [*CLASSIC, "phase-cnn"]


@pytest.mark.parametrize("method", METHODS)
def test_registers_passes_with_one_look(method):
    pair = passes()
    found = sonarkit.match(pair.a.image, pair.b.image, method=method)
    assert error_px(found, pair) < 1.5
    assert found.method == method
    assert found.rotation_deg == pytest.approx(3, abs=1)
    tie_errors = np.linalg.norm(pair.a_to_b(found.points_a) - found.points_b, axis=1)
    assert 0.5 < np.sqrt(np.mean((tie_errors / found.sigma_px) ** 2) / 2) < 2


@pytest.mark.parametrize("method", CLASSIC)
def test_classic_methods_take_any_heading_within_the_limits(method):
    pair = passes(130.0, 1.1)
    images = pair.a.image, pair.b.image
    assert error_px(sonarkit.match(*images, method=method), pair) < 1.5
    assert "limits" in sonarkit.match(*images, method=method, max_rotation_deg=20).reason


def test_phase_cnn_registers_opposite_looks_from_either_side():
    pair = passes(look_deg=270.0)
    assert error_px(sonarkit.match(pair.a.image, pair.b.image, method="phase-cnn"), pair) < 3
    assert error_px(sonarkit.match(pair.a.image, pair.b.image[:220], method="phase-cnn"), pair) < 3


def test_phase_cnn_declines_a_turned_pair_and_says_why():
    pair = passes(130.0, 1.1)
    assert "turned" in sonarkit.match(pair.a.image, pair.b.image, method="phase-cnn").reason


@pytest.mark.parametrize("detector", CLASSIC)
def test_phase_cnn_takes_other_detectors(detector):
    pair = passes()
    found = sonarkit.match(pair.a.image, pair.b.image, method="phase-cnn", detector=detector)
    assert error_px(found, pair) < 2


def test_phase_cnn_does_not_depend_on_the_threads(monkeypatch):
    pair, results = passes(), []
    for count in (1, 3):
        monkeypatch.setattr("sonarkit.threads._chosen_count", count)
        results.append(sonarkit.match(pair.a.image, pair.b.image, method="phase-cnn").matrix)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("method", METHODS)
def test_unrelated_images_with_one_black_outline_are_declined(method):
    outline = cv2.fillPoly(
        np.zeros((256, 256), np.uint8),
        [np.array([[9, 60], [120, 5], [140, 70], [250, 40], [200, 250], [110, 190], [40, 240]])],
        1,
    )
    a, b = (passes(seed=seed).a.image * outline for seed in (1, 2))
    assert not sonarkit.match(a, b, method=method).ok


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["flat", "regular-ripples"])
def test_seabed_that_fixes_no_position_is_declined(method, kind):
    sonar = Sonar(looks=4, surface_return=15, stripes_db=1)
    seabed = make_seabed(kind, (400, 400), seed=3)
    pair = make_pair(
        seabed, (sonar, sonar), shape=(200, 200), looks_deg=(90, 90), shift_px=(31, 17)
    )
    assert not sonarkit.match(pair.a.image, pair.b.image, method=method).ok


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(24, 24), (24, 300), (70, 40)])
def test_small_images_are_declined(method, shape):
    assert not sonarkit.match(speckle(shape, rng=1), speckle(shape, rng=2), method=method).ok


def test_ties_on_one_line_do_not_fix_a_wide_overlap():
    image = np.ones((600, 600), np.float32)
    line = np.column_stack([np.full(20, 30.0), np.linspace(0, 590, 20)])
    assert (
        "one line" in conclude("sift", (image, image), Search(), np.eye(3), (line, line), 1).reason
    )


def test_missing_brisk_names_the_remedy(monkeypatch):
    monkeypatch.delattr(cv2, "xfeatures2d")
    with pytest.raises(sonarkit.SonarkitError, match="opencv-contrib-python-headless"):
        sonarkit.match(passes().a.image, passes().b.image, method="brisk")
