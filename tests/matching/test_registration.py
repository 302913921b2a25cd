import numpy as np
import pytest

from sonarkit import InputError, OptionError, SonarkitError
from sonarkit.matching import LocalWarp, Registration, Search
from sonarkit.matching.resampling import grid_points


def registered(matrix, shape, local=None, **more):
    ties = np.zeros((1, 2))
    return Registration(
        True, "", "test", shape, np.array(matrix, float), ties, ties, np.ones(1), 1.0, local, **more
    )


def test_transform_adds_the_local_warp_and_clamps_it():
    offsets = np.array([[[0, 0], [2, 0]], [[0, 4], [2, 4]]], float)
    found = registered([[1, 0, 5], [0, 1, -1], [0, 0, 1]], (11, 11), LocalWarp(10, offsets))
    assert found.transform((5, 2.5)) == pytest.approx([11, 2.5])
    assert found.transform([[100, -50]]) == pytest.approx(np.array([[107, -51]]))
    assert found.transform(np.empty((0, 2))).shape == (0, 2)


def test_warp_samples_b_where_transform_points():
    local = LocalWarp(16, np.random.default_rng(0).normal(size=(40, 5, 2)))
    found = registered([[0.9, 0.02, 8], [-0.05, 0.9, 20], [0, 0, 1]], (600, 60), local)
    ramp = grid_points(np.arange(90), np.arange(640)) @ [3, 0.5]
    expected = found.transform(grid_points(np.arange(60), np.arange(600))) @ [3, 0.5]
    np.testing.assert_allclose(found.warp(ramp), expected, atol=0.1)


def test_no_data_neither_spreads_nor_darkens():
    b = np.full((30, 30), 7, np.uint8)
    b[10:20, 10:20] = 0
    warped = registered([[1, 0, 0.3], [0, 1, 5], [0, 0, 1]], (30, 30), nodata=0).warp(b)
    missing = np.zeros((30, 30), bool)
    missing[5:15, 10:20] = missing[25:] = True
    np.testing.assert_array_equal(np.isnan(warped), missing)
    np.testing.assert_allclose(warped[~missing], 7, rtol=1e-6)


def test_warp_passes_the_size_limit_of_remap():
    b = np.tile(np.arange(40_000, dtype=np.float32)[:, None], 3)
    np.testing.assert_allclose(registered(np.eye(3), b.shape).warp(b), b)
    squeezed = registered(np.diag([1, 100, 1]), (400, 3)).warp(b)
    np.testing.assert_allclose(squeezed, b[::100], atol=0.1)


def test_a_finer_image_is_averaged_and_not_aliased():
    noise = np.random.default_rng(0).normal(size=(400, 400))
    assert registered([[4, 0, 1.5], [0, 4, 1.5], [0, 0, 1]], (100, 100)).warp(noise).std() < 0.3


def test_misuse_gets_a_clear_error():
    declined = Registration.declined("the bed is blank", "test", (5, 5))
    assert not declined
    with pytest.raises(SonarkitError, match="the bed is blank"):
        declined.transform((0, 0))
    with pytest.raises(SonarkitError, match="the bed is blank"):
        declined.warp(np.ones((5, 5)))
    with pytest.raises(InputError, match="second image"):
        registered(np.eye(3), (5, 5), shape_b=(6, 6)).warp(np.ones((5, 5)))


@pytest.mark.parametrize("limits", [(-1,), (np.nan,), (10, -1), (10, np.inf), (10, 5, 2)])
def test_senseless_limits_are_refused(limits):
    with pytest.raises(OptionError):
        Search(*limits)
