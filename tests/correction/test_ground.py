from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from sonarkit import OptionError
from sonarkit.correction import distance_run, to_ground_range
from sonarkit.correction._averages import side_means
from sonarkit.model import LONGITUDE_LATITUDE
from tests.reference import correction as reference
from tests.reference.pings import swath_of


@given(seed=st.integers(0, 10**6), count=st.integers(1, 30))
def test_means_equal_the_reference(seed, count):
    rng = np.random.default_rng(seed)
    samples = np.where(rng.random((1, 2 * count)) < 0.2, np.nan, rng.random((1, 2 * count)))
    swath = swath_of(samples, spacing_m=1.0)
    edges = np.sort(rng.uniform(0, count + 3, 8)).astype(np.float32)
    spans = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))
    expected = [
        [reference.mean_between(side[0], *span) for span in spans]
        for side in (swath.port, swath.starboard)
    ]
    np.testing.assert_allclose(side_means(swath, edges)[0], expected, atol=1e-5)


def test_an_echo_at_13_m_from_5_m_up_lies_12_m_out_on_its_own_side():
    swath = swath_of(np.zeros((1, 800)), altitude_m=5.0)
    swath.starboard[0, 259:261] = 1
    ground = to_ground_range(swath, pixel_m=0.02)
    row = np.nan_to_num(ground.starboard[0])
    assert np.average((np.arange(len(row)) + 0.5) * 0.02, weights=row) == pytest.approx(
        12, abs=0.002
    )
    assert np.nansum(ground.port) == 0


def test_coarse_pixels_do_not_alias():
    swath = swath_of(np.tile([0.0, 2.0], (1, 1000)), altitude_m=2.0)
    assert np.nanmax(np.abs(to_ground_range(swath, pixel_m=0.51).starboard[0, 5:] - 1)) < 0.11


def test_ground_range_is_not_corrected_twice():
    swath = swath_of(np.arange(40.0)[None], altitude_m=0.5, ground_range=True)
    np.testing.assert_allclose(to_ground_range(swath).samples, swath.samples, atol=1e-3)


def test_ground_past_the_range_is_no_data():
    ground = to_ground_range(swath_of(np.ones((1, 200)), altitude_m=3.0), pixel_m=0.1, reach_m=6)
    np.testing.assert_array_equal(np.isfinite(ground.port[0]), np.arange(60) < 40)


@pytest.mark.parametrize("pixel_m", [0, -1, np.nan])
def test_a_bad_pixel_size_is_refused(pixel_m):
    with pytest.raises(OptionError, match="pixel_m"):
        to_ground_range(swath_of(np.ones((1, 20))), pixel_m=pixel_m)


@given(
    longitude=st.sampled_from([179.9999, -3.0, 100.0]),
    latitude=st.floats(-80, 80),
    bearing=st.floats(0, 360),
)
def test_distance_run_anywhere_on_earth(longitude, latitude, bearing):
    track, ones = swath_of(np.ones((300, 2))).track, np.ones(300)
    x, y, _ = Geod(ellps="WGS84").fwd(longitude * ones, latitude * ones, bearing * ones, track.y)
    run_m = distance_run(replace(track, x=x, y=y, crs=LONGITUDE_LATITUDE))
    np.testing.assert_allclose(run_m, track.y, atol=1e-3)


def test_jitter_and_missing_fixes_add_no_distance():
    track = swath_of(np.ones((1000, 2))).track
    x = np.random.default_rng(0).normal(0, 0.2, 1000)
    x[:5] = x[400:450] = np.nan
    assert distance_run(replace(track, x=x))[-1] == pytest.approx(99.9, rel=0.02)


def test_no_distance_without_fixes_or_movement():
    track = swath_of(np.ones((1000, 2))).track
    assert distance_run(replace(track, x=track.x * np.nan)) is None
    assert distance_run(replace(track, y=np.sin(track.time))) is None
