import numpy as np
import pytest

from sonarkit.correction import remove_stripes
from tests.reference.pings import level_bed


@pytest.fixture
def swath():
    return level_bed(np.full(300, 5.0), logged_m=5.0)


def levels_db(side):
    return 20 * np.log10(side[:, 120:].mean(axis=1))


def test_stripes_go_from_each_side_and_the_input_is_unchanged(swath):
    gains = 10 ** (np.random.default_rng(1).normal(0, 2, (2, 300, 1)) / 20)
    swath.port[:] *= gains[0]
    swath.starboard[:] *= gains[1]
    before = swath.samples.copy()
    even = remove_stripes(swath)
    for side in (even.port, even.starboard):
        assert np.diff(levels_db(side)).std() < 0.5
        assert levels_db(side).std() < 0.7
    np.testing.assert_array_equal(swath.samples, before)


@pytest.mark.parametrize("left", [0.0, np.nan, 0.05])
def test_a_short_dropout_is_filled_from_its_neighbours(swath, left):
    swath.port[99], swath.port[103] = swath.port[0], swath.port[0]
    swath.port[100:103] *= left
    mended = remove_stripes(swath)
    np.testing.assert_allclose(mended.port[100:103], swath.port[[0, 0, 0]], rtol=0.1)


def test_a_long_dropout_is_no_data(swath):
    swath.samples[100:108] *= 0.02
    lost = np.isnan(remove_stripes(swath).samples).any(axis=1)
    np.testing.assert_array_equal(np.flatnonzero(lost), np.arange(100, 108))


def test_the_long_thin_shadow_of_a_mast_is_kept(swath):
    swath.starboard[100:104, 180:] *= 0.05
    np.testing.assert_allclose(remove_stripes(swath).samples, swath.samples, rtol=0.12)


def test_the_edge_of_a_sediment_stays_sharp(swath):
    swath.samples[150:] *= 0.5
    np.testing.assert_allclose(remove_stripes(swath).samples, swath.samples, rtol=0.12)
