from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sonarkit
from sonarkit.errors import InputError
from sonarkit.io import open_log
from tests.io.builders import (
    block,
    changed,
    expected,
    jsf_message,
    jsf_nmea,
    jsf_parts,
    jsf_ping,
    make_pings,
    offsets_from,
    save,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "line.jsf"


def read(path, pings, **options):
    return sonarkit.read(save(path, *jsf_parts(pings, **options)))


def gga(ping, quality=1):
    x, y = (f"{int(abs(v)) * 100 + abs(v) % 1 * 60:.6f}" for v in (ping.x, ping.y))
    return f"GPGGA,093000,{y},N,{x},W,{quality},8,1,0,M,0,M,,"


def test_good_log(path):
    pings = make_pings()
    pings[0].port[:2] = 40000, 65535
    swath = read(path, pings)
    assert_array_equal(swath.samples, expected(pings))
    assert_allclose(swath.spacing_m, 30 / 48, rtol=1e-6)
    assert_allclose(swath.track.time, [p.time for p in pings], atol=1e-6, rtol=0)
    assert offsets_from(pings, swath.track)[1].max() < 0.15
    assert set(swath.track.heading_deg) == {40} and set(swath.track.altitude_m) == {6}


def test_sides_pair_by_number_though_some_are_missing_and_numbers_restart(path):
    pings = make_pings(100)
    pings[0].port = pings[7].starboard = pings[8].port = pings[57].port = None
    swath = sonarkit.read(save(path, *(jsf_ping(p, i % 50) for i, p in enumerate(pings))))
    assert_array_equal(swath.samples, expected(pings))


def test_each_message_has_its_own_weight(path):
    pings = make_pings()
    parts = [
        jsf_ping(replace(p, **{other: None}, extra=[(168, "h", weight)]), i)
        for i, p in enumerate(pings)
        for other, weight in (("starboard", i % 3), ("port", -2))
    ]
    swath = sonarkit.read(save(path, *parts))
    assert_array_equal(swath.port, [p.port / 2 ** (i % 3) for i, p in enumerate(pings)])
    assert_array_equal(swath.starboard, [p.starboard * 4.0 for p in pings])


def test_two_frequencies_among_other_messages(path):
    low, high, parts = make_pings(seed=1), make_pings(samples=64, seed=2), []
    for i, (a, b) in enumerate(zip(low, high, strict=True)):
        parts += [jsf_ping(a, i, 20, 300), jsf_ping(b, i, 21, 1600), jsf_ping(a, i, 0, 4)]
        parts.append(jsf_message(426, bytes(8)))
    log = open_log(save(path, *parts))
    assert log.frequencies_khz == (300, 1600)
    assert_array_equal(log.read().samples, expected(high))
    assert_array_equal(sonarkit.read(path, frequency_khz=300).samples, expected(low))


def test_frequency_that_was_barely_on_is_not_the_default(path):
    pings = make_pings()
    log = open_log(save(path, *jsf_parts(pings), jsf_ping(pings[-1], 19, 21, 900)))
    assert (log.frequency_khz, len(log)) == (400, 20)


def test_count_beyond_sixteen_bits(path):
    pings = make_pings(2, samples=70000)
    assert_array_equal(read(path, pings).samples, expected(pings))


@pytest.mark.parametrize("code", [1, 9])
def test_complex_samples_give_their_magnitude(path, code):
    pairs = np.array([3, -4, -5, 12], "<i2").view("<u4")
    pings = changed(make_pings(), port=pairs, starboard=pairs, extra=[(34, "h", code)])
    assert read(path, pings).samples[0].tolist() == [13, 5, 5, 13]


def test_raw_samples_are_signed(path):
    raw = np.array([-7, 9], "<i2")
    pings = changed(make_pings(), port=raw, starboard=raw, extra=[(34, "h", 2)])
    assert read(path, pings).starboard[0].tolist() == [-7, 9]


def test_private_format_and_sub_bottom_are_named(path):
    with pytest.raises(InputError, match="private formats"):
        read(path, changed(make_pings(), extra=[(34, "h", 256)]))
    with pytest.raises(InputError, match=r"no side-scan pings \(only sub-bottom"):
        read(path, make_pings(), subsystem=0)


@pytest.mark.parametrize(
    ("speed", "valid", "used"), [(1450, 1, 1450), (1450, 0, 1500), (0, 1, 1500)]
)
def test_range_from_interval_start_and_sound_speed(path, speed, valid, used):
    pings = changed(make_pings(), extra=[(4, "I", 10), (148, "f", speed), (30, "H", valid << 14)])
    swath = read(path, pings)
    assert_allclose(swath.spacing_m, 30 / 48 * used / 1500, rtol=1e-6)
    assert np.isnan(swath.starboard[:, :10]).all()
    assert_array_equal(swath.starboard[:, 10:], [p.starboard for p in pings])


def test_validity_bits_are_obeyed(path):
    track = read(path, changed(make_pings(), extra=[(30, "H", 0)])).track
    assert np.isnan([track.x, track.heading_deg, track.altitude_m]).all()


def test_course_in_whole_degrees_stands_in_for_heading(path):
    pings = changed(make_pings(), extra=[(30, "H", 0b11), (192, "h", 47)])
    assert set(read(path, pings).track.heading_deg) == {47}


@pytest.mark.parametrize(("units", "per_metre"), [(1, 1000), (3, 10), (4, 100)])
def test_positions_in_metres(path, units, per_metre):
    pings = [
        replace(p, extra=[(80, "iih", (2000 + i) * per_metre, 7000 * per_metre, units)])
        for i, p in enumerate(make_pings())
    ]
    track = read(path, pings).track
    assert track.crs is None
    assert_array_equal([track.x, track.y], [2000 + np.arange(20), np.full(20, 7000)])


def test_old_protocol_takes_time_from_the_calendar(path):
    pings = changed(make_pings(), extra=[(0, "i", 0)])
    assert_allclose(read(path, pings).track.time, [p.time for p in pings], atol=1e-6, rtol=0)


@pytest.mark.parametrize("interpolated", [0, 1])
def test_layback_and_tow_point(path, interpolated):
    extra = [(228, "f", 39), (236, "H", 900), (36, "hh", 100, 3000)]
    pings = changed(make_pings(), extra=[*extra, (30, "H", 0b1001 | interpolated << 13)])
    bearing, distance = offsets_from(pings, read(path, pings).track)
    assert_allclose(distance, 50, atol=0.15)
    assert_allclose(bearing, 220 - np.degrees(np.arctan2(3, 4)), atol=0.2)


def test_nmea_shows_that_layback_is_already_in_an_interpolated_position(path):
    pings = changed(make_pings(), extra=[(228, "f", 30), (30, "H", 0b1001 | 1 << 13)])
    ship = make_pings(170)[150:]
    parts = [jsf_ping(p, i) + jsf_nmea(p.time, gga(ship[i])) for i, p in enumerate(pings)]
    assert offsets_from(pings, open_log(save(path, *parts)).track)[1].max() < 0.15


def test_message_82_takes_navigation_from_nmea(path):
    pings, parts = changed(make_pings(41), extra=[(24, "h", 1)]), []
    for i, p in enumerate(pings):
        parts.append(jsf_ping(p, i, kind=82))
        if i % 10 == 0:
            parts.append(jsf_nmea(p.time, gga(p)))
        astray = replace(p, y=50.00002)
        parts += [jsf_nmea(p.time, gga(astray, quality=0)), jsf_nmea(p.time, gga(astray), 1)]
        parts.append(jsf_nmea(p.time, "GPGGA,,,"))
    swath = sonarkit.read(save(path, *parts))
    assert_array_equal(swath.samples, expected(pings) / 2)
    assert offsets_from(pings, swath.track)[1].max() < 0.01
    assert set(swath.track.heading_deg) == {40}
    assert swath.frequency_khz is None and np.isnan(swath.track.altitude_m).all()


@pytest.mark.parametrize("source", ["attitude", "HDT", "RMC"])
def test_heading_from_sensor_messages(path, source):
    parts = []
    for i, p in enumerate(changed(make_pings(), extra=[(30, "H", 0)])):
        stamp = (0, "ii", *divmod(round(p.time * 1000), 1000))
        messages = {
            "attitude": jsf_message(2020, block(44, stamp, (34, "Hi", 5150, 1 << 9)), 101),
            "HDT": jsf_nmea(p.time, "HEHDT,51.5,T"),
            "RMC": jsf_nmea(p.time, "GNRMC,093000,A,3330.0,S,15115.0,E,4,51.5,170524,,"),
        }
        parts += [jsf_ping(p, i), messages[source]]
    track = open_log(save(path, *parts)).track
    assert set(track.heading_deg) == {51.5}
    if source == "RMC":
        assert (track.x[5], track.y[5]) == (151.25, -33.5)
