from dataclasses import replace

import numpy as np
import pytest

import sonarkit
from sonarkit.correction import _kernels, fill_altitude, track_bottom
from sonarkit.simulation.survey import Flaws, lay_lines, simulate_survey
from tests.reference import correction as reference
from tests.reference.pings import hills, level_bed, swath_of

ALTITUDE_M = hills()
PINGS = np.arange(len(ALTITUDE_M))[:, None]


def errors(swath, true_m=ALTITUDE_M):
    """In samples; a miss counts as infinite."""
    return np.nan_to_num(np.abs(track_bottom(swath) - true_m) / swath.spacing_m, nan=np.inf)


def surface_line(slant_m):
    return 3 * np.exp(-(((slant_m - 2.5) / 0.1) ** 2))


def surface_with_reverberation(slant_m):
    return surface_line(slant_m) + 0.25 * (slant_m > 2.5) * 2.5 / slant_m


def school(slant_m):
    return 1.5 * (np.abs(PINGS - 110) < 40) * (np.abs(slant_m - 5) < 0.6)


def transmit_pulse(slant_m):
    return 20 * np.exp(-slant_m / 0.3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"water": surface_line},
        {"water": surface_with_reverberation},
        {"water": school},
        {"water": transmit_pulse},
        {"nadir_db": -22},
        {"nadir_db": 15, "spreading": 2, "noise": 0.002},
        {"spreading": -1.5},
        {"noise": 0.35},
        {"noise": 0},
        {"logged_m": 2.5, "water": surface_with_reverberation},
        {"logged_m": 0.87 * ALTITUDE_M},
        {"count": 200},
    ],
    ids=lambda options: "-".join(getattr(v, "__name__", k) for k, v in options.items()),
)
def test_follows_the_bed(options):
    error = errors(level_bed(ALTITUDE_M, **options))
    assert np.median(error) < 1
    assert np.mean(error < 4) > 0.95


def test_simulated_log_with_slopes_fish_and_a_surface_return(tmp_path):
    flaws = Flaws(slope_deg=8, fish=30, surface_return=2, altitude_error=-1)
    truth = simulate_survey(tmp_path, lay_lines(lines=1, length_m=60), flaws=flaws, objects=0)
    assert np.median(errors(sonarkit.read(truth.logs[0]), truth.tracks[0].altitude_m)) <= 2


def test_range_changing_mid_log():
    spacing_m = np.where(PINGS < 200, 0.03, 0.08)
    swath = level_bed(ALTITUDE_M, spacing_m=0.03)
    wide = level_bed(ALTITUDE_M, spacing_m=0.08)
    mixed = swath_of(np.where(PINGS < 200, swath.samples, wide.samples), spacing_m[:, 0])
    assert errors(mixed).max() < 3


@pytest.mark.parametrize("dead", [np.nan, 0.0, "noise"])
def test_one_side_is_enough(dead):
    swath = level_bed(ALTITUDE_M)
    swath.port[:] = np.random.default_rng(0).rayleigh(0.02, (400, 600)) if dead == "noise" else dead
    assert np.median(errors(swath)) < 1


@pytest.mark.parametrize("scale", ["intensity", "decibel"])
def test_every_scale_gives_the_same_bottom(scale):
    swath = level_bed(ALTITUDE_M)
    values = swath.samples**2 if scale == "intensity" else 20 * np.log10(swath.samples)
    other = replace(swath, samples=values, scale=scale)
    np.testing.assert_allclose(track_bottom(other), track_bottom(swath), atol=0.01)


@pytest.mark.parametrize(("logged_m", "gain"), [(np.nan, 0), (np.nan, 1), (7, 0), (7, -1)])
def test_noise_has_no_bottom(logged_m, gain):
    swath = level_bed(
        np.full(400, 99.0), logged_m=logged_m, noise=0, water=lambda r: (r + 2) ** gain
    )
    assert np.isnan(track_bottom(swath)).all()


def test_a_lost_bed_is_missed_and_not_guessed():
    swath = level_bed(ALTITUDE_M)
    swath.samples[150:250] = level_bed(np.full(100, 99.0)).samples
    tracked_m = track_bottom(swath)
    assert np.isnan(tracked_m[155:245]).all()
    assert np.isfinite(tracked_m[:145]).all()


def test_a_steady_logged_altitude_stands_in_for_blank_pings_without_its_bias():
    swath = level_bed(ALTITUDE_M, logged_m=0.9 * ALTITUDE_M)
    swath.samples[150:190] = np.nan
    assert errors(swath).max() < 3


def test_a_leaping_logged_altitude_is_not_believed():
    logged_m = np.random.default_rng(0).uniform(1, 7, 400)
    assert np.isnan(track_bottom(swath_of(np.zeros((400, 400)), altitude_m=logged_m))).all()


def test_min_altitude_skips_a_nearer_edge():
    swath = level_bed(ALTITUDE_M, noise=0.001, water=lambda slant_m: 0.4 * (slant_m > 1))
    assert np.nanmedian(track_bottom(swath)) == pytest.approx(1, abs=0.1)
    assert np.nanmedian(np.abs(track_bottom(swath, min_altitude_m=2) - ALTITUDE_M)) < 0.1


def test_fill_altitude():
    np.testing.assert_array_equal(fill_altitude(np.array([np.nan, 2, np.nan, 4])), [2, 2, 3, 4])
    np.testing.assert_array_equal(fill_altitude(np.full(2, np.nan)), [0, 0])


@pytest.mark.parametrize("seed", range(5))
def test_best_path_equals_the_exhaustive_search(seed):
    scores = np.random.default_rng(seed).random((5, 4))
    path = np.empty(5, np.int64)
    _kernels.best_path(scores.copy(), 0.15, path)
    assert tuple(path) == reference.best_path(scores, 0.15)


def test_wreck_lies_past_the_logged_altitude(data):
    swath = sonarkit.read(data / "logs" / "wreck.xtf")
    ratio = (swath.track.altitude_m / track_bottom(swath))[1:]
    assert 0.83 < np.median(ratio) < 0.89
    assert np.all((ratio > 0.72) & (ratio < 0.99))


def test_projected_ignores_the_false_edge(data):
    tracked_m = track_bottom(sonarkit.read(data / "logs" / "projected.xtf"))
    assert np.median(tracked_m) == pytest.approx(3.3, abs=0.1)
    assert np.all((tracked_m > 2.7) & (tracked_m < 3.9))


def test_river_holds_the_bed_after_the_logged_depth_fails(data):
    swath = sonarkit.read(data / "logs" / "river.DAT")
    tracked_m = track_bottom(swath)
    assert np.isnan(tracked_m).mean() < 0.01
    assert np.nanmax(tracked_m[2500:]) < 2.2
    assert np.nanmedian((tracked_m / swath.track.altitude_m)[:2400]) == pytest.approx(1, abs=0.12)
