"""Abu and Diamant's method, and the two filters that it is compared with."""

import cv2
import numpy as np
import pytest

from sonarkit.despeckling import decision_map, despeckle, nonlocal_means, q_index
from sonarkit.despeckling.abu_diamant import AbuDiamant
from sonarkit.despeckling.cooccurrence import Cof
from sonarkit.despeckling.estimates import WorkingScale, fuse, label_blocks
from sonarkit.despeckling.nonlocal_means import Nlmsf
from sonarkit.errors import InputError
from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW
from sonarkit.simulation import cylinder_scene, speckle
from tests.reference import despeckling as reference

CLASSIC = ["abu-diamant", "nlmsf", "cof"]
SETTINGS = [(1, 3, 0.5, 0.6), (1, 3, 0, 0), (2, 1, 1, 0.9)]


@pytest.fixture(scope="module")
def scene():
    return cylinder_scene()


@pytest.fixture(scope="module")
def corner(scene):
    """Background, highlight and shadow, with gaps."""
    rows, columns = np.nonzero(scene.labels == HIGHLIGHT)
    top, left = rows.min() - 5, columns[0] - 8
    image = scene.image[top : top + 22, left : left + 35].copy()
    image[3:6, 20:24] = image[10, 0] = image[15] = np.nan
    return image


def named(settings):
    return dict(
        zip(["patch_radius_px", "search_radius_px", "gamma", "mu_1"], settings, strict=True)
    )


@pytest.mark.parametrize("settings", SETTINGS)
def test_nlmsf_equals_its_reference(scene, corner, settings):
    patch, search, gamma, mu_1 = settings
    nlmsf = Nlmsf(scene.image, **named(settings))
    model = reference.gaussian(nlmsf.sigma)
    expected = reference.nonlocal_means(corner, nlmsf.scale, model, gamma, patch, search, mu_1)
    np.testing.assert_allclose(nlmsf(corner), expected, rtol=1e-4)


@pytest.mark.parametrize("settings", SETTINGS)
def test_abu_diamant_equals_its_reference(scene, corner, settings):
    patch, search, gamma, mu_1 = settings
    method = AbuDiamant(scene.image, block_px=8, **named(settings))
    expected, other = (
        reference.nonlocal_means(corner, method.scale, model, power, patch, search, mu_1)
        for model, power in [
            (reference.exponential(method.lambda_), gamma),
            (reference.gaussian(method.sigma), 0),
        ]
    )
    decisions = np.full(corner.shape, BACKGROUND)
    for block in reference.blocks(corner.shape, 8):
        first, second = (reference.entropy(x[block] / method.scale.unit) for x in (expected, other))
        if second < first - 1e-9:
            expected[block], decisions[block] = other[block], SHADOW
    decisions[np.isnan(corner)] = NO_DATA
    assert set(decisions.flat) == {SHADOW, BACKGROUND, NO_DATA}
    np.testing.assert_array_equal(method.decide(corner), decisions)
    np.testing.assert_allclose(method(corner), expected, rtol=1e-4)


def test_cof_equals_its_reference(corner):
    cof = Cof(corner, search_radius_px=3, levels=8)
    place = np.nan_to_num(8 * (corner - cof.low) / (cof.high - cof.low) + 0.00137)
    expected = reference.cooccurrence(corner, place.clip(0, 7).astype(int), 3, 7 / 5)
    np.testing.assert_allclose(cof(corner), expected, rtol=1e-4)


def test_estimates_follow_equations_7_to_12():
    rng = np.random.default_rng(0)
    image = (1 + rng.exponential(0.5, (150, 155))).astype(np.float32)
    image[30:60, 45:90] = np.abs(rng.normal(0, 0.1, (30, 45)))
    method = AbuDiamant(image, gamma=0)
    blocks = [image[block] / method.scale.unit for block in reference.blocks(image.shape, 15)]
    lambdas = [1 / block.std() for block in blocks if block.min() > 0.5 and block.size > 112]
    sigmas = [np.sqrt(np.mean(block**2)) for block in blocks if block.max() < 0.5]
    assert method.lambda_ == pytest.approx(reference.fuse(np.array(lambdas)), rel=1e-4)
    assert method.sigma == pytest.approx(reference.fuse(np.array(sigmas)), rel=1e-4)
    assert method.lambda_ / method.scale.unit == pytest.approx(2, rel=0.05)
    assert method.sigma * method.scale.unit == pytest.approx(0.1, rel=0.05)


def test_a_nearly_flat_block_does_not_sway_the_fusion():
    assert fuse(np.array([*np.linspace(1.9, 2.1, 50), 6, 300, np.nan])) == pytest.approx(
        2, abs=0.02
    )


