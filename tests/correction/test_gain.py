from dataclasses import replace

import numpy as np
import pytest

import sonarkit
from sonarkit.correction import (
    GainModel,
    GainStatistics,
    correct,
    fit_gain,
    measure_gain,
    normalise_gain,
    to_ground_range,
)
from tests.reference.pings import hills, level_bed, swath_of

ALTITUDE_M = hills(800)


def bed(**options):
    return level_bed(ALTITUDE_M, logged_m=ALTITUDE_M, noise=0.001, **options)


def profile_db(swath):
    ground = to_ground_range(swath, pixel_m=1.0, reach_m=28)
    return 20 * np.log10(np.nanmean([ground.port[:, 2:], ground.starboard[:, 2:]], axis=1))


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e7])
def test_uniform_seabed_becomes_flat_at_one(unit):
    swath = bed(nadir_db=-20, spreading=1.5)
    swath.port[:] *= np.linspace(0.8, 0.4, 600)
    level = normalise_gain(replace(swath, samples=swath.samples * np.float32(unit)))
    assert np.ptp(profile_db(swath)) > 20
    assert np.abs(profile_db(level)).max() < 0.3


@pytest.mark.parametrize("shaded_pings", [300, 560])
def test_a_wreck_and_its_shadow_do_not_bias_the_rest(shaded_pings):
    swath = bed()
    swath.starboard[:shaded_pings, 300:330] *= 4
    swath.starboard[:shaded_pings, 330:] *= 0.05
    rest_db = profile_db(normalise_gain(swath)[shaded_pings:])
    # Where the highlight is the majority it cannot be told from gain; the shadow always can.
    assert np.abs(rest_db if shaded_pings < 400 else rest_db[:, 17:]).max() < 0.5


@pytest.mark.parametrize("mud", [np.arange(800) < 300, ALTITUDE_M > 6.5], ids=["first", "deep"])
def test_a_change_of_sediment_survives_even_when_it_follows_the_depth(mud):
    swath = bed()
    swath.samples[mud] *= 0.5
    ground = correct(swath).samples
    assert np.nanmean(ground[mud]) / np.nanmean(ground[~mud]) == pytest.approx(0.5, rel=0.05)


def test_uniform_seabed_stays_even_as_the_altitude_changes():
    level = np.nanmean(correct(bed(spreading=1.5)).samples.reshape(40, -1), axis=1)
    assert np.abs(20 * np.log10(level)).max() < 0.3


def test_statistics_merge_exactly_and_stop_growing():
    swath = bed()
    whole, merged = measure_gain(swath), measure_gain(swath[400:]) + measure_gain(swath[:400])
    np.testing.assert_array_equal(merged.keys, whole.keys)
    np.testing.assert_array_equal(merged.counts, whole.counts)
    assert len((whole + whole + GainStatistics.empty()).keys) == len(whole.keys)


def test_statistics_and_models_are_stored_as_plain_arrays(tmp_path):
    swath = bed()
    np.savez(tmp_path / "statistics.npz", **vars(measure_gain(swath)))
    model = fit_gain(GainStatistics(**np.load(tmp_path / "statistics.npz")))
    np.savez(tmp_path / "model.npz", **vars(model))
    level = normalise_gain(swath, GainModel(**np.load(tmp_path / "model.npz")))
    np.testing.assert_array_equal(level.samples, normalise_gain(swath).samples)


def test_a_model_serves_ground_range_too():
    swath = bed()
    level = normalise_gain(to_ground_range(swath), fit_gain(measure_gain(swath)))
    assert np.abs(profile_db(level)).max() < 0.3


def test_pings_with_no_altitude_are_not_counted():
    assert len(measure_gain(swath_of(np.ones((16, 100)))).keys) == 0


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_blank_pings_stay_blank(value):
    swath = swath_of(np.full((16, 100), value), altitude_m=1.0)
    np.testing.assert_array_equal(normalise_gain(swath).samples, swath.samples)


def test_the_strong_fall_off_of_a_real_log_is_removed(data):
    ground = correct(sonarkit.read(data / "logs" / "projected.xtf"), pixel_m=1.0)
    assert np.abs(20 * np.log10(np.median(ground.samples[:, 5:-5], axis=0))).max() < 4
