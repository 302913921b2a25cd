from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sonarkit
from sonarkit.errors import InputError
from tests.io.builders import (
    FOOT,
    START,
    changed,
    expected,
    lowrance_parts,
    make_pings,
    offsets_from,
    save,
)

pytestmark = pytest.mark.filterwarnings("error")
PINGS = make_pings(100, dtype="u1")


@pytest.fixture
def read(tmp_path):
    def write_and_read(pings, version=2, **options):
        parts = lowrance_parts(pings, version, **options)
        return sonarkit.read(save(tmp_path / f"log.sl{version}", *parts))

    return write_and_read


@pytest.mark.parametrize(
    ("version", "channels"), [(2, (0, 5, 2)), (3, (0, 7, 8, 5)), (2, (3, 0, 4)), (3, (4, 3))]
)
def test_good_log(read, version, channels):
    swath = read(PINGS, version, channels=channels)
    assert_array_equal(swath.samples, expected(PINGS))
    assert_allclose(swath.spacing_m, 30 / 48, rtol=1e-6)
    assert_allclose(swath.track.time, [p.time for p in PINGS], atol=1e-6, rtol=0)
    assert offsets_from(PINGS, swath.track)[1].max() < 0.25
    # The heading is zero though flagged valid, so the course stands in.
    assert_allclose(swath.track.heading_deg, 40, rtol=1e-6)
    assert_allclose(swath.track.altitude_m, 6, rtol=1e-6)
    assert (swath.scale, swath.frequency_khz) == ("display", 800)


def test_logged_heading_beats_course(read):
    assert_allclose(read(changed(PINGS, extra=[(128, "f", 1)])).track.heading_deg, np.degrees(1))


def test_range_changes_at_a_fixed_count(read):
    swath = read(PINGS[:50] + changed(PINGS[50:], range_m=12))
    assert_allclose(swath.spacing_m[[49, 50]], [30 / 48, 12 / 48], rtol=1e-6)


def test_nadir_lies_where_the_limits_put_it(read):
    limits = [(40, "ff", -12 / FOOT, 24 / FOOT)]
    pings = [replace(p, port=p.port[:24], extra=limits) for p in PINGS]
    swath = read(pings)
    assert_array_equal(swath.samples, expected(pings))
    assert_allclose(swath.spacing_m, 0.5, rtol=1e-6)


@pytest.mark.parametrize("misstated", [(44, "H", 3000), (8, "H", 200), (8, "H", 0)])
def test_sl3_that_misstates_count_or_length(read, misstated):
    assert_array_equal(read(changed(PINGS, extra=[misstated]), 3).samples, expected(PINGS))


def test_depth_is_borrowed_from_a_down_looking_channel(read):
    swath = read(PINGS, 3, channels=(0, (5, partial(replace, altitude=0))))
    assert_allclose(swath.track.altitude_m, 6, rtol=1e-6)


def test_positions_are_kept_when_only_fresh_ones_are_flagged(read):
    pings = [replace(p, extra=[(132, "H", 0x10 * (i % 20 == 5))]) for i, p in enumerate(PINGS)]
    assert offsets_from(PINGS, read(pings).track)[1].max() < 0.25


def test_position_left_from_the_last_trip_is_dropped(read):
    track = read(changed(PINGS[:50], x=-3.0, y=51.0, extra=[(132, "H", 0)]) + PINGS[50:]).track
    assert np.isnan(track.x[:15]).all()
    assert offsets_from(PINGS[25:], track[25:])[1].max() < 1.5


@pytest.mark.parametrize("counter_ms", [-5000, 1_300_000_000])
@pytest.mark.parametrize("created", [int(START), -1, 1317706])
def test_creation_time_and_counter(read, created, counter_ms):
    track = read(PINGS, created=created, counter_ms=counter_ms).track
    assert track.dated == (created == START)
    assert_allclose(track.time, START * track.dated + np.arange(100) / 10, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("at_50", "at_53", "khz"), [(4, 3, 455), (3, 0, 455), (0, 0, None)])
def test_frequency_codes(read, at_50, at_53, khz):
    assert read(changed(PINGS, extra=[(50, "B", at_50), (53, "B", at_53)])).frequency_khz == khz


def test_no_side_scan(read):
    with pytest.raises(InputError, match="only down-looking channels"):
        read(PINGS, channels=(0, 2))
