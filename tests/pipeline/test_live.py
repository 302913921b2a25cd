import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import sonarkit
from sonarkit.geometry import column_of
from sonarkit.model import HIGHLIGHT, NO_DATA, SHADOW
from sonarkit.pipeline.live import DELAY_PINGS, process_feed
from sonarkit.simulation import Target
from sonarkit.simulation.survey import simulate_survey

GRID = {"pixel_m": 0.125, "reach_m": 20}


@pytest.fixture(scope="module")
def swath(tmp_path_factory):
    """Northwards, past a box 10 m to starboard that straddles pings 255 and 256."""
    truth = simulate_survey(
        tmp_path_factory.mktemp("live"),
        [np.array([[0, 0], [0, 45]])],
        seabed="flat",
        objects=[Target("box", 10, 25.6, 2, 1, 0.8)],
        range_m=20,
        samples=160,
        altitude_m=4,
    )
    return sonarkit.read(truth.logs[0])


def blocks(swath, size):
    return (swath[first : first + size] for first in range(0, len(swath), size))


def joined(feed):
    rows = list(feed)
    assert [part.first_ping for part in rows] == [0, *np.cumsum([len(p.labels) for p in rows[:-1]])]
    layers = ((part.corrected.samples, part.despeckled.samples, part.labels) for part in rows)
    return [np.vstack(layer) for layer in zip(*layers, strict=True)]


def test_every_ping_comes_out_even_smooth_and_labelled(swath):
    corrected, despeckled, labels = joined(process_feed(blocks(swath, 50), **GRID))
    assert labels.shape == (len(swath), 320)
    plain = np.s_[100:, 20:120]
    assert np.nanmean(corrected[plain]) == pytest.approx(1, abs=0.1)
    assert np.nanstd(despeckled[plain]) < 0.5 * np.nanstd(corrected[plain])
    box, shadow = (round(float(column_of(metres, 0.125, 160))) for metres in (9.6, 11.8))
    assert (labels[249:263, box] == HIGHLIGHT).mean() > 0.8
    assert (labels[249:263, shadow] == SHADOW).all()
    assert np.mean(labels[plain] == SHADOW) < 0.001


def test_block_sizes_do_not_matter_and_the_delay_is_as_stated(swath):
    fed, delays = 0, []

    def one_by_one():
        nonlocal fed
        for block in blocks(swath, 1):
            fed += 1
            yield block

    def timed(feed):
        for rows in feed:
            delays.append(fed - rows.first_ping)
            yield rows

    single = joined(timed(process_feed(one_by_one(), **GRID)))
    assert max(delays) == DELAY_PINGS
    for layer, whole in zip(single, joined(process_feed([swath], **GRID)), strict=True):
        np.testing.assert_array_equal(layer, whole)


def test_memory_does_not_grow(swath):
    def endless():
        for lap in range(6):
            yield replace(swath, track=replace(swath.track, time=swath.track.time + 30 * lap))

    tracemalloc.start()
    feed = process_feed(endless(), despeckler="none", **GRID)
    held = [tracemalloc.get_traced_memory()[0] for _ in feed]
    tracemalloc.stop()
    assert max(held[-10:]) < 1.1 * max(held[8:18])


def test_short_and_empty_feeds(swath):
    assert list(process_feed([], **GRID)) == []
    assert joined(process_feed([swath[:0], swath[:3]], **GRID))[2].shape == (3, 320)


def test_no_navigation_a_change_of_range_and_a_silent_sonar(swath):
    unknown = np.full(len(swath), np.nan)
    track = replace(swath.track, x=unknown, y=unknown, heading_deg=unknown, altitude_m=unknown)
    blind = replace(swath, track=track)
    silent = replace(blind[:70], samples=np.zeros((70, 320), np.float32))
    shorter = replace(blind[70:150], samples=swath.samples[70:150, 60:-60])
    labels = joined(process_feed([silent, shorter, blind[150:330]], **GRID))[2]
    assert (labels[:60] == NO_DATA).all()
    assert (labels[80:140, :50] == NO_DATA).all()
    assert (labels[249:263, round(float(column_of(11.8, 0.125, 160)))] == SHADOW).all()
