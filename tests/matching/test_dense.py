from dataclasses import replace

import cv2
import numpy as np
import pytest

import sonarkit
from benchmarks._pairs import real_cases, simulated_case
from benchmarks._plain_renderer import plain_case
from sonarkit.matching.dense import _kernels
from sonarkit.matching.dense.gradients import describe_by_formula
from sonarkit.matching.dense.steering import CHANNELS, steering_matrix
from sonarkit.nets import load_network
from sonarkit.simulation import Sonar, make_pair, make_seabed, render
from sonarkit.threads import set_threads, thread_count
from tests.matching.passes import SONAR, error_px, passes, rock
from tests.reference import dense as reference


def test_kernels_equal_their_references():
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((*s, CHANNELS), np.float32) for s in ((8, 12), (12, 16)))
    x, y = rng.uniform(-2, 14, (2, 9, 7)).astype(np.float32)
    for ours, slow in (
        (_kernels.sample_bilinear(a, x, y), reference.sample_bilinear(a, x, y)),
        (_kernels.block_correlations(a, b, 2), reference.block_correlations(a, b, 2)),
        (_kernels.lag_products(a, 3, 1), reference.lag_products(a, 3)),
    ):
        np.testing.assert_allclose(ours, slow, atol=1e-3)


@pytest.mark.parametrize(
    "describe", [describe_by_formula, lambda image: load_network("dense")(image[None, None])[0]]
)
def test_descriptors_turn_with_the_image(describe):
    image = np.random.default_rng(0).standard_normal((96, 96), np.float32)
    image = 3 * cv2.GaussianBlur(image, (0, 0), 1.0)
    turned = describe(np.ascontiguousarray(np.rot90(image, -1)))
    expected = np.rot90(describe(image), -1) @ steering_matrix(np.pi / 2)
    assert np.abs(turned - expected).max() < 0.05 * np.abs(expected).max()


@pytest.mark.parametrize(("rotation_deg", "scale"), [(0, 1), (77, 0.87), (-148, 1.15), (180, 1)])
def test_opposite_looks_at_any_heading_and_scale(rotation_deg, scale):
    pair = passes(rotation_deg, scale, look_deg=270)
    found = sonarkit.match(pair.a.image, pair.b.image)
    assert error_px(found, pair) < 3
    assert found.scale == pytest.approx(scale, rel=0.02)
    assert len(found.points_a) > 10 and found.confidence > 0.95


def test_ties_are_sub_pixel_and_within_their_uncertainty():
    pair = passes()
    found = sonarkit.match(pair.a.image, pair.b.image, max_rotation_deg=5)
    misses = np.abs(found.points_b - pair.a_to_b(found.points_a))
    assert np.median(misses) < 0.6
    assert np.mean(misses < 2 * found.sigma_px[:, None]) > 0.9


def test_the_local_warp_follows_a_wandering_track():
    image = render(rock(), SONAR, shape=(600, 256), seed=1).image
    other = render(rock(), SONAR, shape=(600, 256), seed=2).image
    y, x = np.mgrid[:600, :256].astype(np.float32)
    found = sonarkit.match(cv2.remap(image, x + 7 * np.sin(y / 90), y, cv2.INTER_LINEAR), other)
    points = np.column_stack([np.full(50, 128), np.linspace(50, 550, 50)])
    truth = points + 7 * np.sin(points[:, 1:] / 90) * [1, 0]
    affine_only = replace(found, local=None)
    assert np.linalg.norm(found.transform(points) - truth, axis=1).mean() < 1
    assert np.linalg.norm(affine_only.transform(points) - truth, axis=1).mean() > 2


def test_a_strip_is_found_in_a_large_mosaic():
    seabed = make_seabed(["boulders", "patches"], (1100, 1100), seed=4)
    mosaic = render(seabed, SONAR, look_deg=90)
    strip = render(seabed, SONAR, look_deg=270, shape=(120, 320), centre_m=(75, 30), rotation_deg=8)
    found = sonarkit.match(strip.image, mosaic.image, max_rotation_deg=10)
    middle = np.array([160.0, 60.0])
    truth = mosaic.view.from_seabed(strip.view.to_seabed(middle))
    assert np.linalg.norm(found.transform(middle) - truth) < 3


def test_what_is_fixed_to_the_sonar_is_not_matched():
    pair = passes(0.0)
    stripes = np.random.default_rng(0).lognormal(0, 0.25, (256, 1))
    columns = np.arange(256)
    gain = np.exp(-columns / 150) * (1 + 5 * (abs(columns - 90) < 2)) * (0.1 + (columns > 20))
    outside = np.hypot(*np.mgrid[-128:128, -128:128]) > 140
    a, b = (np.where(outside, np.nan, s.image * stripes * gain) for s in (pair.a, pair.b))
    assert error_px(sonarkit.match(a, b, max_rotation_deg=5), pair) < 1.5


def test_gentle_relief_from_another_renderer_is_matched_by_formula():
    case = plain_case(14, turned=False, side=320, seed=7)
    assert case.error_px(sonarkit.match(case.a, case.b, max_rotation_deg=5)) < 1.5


@pytest.mark.parametrize(
    ("kind", "words"), [("flat", "featureless"), ("regular-ripples", "repeats itself")]
)
def test_seabed_that_fixes_no_position_is_declined(kind, words):
    seabed = make_seabed(kind, (500, 500), seed=2)
    pair = make_pair(seabed, (Sonar(), Sonar()), shape=(256, 256), shift_px=(30, 20))
    found = sonarkit.match(pair.a.image, pair.b.image, max_rotation_deg=5)
    assert not found.ok and words in found.reason


@pytest.mark.parametrize("index", range(6))
def test_unrelated_seabed_of_one_kind_is_declined(index):
    first, second = (simulated_case(i, turned=False, side=224, seed=3) for i in (index, index + 6))
    assert not sonarkit.match(first.a, second.b).ok


def test_a_fit_beyond_the_limits_is_not_returned():
    pair = passes(40.0)
    assert not sonarkit.match(pair.a.image, pair.b.image, max_rotation_deg=10).ok
    pair = passes()
    assert not sonarkit.match(pair.a.image, pair.b.image, max_rotation_deg=5, max_shift_px=8).ok


@pytest.mark.parametrize("shape", [(24, 24), (24, 700), (49, 49), (700, 30)])
def test_slivers_of_speckle_are_declined(shape):
    a, b = np.random.default_rng(0).rayleigh(size=(2, *shape))
    assert not sonarkit.match(a, b).ok


def test_the_result_does_not_depend_on_the_threads():
    pair, before, matrices = passes(60.0), thread_count(), []
    try:
        for count in (1, 3):
            set_threads(count)
            matrices.append(sonarkit.match(pair.a.image, pair.b.image).matrix)
    finally:
        set_threads(before)
    np.testing.assert_allclose(*matrices, atol=1e-3)


def test_real_pairs_are_registered_at_any_heading(data):
    errors = [case.error_px(sonarkit.match(case.a, case.b)) for case in real_cases("turned")]
    assert np.sum(np.array(errors) <= 10) >= 23
    assert np.median(errors) <= 3.5
