"""The readers against what independent readers found in real logs."""

import json
from datetime import datetime

import numpy as np
import pytest
import pyxtf
from numpy.testing import assert_array_equal
from pyproj import Geod

import sonarkit
from sonarkit.io import open_log
from sonarkit.io.summary import summarise

pytestmark = pytest.mark.filterwarnings("ignore:.*three-pings.sl2 is damaged")


@pytest.fixture(scope="module")
def facts(data):
    return json.loads((data / "logs" / "facts.json").read_text())


@pytest.mark.parametrize("name", ["wreck.xtf", "projected.xtf", "river.DAT"])
def test_logs_with_seabed(data, facts, name):
    swath, known = sonarkit.read(data / "logs" / name), facts[name]
    track = swath.track
    assert swath.samples.shape == (known["pings"], 2 * known["samples_per_ping"])
    sums = [np.nansum(side, dtype=np.float64) for side in (swath.port, swath.starboard)]
    assert sums == [channel["raw_sample_sum"] for channel in known["channels"][-2:]]
    ranges = known["slant_range_m"] or known["slant_range_m_estimated_by_pingverter"]
    assert swath.spacing_m.max() * swath.samples_per_side == pytest.approx(ranges[1], abs=0.001)
    for ping, key in ((0, "first_time"), (-1, "last_time")):
        time = datetime.fromisoformat(known[key] + "Z").timestamp()
        assert track.time[ping] == pytest.approx(time, abs=1e-4)
    altitudes = np.nanquantile(track.altitude_m, [0, 1])
    assert altitudes == pytest.approx(known["altitude_m"], abs=0.001)
    assert track.heading_deg.max() == pytest.approx(known["heading_deg"][1], abs=0.6)
    # Stair steps lengthen the logged track, and its missing first fix shortens the wreck's.
    length_m = summarise(data / "logs" / name)["track_length_m"]
    assert 0.995 * known["start_to_end_m"] <= length_m <= 1.01 * known["track_length_m"]


@pytest.mark.parametrize("name", ["wreck.xtf", "river.DAT", "stationary.sl3", "three-pings.sl2"])
def test_positions(data, facts, name):
    track, known = open_log(data / "logs" / name).track, facts[name]
    assert track.crs == "EPSG:4326" and np.isfinite(track.x).all()
    for ping, xy in ((0, known.get("first_valid_xy", known["first_xy"])), (-1, known["last_xy"])):
        assert Geod(ellps="WGS84").inv(*xy, track.x[ping], track.y[ping])[2] < 0.8


@pytest.mark.parametrize("name", ["wreck.xtf", "projected.xtf"])
def test_same_as_pyxtf(data, name):
    swath = sonarkit.read(data / "logs" / name)
    pings = pyxtf.xtf_read(str(data / "logs" / name))[1][pyxtf.XTFHeaderType.sonar]
    assert_array_equal(swath.samples, [np.concatenate(ping.data) for ping in pings])
    if name == "projected.xtf":
        assert swath.track.crs is None
        assert_array_equal(swath.track.y, [ping.SensorYcoordinate for ping in pings])
        assert_array_equal(swath.track.heading_deg, [ping.SensorHeading for ping in pings])


@pytest.mark.parametrize("name", ["wreck.xtf", "projected.xtf"])
def test_real_log_with_its_port_side_turned_is_turned_back(data, tmp_path, name):
    path = data / "logs" / name
    sonarkit.write(sonarkit.read(path, port_order="near-first"), tmp_path / name)
    assert_array_equal(sonarkit.read(tmp_path / name).samples, sonarkit.read(path).samples)


@pytest.mark.parametrize("name", ["stationary.sl3", "three-pings.sl2"])
def test_lowrance(data, facts, name):
    log, known = open_log(data / "logs" / name), facts[name]
    assert log.read().samples.shape == (known["pings"], known["samples_per_ping"])
    assert log.slant_range_m == pytest.approx(5 * 0.3048)
    duration_ms = known["last_time_ms"] - known["first_time_ms"]
    assert np.ptp(log.track.time) == pytest.approx(duration_ms / 1000, abs=1e-4)
    assert (log.track.altitude_m > 1).all()


@pytest.mark.parametrize("name", ["multibeam-only.xtf", "no-sidescan.sl2"])
def test_logs_without_side_scan(data, name):
    with pytest.raises(sonarkit.InputError, match=f"{name} has no side-scan pings"):
        sonarkit.read(data / "logs" / name)
