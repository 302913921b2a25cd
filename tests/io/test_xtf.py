from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Geod

import sonarkit
from sonarkit.errors import InputError
from sonarkit.io import open_log
from tests.io.builders import (
    START,
    changed,
    expected,
    make_pings,
    offsets_from,
    save,
    xtf_date,
    xtf_header,
    xtf_other,
    xtf_packet,
    xtf_parts,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "line.xtf"


def read(path, pings, **header):
    return sonarkit.read(save(path, *xtf_parts(pings, **header)))


def test_good_log_is_read_exactly(path):
    pings = make_pings()
    swath = read(path, pings)
    assert_array_equal(swath.samples, expected(pings))
    assert_array_equal(swath.track.x, [p.x for p in pings])
    assert_array_equal(swath.track.y, [p.y for p in pings])
    assert_allclose(swath.track.time, [p.time for p in pings], atol=1e-6, rtol=0)
    assert set(swath.track.heading_deg) == {40} and set(swath.track.altitude_m) == {6}
    assert set(swath.spacing_m) == {30 / 48}
    assert (swath.frequency_khz, swath.track.crs, swath.name) == (400, "EPSG:4326", "line.xtf")


@pytest.mark.parametrize(
    ("dtype", "code"),
    [("u1", 0), ("u1", 8), ("u2", 0), ("u2", 3), ("u2", 255), ("u4", 0), ("u4", 2), ("f4", 5)],
)
def test_sample_types(path, dtype, code):
    pings = make_pings(dtype=dtype)
    swath = read(path, pings, width=int(dtype[1]), side_extra=[(74, "B", code)])
    assert_array_equal(swath.samples, expected(pings))


def test_ibm_floats(path):
    words = np.array([0x41100000, 0xC276A000, 0x40800000, 0], "u4")
    pings = changed(make_pings(), port=words, starboard=words)
    swath = read(path, pings, width=4, side_extra=[(74, "B", 1)])
    assert swath.starboard[0].tolist() == [1, -118.625, 0.5, 0]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4"])
def test_samples_declared_signed_are_judged_by_their_values(path, dtype):
    rng, top = np.random.default_rng(1), np.iinfo(dtype).max
    signed, unsigned = rng.normal(0, top / 5, 1920), rng.rayleigh(top / 3, 1920).clip(0, top)
    sides = (signed if dtype[0] == "i" else unsigned).astype(dtype).reshape(20, 2, 48)
    pings = [replace(p, port=a, starboard=b) for p, (a, b) in zip(make_pings(), sides, strict=True)]
    swath = read(path, pings, width=int(dtype[1]), side_extra=[(4, "H", 0)])
    assert_array_equal(swath.samples, expected(pings))


@pytest.mark.parametrize(("weight", "gain"), [(3, 1 / 8), (-2, 4), (-8408, 1), (-32768, 1)])
def test_weight(path, weight, gain):
    pings = make_pings()
    pings[5].side_extra = [(58, "h", weight)]
    truth = expected(pings)
    truth[5] *= gain
    assert_array_equal(read(path, pings).samples, truth)


def test_count_and_range_change_and_sides_go_missing(path):
    pings = make_pings(10) + changed(make_pings(30, samples=75)[10:20], range_m=60)
    pings += changed(make_pings(30, samples=75)[20:], range_m=15.001)
    pings[3].port = pings[14].starboard = None
    swath = read(path, pings, side_extra=[(8, "I", 24)])
    assert_array_equal(swath.samples, expected(pings))
    assert_allclose(swath.spacing_m[::10], [30 / 48, 60 / 75, 15.001 / 75], rtol=1e-6)


def test_log_with_one_side(path):
    pings = changed(make_pings(), port=None)
    packets = [xtf_packet(p, channels=[(0, p.starboard)]) for p in pings]
    log = open_log(save(path, xtf_header(kinds=(2,)), *packets))
    assert_array_equal(log.read().samples, expected(pings))
    assert "port side is missing" in log.notes[0]


def test_sides_of_different_resolution_share_one_grid(path):
    pings = [replace(p, port=p.port[:24]) for p in make_pings()]
    swath = read(path, pings)
    assert_array_equal(swath.port, [np.repeat(p.port, 2) for p in pings])
    assert_array_equal(swath.starboard, [p.starboard for p in pings])


def test_range_jitter_between_sides_resamples_nothing(path):
    pings, parts = make_pings(), xtf_parts(make_pings())
    jittered = [p[:260] + np.float32(30.004).tobytes() + p[264:] for p in parts[1:]]
    assert_array_equal(sonarkit.read(save(path, parts[0], *jittered)).samples, expected(pings))


def test_sides_in_packets_of_their_own(path):
    pings = make_pings()
    packets = [
        xtf_packet(p, i, [channel])
        for i, p in enumerate(pings)
        for channel in ((1, p.starboard), (0, p.port[::-1]))
    ]
    assert_array_equal(sonarkit.read(save(path, xtf_header(), *packets)).samples, expected(pings))


@pytest.mark.parametrize(
    ("version", "in_ping", "in_header"), [(b"340", 0, 48), (b"220", 7, 48), (b"100", 48, 24)]
)
def test_obsolete_sample_count(path, version, in_ping, in_header):
    pings = changed(make_pings(), side_extra=[(42, "I", in_ping)])
    swath = read(path, pings, version=version, side_extra=[(8, "I", in_header)])
    assert_array_equal(swath.samples, expected(pings))


@pytest.mark.parametrize("padded", [True, False])
def test_isis_versions_that_pad_each_channel(path, padded):
    pings = make_pings(samples=50)
    packets = [xtf_packet(p, pad_channels=padded) for p in pings]
    swath = sonarkit.read(save(path, xtf_header(version=b"310"), *packets))
    assert_array_equal(swath.samples, expected(pings))


def test_long_header_and_other_channels_and_packets(path):
    pings, parts = make_pings(), [xtf_header(kinds=(0, 0, 0, 0, 0, 0, 2, 1))]
    for p in pings:
        parts += [xtf_packet(p, channels=[(0, p.port[:9]), (6, p.starboard), (7, p.port[::-1])])]
        parts += [xtf_other(65, size=700), xtf_other(1, size=256)]
    assert len(parts[0]) == 2048
    assert_array_equal(sonarkit.read(save(path, *parts)).samples, expected(pings))


@pytest.mark.parametrize("khz", [(900, 900, 300, 300), (9e5, 9e5, 3e5, 3e5)])
def test_dual_frequency(path, khz):
    high, low = make_pings(seed=1), make_pings(samples=32, seed=2)
    parts = [xtf_header(kinds=(1, 2, 1, 2), khz=khz)]
    for i, (a, b) in enumerate(zip(high, low, strict=True)):
        channels = list(enumerate([a.port[::-1], a.starboard, b.port[::-1], b.starboard]))
        declared = replace(a, extra=[(4, "H", 4)])
        parts.append(xtf_packet(declared, i, channels[:2] if i % 2 else channels))
    log = open_log(save(path, *parts))
    assert (log.frequency_khz, log.frequencies_khz) == (900, (300, 900))
    assert_array_equal(log.read().samples, expected(high))
    assert_array_equal(sonarkit.read(path, frequency_khz=320).samples, expected(low[::2]))
    assert_array_equal(sonarkit.read(path, band=0).samples, expected(low[::2]))
    with pytest.raises(InputError, match="near 600 kHz; choose from 300 kHz, 900 kHz"):
        sonarkit.read(path, frequency_khz=600)


def test_side_order_overrides(path):
    pings = make_pings()
    plain = read(path, pings)
    assert_array_equal(sonarkit.read(path, port_order="near-first").port, plain.port[:, ::-1])
    assert_array_equal(sonarkit.read(path, swap_sides=True).samples, plain.samples[:, ::-1])


@pytest.mark.parametrize("stored_near_first", [True, False])
def test_port_order_is_told_from_the_water_column(path, stored_near_first):
    rng, ranges = np.random.default_rng(0), np.arange(256)
    profile = np.where(ranges < 40, 50, 2e5 / (ranges + 1))
    pings = make_pings()
    for ping in pings:
        ping.port, ping.starboard = (profile * rng.rayleigh(1, (2, 256))).astype("u2")
    stored = [replace(p, port=p.port[::-1]) for p in pings] if stored_near_first else pings
    assert_array_equal(read(path, stored).samples, expected(pings))


def test_ground_range_is_marked(path):
    pings = changed(make_pings(), side_extra=[(8, "f", 24)])
    swath = read(path, pings, side_extra=[(2, "H", 2)])
    assert swath.ground_range and set(swath.spacing_m) == {0.5}
    assert not read(path, pings).ground_range


@pytest.mark.parametrize("speed", [0, 750, 1500])
def test_range_from_duration_only_when_slant_range_is_missing(path, speed):
    pings = changed(make_pings(), extra=[(32, "f", speed)], side_extra=[(16, "f", 0.032)])
    assert_allclose(read(path, pings).spacing_m, 30 / 48)
    assert_allclose(read(path, changed(pings, range_m=0)).spacing_m, 0.5, rtol=1e-6)


@pytest.mark.parametrize("range_m", [24, 30])
def test_delay_leaves_the_near_range_empty(path, range_m):
    pings = changed(make_pings(), range_m=range_m, side_extra=[(12, "ff", 0.008, 0.032)])
    swath = read(path, pings)
    assert_allclose(swath.spacing_m, 0.5, rtol=1e-6)
    assert np.isnan(swath.port[:, :12]).all()
    assert_array_equal(swath.port[:, 12:], [p.port for p in pings])


def test_log_without_any_range_says_so(path):
    save(path, *xtf_parts(changed(make_pings(), range_m=0)))
    with pytest.warns(sonarkit.SonarkitWarning, match="records no range"):
        open_log(path)
    assert open_log(path, spacing_m=0.25).slant_range_m == 12


def test_log_without_navigation_or_dates(path):
    pings = changed(make_pings(), x=0, y=0, heading=0, altitude=0, extra=[(14, "8s", b"")])
    swath = read(path, pings, khz=(0, 0))
    track = swath.track
    assert_array_equal(swath.samples, expected(pings))
    assert np.isnan([track.x, track.y, track.heading_deg, track.altitude_m]).all()
    assert (track.dated, track.crs, swath.frequency_khz) == (False, None, None)
    assert track.time[0] == 0 and (np.diff(track.time) > 0).all()


@pytest.mark.parametrize("units", [0, 3])
def test_metres_have_no_crs_whatever_the_header_says(path, units):
    pings = [replace(p, x=4e5 + i / 5, y=5e6) for i, p in enumerate(make_pings())]
    track = read(path, pings, extra=[(164, "H", units)]).track
    assert track.crs is None
    assert_array_equal(track.x, [p.x for p in pings])
    assert open_log(path, crs="EPSG:32631").track.crs == "EPSG:32631"


def test_degrees_under_a_header_that_says_metres(path):
    assert read(path, make_pings(), extra=[(164, "H", 0)]).track.crs == "EPSG:4326"


@pytest.mark.parametrize("kinds", [(107,), (42, 84), (42, 3), (42, "3 undated")])
def test_navigation_from_packets_of_its_own(path, kinds):
    pings = make_pings(40)
    parts = [xtf_header()]
    for i, p in enumerate(pings):
        # Sensors report half a ping late, once in four pings.
        x, y, heading, clock = p.x + 0.9e-6, p.y + 0.7e-6, 30.5 + i, 5050 + 100 * i
        ms = i % 10 * 100 + 50
        date, micro = xtf_date(14, p.time + 0.05), (21, "I", 1000 * ms)
        packets = {
            107: xtf_other(107, date, (21, "H", 10 * ms), (23, "dd", y, x), (59, "f", heading)),
            42: xtf_other(42, date, micro, (33, "dd", y, x)),
            84: xtf_other(84, date, micro, (33, "f", heading)),
            3: xtf_other(3, (54, *date[1:]), (61, "H", ms), (50, "f", heading)),
            "3 undated": xtf_other(3, (54, "7s", b"garbage"), (46, "If", clock, heading)),
        }
        parts.append(xtf_packet(replace(p, x=0, y=0, heading=0, extra=[(224, "I", clock - 50)])))
        parts += [packets[kind] for kind in kinds if i % 4 == 0]
    track = open_log(save(path, *parts)).track
    assert offsets_from(pings, track)[1].max() < 0.001
    assert_allclose(track.heading_deg[1:36], 30 + np.arange(1, 36), atol=1e-3)


@pytest.mark.parametrize("ship", ["missing", "same", "only"])
def test_layback_is_applied_to_an_antenna_position(path, ship):
    pings = make_pings()
    logged = [
        replace(p, extra=[(184, "f", 25), *[(128, "dd", p.y, p.x)] * (ship != "missing")])
        for p in pings
    ]
    log = open_log(save(path, *xtf_parts(changed(logged, x=0, y=0) if ship == "only" else logged)))
    bearing, distance = offsets_from(pings, log.track)
    assert_allclose(bearing, 220, atol=0.01)
    assert_allclose(distance, 25, atol=0.001)
    assert "moved astern" in log.notes[0]
    assert offsets_from(pings, open_log(path, layback_m=0).track)[1].max() == 0
    assert_allclose(offsets_from(pings, open_log(path, layback_m=7).track)[1], 7, atol=0.001)


def towed(pings, bearing, distance, extra=()):
    """The pings' positions become the ship's, and the sensor's lie at an offset from them."""
    places = [Geod(ellps="WGS84").fwd(p.x, p.y, bearing, distance)[:2] for p in pings]
    return [
        replace(p, x=x, y=y, extra=[(128, "dd", p.y, p.x), *extra])
        for p, (x, y) in zip(pings, places, strict=True)
    ]


def test_layback_is_not_applied_twice(path):
    ship = make_pings()
    pings = towed(ship, 220, 24, [(184, "f", 25)])
    log = open_log(save(path, *xtf_parts(pings)))
    assert_array_equal(log.track.x, [p.x for p in pings])
    assert "already in" in log.notes[0]
    assert_allclose(offsets_from(ship, open_log(path, layback_m=40).track)[1], 40, atol=0.001)


@pytest.mark.parametrize("heading", [0, 40])
def test_tow_offset_rotated_by_a_zero_heading_is_put_astern(path, heading):
    ship = changed(make_pings(60), heading=heading)
    bearing, distance = offsets_from(ship, read(path, towed(ship, 180, 20)).track)
    assert_allclose(bearing, 220, atol=0.5)
    assert_allclose(distance, 20, atol=0.01)


def test_lever_arms_and_mounting_yaw(path):
    pings = make_pings()
    antenna, transducer = [(216, "ff", 1, -1)], [(48, "ff", 2, 5), (60, "f", 2)]
    track = read(path, pings, extra=antenna, side_extra=transducer).track
    bearing, distance = offsets_from(pings, track)
    assert_allclose(distance, 5, atol=0.001)
    assert_allclose(bearing, 40 + np.degrees(np.arctan2(3, 4)), atol=0.01)
    assert set(track.heading_deg) == {42}
    bearing, distance = offsets_from(pings, open_log(path, lever_arm_m=(-2, 0)).track)
    assert_allclose([bearing, distance], np.tile([[310], [2]], 20), atol=0.01)


def test_latency(path):
    pings = make_pings()
    track = read(path, pings, extra=[(204, "i", 500)]).track
    assert offsets_from(make_pings(25)[5:], track)[1].max() < 0.001
    assert offsets_from(pings, open_log(path, latency_s=0).track)[1].max() == 0


@pytest.mark.parametrize("date_moves", [True, False])
def test_time_through_midnight(path, date_moves):
    times = START + 14.5 * 3600 - 1 + np.arange(20) / 10
    extra = [] if date_moves else [(14, "HBB", 2024, 5, 17)]
    pings = [replace(p, time=t, extra=extra) for p, t in zip(make_pings(), times, strict=True)]
    assert_allclose(read(path, pings).track.time, times, atol=1e-6, rtol=0)
