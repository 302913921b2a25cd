from dataclasses import replace

import numpy as np
import pytest
import pyxtf
from numpy.testing import assert_allclose, assert_array_equal

import sonarkit
from sonarkit.io.xtf_writer import write_xtf
from sonarkit.model import Swath, Track


def make_swath(crs="EPSG:4326", pings=600):
    step = np.arange(pings)
    x, y = (12 + 2e-6 * step, -33 - 1e-6 * step) if crs else (5e5 + 0.2 * step, 6e6 - 0.1 * step)
    # The times run through the new year.
    track = Track(1735689590 + step / 20, x, y, 100 + step / 8, 5 + step / 64, crs)
    samples = np.random.default_rng(0).integers(0, 250, (pings, 42)).astype(np.float32)
    return Swath(samples, np.full(pings, 0.25), track, frequency_khz=540.0)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("crs", ["EPSG:4326", None])
def test_blocks_come_back_through_our_reader_and_pyxtf(tmp_path, dtype, crs):
    swath, path = make_swath(crs), tmp_path / "line.xtf"
    write_xtf((swath[i : i + 550] for i in (0, 550)), path, dtype=dtype)

    back = sonarkit.read(path)
    assert_array_equal(back.samples, swath.samples)
    assert_array_equal(back.spacing_m, swath.spacing_m)
    for name in ("time", "x", "y", "heading_deg", "altitude_m"):
        assert_allclose(getattr(back.track, name), getattr(swath.track, name), rtol=1e-15)
    assert (back.track.crs, back.frequency_khz) == (crs, 540)

    _, packets = pyxtf.xtf_read(str(path))
    pings = packets[pyxtf.XTFHeaderType.sonar]
    assert_array_equal([np.concatenate(ping.data) for ping in pings], swath.samples)
    assert [ping.SensorXcoordinate for ping in pings] == swath.track.x.tolist()
    assert [ping.PingNumber for ping in pings] == list(range(600))
    assert pings[201].get_time() == np.datetime64("2025-01-01T00:00:00.05")


def test_gain_rounds_and_clips(tmp_path):
    samples = np.array([[np.nan, -3, 1.26, 1e6]], np.float32)
    write_xtf(replace(make_swath(pings=1), samples=samples), tmp_path / "a.xtf", gain=10)
    assert sonarkit.read(tmp_path / "a.xtf").samples.tolist() == [[0, 0, 13, 65535]]


def test_write_keeps_every_value_of_a_swath(tmp_path):
    swath = make_swath(pings=5)
    swath = replace(swath, samples=swath.samples / 7, ground_range=True)
    swath.samples[2, :9] = np.nan
    sonarkit.write(swath, tmp_path / "a.XTF")
    back = sonarkit.read(tmp_path / "a.XTF")
    assert_array_equal(back.samples, swath.samples)
    assert back.ground_range


def test_no_pings_leave_no_file(tmp_path):
    with pytest.raises(sonarkit.InputError, match="no pings"):
        write_xtf([], tmp_path / "a.xtf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("scale", "level"), [("decibel", 20), ("intensity", 100)])
def test_a_scale_and_a_map_that_xtf_cannot_name_keep_their_meaning(tmp_path, scale, level):
    track = Track(np.arange(3), 500_000, np.arange(3), 0, 5, "EPSG:32631")
    sonarkit.write(Swath(np.full((3, 8), level), 0.25, track, scale=scale), tmp_path / "a.xtf")
    back = sonarkit.read(tmp_path / "a.xtf")
    assert_allclose(back.samples, 10, rtol=1e-6)
    assert back.track.crs == "EPSG:4326"
    assert_allclose([back.track.x[2], back.track.y[2]], [3, 2 / 110_530], rtol=1e-4)