def test_initial_labels_ignore_a_gain_slope():
    clean = np.tile(np.geomspace(3, 0.5, 450, dtype=np.float32), (150, 1))
    expected = np.full((10, 30), BACKGROUND)
    expected[4:6, 3:6], expected[4:6, 25] = SHADOW, HIGHLIGHT
    clean *= np.array([0.2, 1, 3], np.float32)[np.kron(expected, np.ones((15, 15), int))]
    image = clean * speckle(clean.shape, rng=0)
    np.testing.assert_array_equal(label_blocks(image, WorkingScale.of(image), 15), expected)


def test_without_shadows_the_exponential_model_runs_alone():
    image = speckle((60, 60), rng=0)
    assert (decision_map(image) == BACKGROUND).all()
    assert despeckle(image, method="abu-diamant").std() < image.std() / 3


@pytest.mark.parametrize(("method", "gain"), [("abu-diamant", 2), ("nlmsf", 1.3), ("cof", 1.3)])
def test_q_rises_and_the_error_falls(scene, method, gain):
    filtered = despeckle(scene.image, method=method)
    assert q_index(filtered, scene.labels) >= gain * q_index(scene.image, scene.labels)
    assert np.std(filtered - scene.clean) < 0.4 * np.std(scene.image - scene.clean)


def test_the_highlight_does_not_bleed_into_the_shadow(scene):
    filtered = despeckle(scene.image, method="abu-diamant")
    beside = cv2.dilate((scene.labels == HIGHLIGHT).astype(np.uint8), np.ones((7, 7))) > 0
    beside &= scene.labels == SHADOW
    step = scene.clean.max() - scene.clean.min()
    assert np.mean((filtered - scene.clean)[beside]) < 0.05 * step
    assert np.mean((cv2.blur(scene.image, (7, 7)) - scene.clean)[beside]) > 0.15 * step


def test_the_decision_map_finds_the_shadow(scene):
    is_shadow = decision_map(scene.image) == SHADOW
    assert is_shadow[scene.labels == SHADOW].mean() > 0.6
    assert is_shadow[scene.labels == BACKGROUND].mean() < 0.05


@pytest.mark.parametrize("method", CLASSIC)
def test_depth_and_unit_do_not_matter(scene, method):
    eight = np.rint(scene.image * 40).clip(0, 255).astype(np.uint8)
    expected = despeckle(eight, method=method)
    for factor in (np.uint16(257), 1 / 255, 1e-12, 1e20):
        scaled = despeckle(eight * factor, method=method)
        np.testing.assert_allclose(scaled / factor, expected, atol=0.01)


@pytest.mark.parametrize("method", CLASSIC)
def test_decibels_keep_their_level(scene, method):
    decibels = 20 * np.log10(scene.image) - 40
    filtered, background = despeckle(decibels, method=method), scene.labels == BACKGROUND
    assert filtered[background].mean() == pytest.approx(decibels[background].mean(), abs=1)
    assert filtered[background].std() < decibels[background].std() / 2


@pytest.mark.parametrize("method", CLASSIC)
def test_tiles_leave_no_seams(scene, method, monkeypatch):
    image = scene.image.copy()
    image[25:33, 40:50] = np.nan
    whole = despeckle(image, method=method)
    monkeypatch.setattr(nonlocal_means, "TILE_SHAPE", (31, 47))
    monkeypatch.setattr("sonarkit.despeckling.cooccurrence._TILE_SHAPE", (31, 47))
    monkeypatch.setattr("sonarkit.threads._chosen_count", 3)
    np.testing.assert_array_equal(despeckle(image, method=method), whole)


@pytest.mark.parametrize("method", CLASSIC)
def test_strength_sets_the_smoothing(method):
    image = speckle((90, 90), rng=0)
    spreads = [despeckle(image, method=method, strength=s).std() for s in (0, 0.3, 1, 3)]
    assert spreads[0] == image.std()
    assert (np.diff(spreads) < 0).all()


def test_q_by_hand():
    image = np.array([[0, 2, 4, 6, np.nan, 99]])
    assert q_index(image, np.array([[0, 0, 1, 1, 1, 255]])) == 2 * (5 - 1) ** 2 / (1 + 1)
    assert q_index(image[:, :3], np.array([[0, 1, 2]])) == np.inf
    with pytest.raises(InputError, match="two"):
        q_index(image, np.zeros((1, 6)))
    with pytest.raises(InputError, match="one label a pixel"):
        q_index(image, np.zeros((2, 3)))
