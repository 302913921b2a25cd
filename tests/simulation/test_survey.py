import numpy as np
import pytest
import pyxtf
from pyproj import Geod

import sonarkit
from sonarkit import InputError, OptionError, threads
from sonarkit.simulation import Target, survey, survey_ground
from sonarkit.simulation.survey import (
    PATTERNS,
    Flaws,
    NavigationErrors,
    lay_lines,
    load_truth,
    simulate_survey,
)
from sonarkit.simulation.survey_lines import follow, path_length

GEOD = Geod(ellps="WGS84")
NORTH = [np.array([[0, -10], [0, 10]])]
SMALL = {"range_m": 15, "samples": 200, "altitude_m": 3, "seabed": "flat", "objects": 0}


def simulate(folder, paths=NORTH, **options):
    return simulate_survey(folder, paths, **SMALL | {"flaws": Flaws.none()} | options)


def packets(log):
    return pyxtf.xtf_read(str(log))[1][pyxtf.XTFHeaderType.sonar]


def logged_error(truth):
    pings, track = packets(truth.logs[0]), truth.tracks[0]
    logged = truth.to_local(
        *np.transpose([(p.SensorXcoordinate, p.SensorYcoordinate) for p in pings])
    )
    return np.subtract(logged, truth.to_local(track.x, track.y)).T


def brightest_spot(swath, track):
    """Where the log shows it, by geodesics from the true track."""
    ping, column = np.nonzero(swath.samples > 0.5 * swath.samples.max())
    slant_m = (column - swath.samples_per_side + 0.5) * swath.spacing_m[ping]
    across_m = np.sign(slant_m) * np.sqrt(slant_m**2 - track.altitude_m[ping] ** 2)
    longitude, latitude, _ = GEOD.fwd(
        track.x[ping], track.y[ping], track.heading_deg[ping] + 90, across_m
    )
    return longitude, latitude


@pytest.mark.parametrize("origin", [(11.9, 70.0), (180.0, -45.0), (-60.1, 0.0)])
def test_an_object_is_heard_where_the_truth_says(tmp_path, origin):
    # Far from the origin, true north is not up the local grid.
    path = (
        np.array([[20_000, -8], [20_010, 8]]) if origin[0] != 180 else np.array([[-5, -8], [5, 8]])
    )
    mirror = Target("box", path[:, 0].mean() + 7, -3, 1, 1, 0.01, reflectivity=400)
    truth = simulate(tmp_path, [path], origin=origin, objects=[mirror], looks=8)
    (thing,), track = truth.objects, truth.tracks[0]
    heard = np.mean(truth.to_local(*brightest_spot(sonarkit.read(truth.logs[0]), track)), axis=1)
    np.testing.assert_allclose(heard, (mirror.x_m, mirror.y_m), atol=0.06)
    np.testing.assert_allclose(truth.to_local(thing.longitude, thing.latitude), heard, atol=0.06)
    bearing, _, metres = GEOD.inv(track.x[0], track.y[0], track.x[-1], track.y[-1])
    assert bearing == pytest.approx(track.heading_deg[0], abs=0.01)
    assert metres == pytest.approx(1.5 * np.ptp(track.time), abs=0.01)


def test_a_survey_larger_than_its_seabed_lists_the_mirror_images(tmp_path, monkeypatch):
    monkeypatch.setattr(survey_ground, "_MAX_PIXELS", 200**2)
    mirror = Target("box", 8, 0, 1, 1, 0.01, reflectivity=400)
    truth = simulate(tmp_path, lay_lines(lines=1, length_m=90), objects=[mirror], looks=8)
    heard = np.transpose(
        truth.to_local(*brightest_spot(sonarkit.read(truth.logs[0]), truth.tracks[0]))
    )
    listed = np.array([truth.to_local(thing.longitude, thing.latitude) for thing in truth.objects])
    assert np.ptp(heard[:, 1]) > 40
    assert np.linalg.norm(heard[:, None] - listed, axis=2).min(axis=1).max() < 0.9


def test_errors_are_in_the_positions_and_not_declared(tmp_path):
    errors = NavigationErrors(layback_m=12, latency_s=2, heading_bias_deg=-3)
    truth = simulate(tmp_path, errors=errors)
    np.testing.assert_allclose(logged_error(truth), [(0, 12 - 2 * 1.5)] * 200, atol=1e-3)
    assert {(round(p.SensorHeading, 2), p.Layback) for p in packets(truth.logs[0])} == {(357, 0)}


def test_drift_has_its_size_and_is_smooth(tmp_path):
    error = logged_error(simulate(tmp_path, errors=NavigationErrors(drift_m=2)))
    assert np.sqrt((error**2).sum(axis=1).mean()) == pytest.approx(2, abs=1e-3)
    assert 0 < np.abs(np.diff(error, axis=0)).max() < 0.02


def test_pyxtf_reads_the_same_samples(tmp_path):
    log = simulate(tmp_path, flaws=Flaws()).logs[0]
    theirs = [np.concatenate(ping.data) for ping in packets(log)]
    np.testing.assert_array_equal(theirs, sonarkit.read(log).samples)


def test_the_truth_loads_again(tmp_path):
    truth = simulate(
        tmp_path, lay_lines(lines=2, length_m=20, spacing_m=9), objects=2, flaws=Flaws()
    )
    loaded = load_truth(tmp_path)
    assert (loaded.logs, loaded.objects, loaded.errors) == (truth.logs, truth.objects, truth.errors)
    for name, atol in (("time", 1e-3), ("x", 1e-9), ("heading_deg", 1e-4), ("altitude_m", 1e-4)):
        ours, again = (getattr(each.tracks[1], name) for each in (truth, loaded))
        np.testing.assert_allclose(again, ours, atol=atol, rtol=0)
    with pytest.raises(InputError, match="no readable truth"):
        load_truth(tmp_path / "elsewhere")


def test_only_the_seed_changes_the_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_BLOCK_SAMPLES", 1)
    contents = []
    for count, seed in ((1, 0), (3, 0), (1, 1)):
        monkeypatch.setattr(threads, "_chosen_count", count)
        contents.append(simulate(tmp_path, flaws=Flaws(), seed=seed).logs[0].read_bytes())
    assert contents[0] == contents[1] != contents[2]


def test_a_real_log_is_never_replaced(tmp_path):
    (tmp_path / "line01.xtf").write_bytes(b"a day at sea")
    with pytest.raises(InputError, match="choose another folder"):
        simulate(tmp_path)
    assert (tmp_path / "line01.xtf").read_bytes() == b"a day at sea"


@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_pattern_is_sailed_smoothly_at_one_speed(pattern):
    for path in lay_lines(pattern):
        course = follow(path, np.arange(0, path_length(path), 0.1))
        steps = np.diff(course.xy, axis=0)
        np.testing.assert_allclose(steps, 0.1 * course.towards(0)[1:], atol=2e-3)


@pytest.mark.parametrize(
    "options", [{"altitude_m": 20}, {"origin": (0, 91)}, {"samples": 0}, {"objects": 50}]
)
def test_impossible_settings_are_refused(tmp_path, options):
    with pytest.raises(OptionError):
        simulate(tmp_path, **options)
    assert not list(tmp_path.iterdir())
