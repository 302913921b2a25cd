import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from sonarkit import InputError, OptionError, SonarkitWarning, threads
from sonarkit.correction import (
    blocks,
    clean_pings,
    correct,
    correct_feed,
    fit_gain,
    lay_waterfall,
    make_waterfall,
    read_clean,
    scan_log,
)
from tests.reference.pings import hills, level_bed, swath_of


def with_y(swath, y):
    return replace(swath, track=replace(swath.track, y=y))


def test_a_square_on_the_bed_is_square_whatever_the_speed():
    swath = level_bed(np.full(500, 5.0))
    y_m = np.cumsum(np.linspace(0.04, 0.2, 500))
    ground_m = np.sqrt(np.maximum(((np.arange(600) + 0.5) * 0.05) ** 2 - 25, 0))
    swath.starboard[np.ix_(np.abs(y_m - 30) < 3, np.abs(ground_m - 10) < 3)] = 0
    raster = make_waterfall(with_y(swath, y_m), resolution_m=0.1)
    rows, columns = np.nonzero(raster.values == 0)
    assert raster.pixel_m == 0.1
    assert (np.ptp(rows) + 1, np.ptp(columns) + 1) == pytest.approx((59, 59), abs=2)
    assert np.median(rows) == pytest.approx(300, abs=2)
    assert np.median(columns) - raster.values.shape[1] / 2 == pytest.approx(100, abs=1)


def test_coarse_rows_average_their_pings():
    values = make_waterfall(level_bed(np.full(400, 5.0)), resolution_m=0.5).values
    # Speckle varies by 0.52, and 50 samples fall in a pixel.
    assert values[2:-2, 75:115].std() == pytest.approx(0.52 / np.sqrt(50), rel=0.25)


@pytest.mark.parametrize("resolution_m", [0.04, 0.3, 20.0])
def test_blocks_and_threads_leave_no_trace(monkeypatch, resolution_m):
    swath = level_bed(hills(500), count=250)
    whole = lay_waterfall(swath, resolution_m=resolution_m)
    expected = whole.draw(slice(0, whole.shape[0]))
    monkeypatch.setattr(blocks, "_BLOCK_SAMPLES", 1)
    results = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "_chosen_count", count)
        results.append(make_waterfall(swath, resolution_m=resolution_m).values)
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], expected, atol=2e-3)


def test_a_part_read_with_its_margin_equals_the_whole():
    swath = level_bed(hills())
    part, whole = read_clean(swath, 150, 220), clean_pings(swath)[150:220]
    np.testing.assert_allclose(part.track.altitude_m, whole.track.altitude_m, atol=1e-4)
    np.testing.assert_allclose(part.samples, whole.samples, rtol=1e-3)


@pytest.mark.parametrize("y_m", [np.nan, 0.0])
def test_without_navigation_or_movement_each_row_is_a_ping(y_m):
    with pytest.warns(SonarkitWarning, match="not to scale"):
        raster = make_waterfall(with_y(level_bed(hills(100)), np.full(100, y_m)))
    assert (len(raster.values), raster.pixel_m) == (100, None)
    assert np.nanmean(raster.values) == pytest.approx(1, abs=0.05)


def test_without_a_bottom_ranges_stay_slant_and_the_altitude_unknown():
    with pytest.warns(SonarkitWarning, match="no bottom"):
        waterfall = lay_waterfall(level_bed(np.full(100, 99.0), logged_m=99.0), resolution_m=0.05)
    assert np.isnan(waterfall.tracked_m).all()
    assert waterfall.shape[1] == 1200
    assert waterfall.raster.values.mean() == pytest.approx(1, abs=0.05)


def test_a_break_in_the_recording_is_a_short_blank():
    swath = level_bed(hills(200))
    values = make_waterfall(
        with_y(swath, swath.track.y + 5000 * (swath.track.y > 10)), resolution_m=0.1
    ).values
    assert np.isnan(values).all(axis=1).sum() == 49
    assert len(values) == 249


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::sonarkit.SonarkitWarning")
@pytest.mark.parametrize("shape", [(1, 2), (1, 400), (2, 30), (70, 4), (70, 120)])
@pytest.mark.parametrize("value", [0, 1, -1, np.nan, np.inf])
def test_tiny_and_blank_logs_give_a_picture(shape, value):
    values = make_waterfall(swath_of(np.full(shape, value), altitude_m=1.0)).values
    assert values.size > 0
    assert not np.isinf(values).any()


@pytest.mark.filterwarnings("ignore::sonarkit.SonarkitWarning")
def test_an_empty_log_and_an_absurd_resolution_are_refused():
    with pytest.raises(InputError, match="empty"):
        make_waterfall(swath_of(np.empty((0, 10))))
    with pytest.raises(OptionError, match=r"choose a resolution of 0\.00"):
        make_waterfall(level_bed(hills(100)), resolution_m=1e-5)


def fed(swath, size, **options):
    pieces = (swath[start : start + size] for start in range(0, len(swath), size))
    return list(correct_feed(pieces, pixel_m=0.1, reach_m=25, **options))


def test_a_feed_equals_the_whole_log_however_it_is_cut():
    swath = level_bed(hills(300))
    gain = fit_gain(scan_log(swath).statistics)
    rows = [np.concatenate([b.samples for b in fed(swath, n, gain=gain)]) for n in (1, 50, 300)]
    np.testing.assert_array_equal(rows[0], rows[1])
    np.testing.assert_array_equal(rows[0], rows[2])
    whole = correct(swath, pixel_m=0.1, gain=gain).samples
    spare = whole.shape[1] // 2 - 250
    np.testing.assert_allclose(rows[0], whole[:, spare:-spare], atol=5e-3)


def test_a_feed_has_bounded_delay_and_memory_and_learns_its_gain():
    swath = level_bed(np.full(16, 5.0))
    sent, received, held = 0, 0, []

    def pings():
        nonlocal sent
        for _ in range(48):
            assert sent - received < 128
            sent += 16
            yield swath

    tracemalloc.start()
    for block in correct_feed(pings(), pixel_m=0.1, reach_m=25):
        received += len(block)
        held.append(tracemalloc.get_traced_memory()[0])
        assert block.samples.mean() == pytest.approx(1, abs=0.05)
    tracemalloc.stop()
    assert received == sent
    assert held[-2] < 1.1 * held[3]
