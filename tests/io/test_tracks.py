"""Navigation cleaning, against tracks whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Geod, Transformer

from sonarkit.errors import OptionError
from sonarkit.io.clock import counter_seconds, mend_times
from sonarkit.io.options import LogOptions
from sonarkit.io.series import wrapped
from sonarkit.io.tracks import Readings, Series, make_track

pytestmark = pytest.mark.filterwarnings("error")
TIME = 1.7e9 + np.arange(600) / 10


def arc(first_heading=330.0, turn_deg_s=1.0, speed=2.0):
    heading = first_heading + turn_deg_s * (TIME - TIME[0])
    steps = speed / 10 * np.stack([np.sin(np.radians(heading)), np.cos(np.radians(heading))])
    return np.array([[5e5], [6e6]]) + np.cumsum(steps, axis=1) - steps / 2, heading % 360


def clean(xy, heading, time=TIME, geographic=False, grid_m=0.0, **options):
    readings = Readings(
        time=time,
        dated=True,
        geographic=geographic,
        sensor=[Series(xy)],
        headings=[Series(heading)],
        altitude_m=np.ones(len(time)),
        grid_m=grid_m,
    )
    return make_track(readings, LogOptions(**options), [])


def error_m(track, xy):
    return np.hypot(track.x - xy[0], track.y - xy[1])


def held(values, pings, phase=0):
    return values[..., np.maximum((np.arange(600) + phase) // pings * pings - phase, 0)]


@given(
    st.floats(0, 360),
    st.floats(-6, 6),
    st.floats(0.2, 6),
    st.sampled_from([0, 0.05, 1]),
    st.booleans(),
)
def test_good_navigation_is_unchanged(first_heading, turn, speed, noise_m, pause):
    xy, heading = arc(first_heading, turn, speed)
    xy += np.random.default_rng(0).normal(0, noise_m, xy.shape)
    time = TIME + 400 * pause * (np.arange(600) > 300)
    xy[0, 301:] += 700 * pause
    heading += 1e-3
    track = clean(xy, heading % 360, time)
    assert_array_equal([track.x, track.y, track.heading_deg], [*xy, heading % 360])
    assert_array_equal(mend_times(time), time)


def test_a_stop_is_unchanged():
    xy, heading = arc()
    xy = xy[:, np.r_[np.zeros(40, int), 0:200, np.full(200, 200), 200:300, np.full(60, 300)]]
    assert error_m(clean(xy, heading), xy).max() < 1e-6


def test_exact_north_and_south_on_a_survey_pattern():
    heading = np.where(np.arange(600) // 200 == 1, 180.0, 0)
    xy = np.stack([np.full(600, 10.0), 5 + 0.2 * np.cumsum(np.cos(np.radians(heading)))])
    assert_array_equal(clean(xy, heading).heading_deg, heading)


@pytest.mark.parametrize("pings", [2, 5, 12])
def test_held_fixes_and_headings(pings):
    xy, heading = arc(330.05)
    track = clean(held(xy, pings), held(heading, pings))
    assert error_m(track, xy).max() < 0.06
    assert np.abs(wrapped(track.heading_deg - heading))[:-pings].max() < 0.01


def test_first_fix_was_already_old():
    xy, heading = arc()
    assert error_m(clean(held(xy, 10)[:, 7:], heading[7:], TIME[7:]), xy[:, 7:]).max() < 0.06


@pytest.mark.parametrize("known_grid", [0, 1])
@pytest.mark.parametrize(("speed", "hold"), [(0.5, 1), (2, 1), (2, 10), (4, 10)])
def test_stair_steps_are_smoothed(speed, hold, known_grid):
    xy, heading = arc(20, speed=speed)
    track = clean(np.rint(held(xy, hold)), heading, grid_m=known_grid)
    assert np.sqrt(np.mean(error_m(track, xy) ** 2)) < 0.3
    steps = np.hypot(np.diff(track.x), np.diff(track.y))
    assert_allclose(steps[30:-30], speed / 10, rtol=0.25)


@pytest.mark.parametrize("where", [[0], [599], [300], [1, 2], [100, 101, 102, 103, 400]])
@pytest.mark.parametrize("wrong", [0, np.nan, 1e300, "near", "far"])
def test_missing_and_wild_fixes(where, wrong):
    xy, heading = arc()
    logged = xy.copy()
    logged[:, where] = (
        xy[:, where] + {"near": 8, "far": 5e4}[wrong] if isinstance(wrong, str) else wrong
    )
    track = clean(logged, heading)
    assert error_m(track, xy).max() < 0.02
    assert not np.delete(error_m(track, xy), where).any()


def test_wild_fix_that_is_held():
    xy, heading = arc()
    logged = held(xy, 10)
    logged[:, 200:210] += 300
    assert error_m(clean(logged, heading), xy).max() < 0.06


def test_frozen_receiver_is_bridged():
    xy, heading = arc(turn_deg_s=0)
    logged = xy.copy()
    logged[:, 200:300] = xy[:, [200]]
    assert error_m(clean(logged, heading), xy).max() < 1e-6


def test_receiver_frozen_for_long_is_not_guessed_at():
    xy, heading = arc()
    xy[:, 100:500] = xy[:, [100]]
    assert np.isnan(clean(xy, heading).x[140:460]).all()


def test_stop_before_a_pause_in_logging_is_unchanged():
    xy, heading = arc()
    xy[:, 100:300] = xy[:, [100]]
    assert not error_m(clean(xy, heading, TIME + 99 * (np.arange(600) >= 300)), xy).any()


def test_long_outage_stays_unknown():
    xy, heading = arc()
    xy[:, :100] = xy[:, 200:550] = 0
    known = np.isfinite(clean(xy, heading).x)
    assert not known[:60].any() and not known[240:510].any() and known[100:200].all()


def test_zero_heading_is_missing_unless_it_fits():
    xy, heading = arc()
    logged = heading.round(6) % 360
    assert logged[300] == 0
    logged[[0, 100, 500]] = 0
    logged[380:480] = 0
    track = clean(xy, logged)
    assert np.abs(wrapped(track.heading_deg - heading)).max() < 2.1
    assert track.heading_deg[300] == 0


@pytest.mark.parametrize("grid_m", [0, 1])
def test_heading_from_the_track(grid_m):
    xy, heading = arc()
    track = clean(np.rint(xy) if grid_m else xy, np.zeros(600), grid_m=grid_m)
    assert np.abs(wrapped(track.heading_deg - heading)).max() < (5 if grid_m else 0.6)


def test_no_heading_without_movement():
    assert np.isnan(clean(np.full((2, 600), 50.0), np.zeros(600)).heading_deg).all()


@pytest.mark.parametrize("start", [179.9995, -0.0005])
def test_across_the_180th_and_the_prime_meridian(start):
    geod = Geod(ellps="WGS84")
    xy = np.array(geod.fwd(*np.tile([[start], [-65], [80]], 600), np.arange(600) / 5)[:2])
    track = clean(held(xy, 10), np.zeros(600), geographic=True, layback_m=10)
    assert_allclose(track.heading_deg, 80, atol=0.01)
    assert_allclose(geod.inv(*xy, track.x, track.y)[2], 10, atol=0.01)
    assert np.abs(track.x).max() <= 180


def test_named_crs_turns_grid_north_into_true_north():
    geod = Geod(ellps="WGS84")
    true = np.array(geod.fwd(*np.tile([[5.8], [60], [45]], 600), np.arange(600) / 5)[:2])
    to_grid = Transformer.from_crs(4326, 32631, always_xy=True)
    xy = np.array(to_grid.transform(*true))
    track = clean(xy, np.zeros(600), crs="EPSG:32631", layback_m=50)
    assert_allclose(track.heading_deg, 45, atol=0.01)
    bearing, _, distance = geod.inv(
        *true, *to_grid.transform(track.x, track.y, direction="INVERSE")
    )
    assert_allclose([bearing, distance], np.tile([[-135], [50]], 600), atol=0.01)
    for crs in ("EPSG:4326", "nonsense"):
        with pytest.raises(OptionError, match="not a projected"):
            clean(xy, np.zeros(600), crs=crs)


@pytest.mark.parametrize("where", [[0], [599], [300, 301]])
@pytest.mark.parametrize("step", [np.nan, 4e5, -4e5, 86400])
def test_wild_times(where, step):
    logged = TIME.copy()
    logged[where] += step
    assert_allclose(mend_times(logged), TIME, atol=1e-5, rtol=0)


def test_whole_second_stamps_are_spread():
    assert_allclose(mend_times(np.floor(TIME[4:])), TIME[4:], atol=1e-5, rtol=0)


def test_clock_set_back_leaves_positions_alone():
    xy, heading = arc()
    time = mend_times(TIME - 20 * (np.arange(600) >= 300))
    assert_allclose(time[[0, 599]], TIME[[0, 599]] - [0, 20], rtol=0, atol=1e-5)
    assert not error_m(clean(xy, heading, time), xy).any()


@pytest.mark.parametrize("dtype", ["i4", "u4"])
def test_counter_that_wraps(dtype):
    counts = (np.iinfo(dtype).max + np.arange(-300, 300, 100)).astype(dtype)
    assert_allclose(np.diff(counter_seconds(counts)), 0.1, atol=1e-6)
