"""The shipped network against known truth."""

import cv2
import numpy as np
import pytest

from benchmarks import _speckle_trials as trials
from sonarkit import InputError, despeckle, q_index, read
from sonarkit.despeckling import held_out_error, learned
from sonarkit.nets import WEIGHTS
from sonarkit.simulation import cylinder_scene, speckle

SEED = 50
every_speckle = pytest.mark.parametrize("noise", trials.SPECKLES.values(), ids=trials.SPECKLES)
single_look = pytest.mark.parametrize("correlation", [(0, 0), (0.2, 0.5)])


@pytest.fixture(scope="module")
def scenes():
    return trials.rendered_scenes(SEED)[::2]


@pytest.fixture(scope="module")
def noisy():
    return cylinder_scene(seed=SEED).image


@every_speckle
def test_it_beats_every_classic_filter(scenes, noise):
    def score(method):
        return np.mean(
            [
                trials.psnr(despeckle(x * speckle(x.shape, *noise, SEED), method=method), x)
                for x in scenes
            ]
        )

    assert score("learned") > max(map(score, ["abu-diamant", "nlmsf", "cof"])) + 1


def test_q_is_twice_abu_and_diamants():
    scenes = [cylinder_scene(seed=SEED + number) for number in range(4)]

    def score(method):
        results = [(despeckle(scene.image, method=method), scene) for scene in scenes]
        return np.mean([(q_index(x, s.labels), trials.psnr(x, s.clean)) for x, s in results], 0)

    (q, psnr), (their_q, their_psnr) = score("learned"), score("abu-diamant")
    assert q >= 2 * their_q
    assert psnr > their_psnr


@pytest.mark.parametrize("form", trials.FORMS)
@pytest.mark.parametrize("noise", [(1, (0, 0)), (1, (0.6, 0.1)), (2, (0.2, 0.5)), (16, (0, 0))])
def test_every_form_of_a_uniform_bed_is_smoothed_and_keeps_its_level(form, noise):
    curve, store = trials.FORMS[form]
    stored = store(curve(speckle((256, 256), *noise, SEED)))
    filtered = despeckle(stored)
    assert filtered.mean() == pytest.approx(stored.mean(), rel=0.01)
    assert abs(filtered.mean() - stored.mean()) < 0.03 * stored.std()
    assert filtered.std() < 0.15 * stored.std()


@pytest.mark.parametrize("form", trials.FORMS)
def test_every_form_of_a_scene_comes_nearer_the_truth(scenes, form):
    for looks, least_db in [(1, 5), (16, 1.5)]:
        gains = [trials.gain_db(despeckle, x, form, looks, (0.1, 0.3), SEED) for x in scenes]
        assert np.mean(gains) > least_db


@pytest.mark.parametrize("mean_level", [1, 2])
def test_echoes_stored_in_a_few_levels_are_smoothed(mean_level):
    stored = np.rint(mean_level * speckle((192, 192), 1, (0.2, 0.5), SEED))
    filtered = despeckle(stored)
    assert filtered.mean() == pytest.approx(stored.mean(), rel=0.02)
    assert filtered.std() < 0.15 * stored.std()


@single_look
def test_small_targets_keep_their_contrast(correlation):
    assert trials.kept_contrast(despeckle, 1, correlation, SEED) >= 0.6


@pytest.mark.parametrize(("amplitude", "power"), [(10, 1), (100, 1), (10, 2)])
def test_a_strong_target_keeps_its_level_and_spares_the_bed(amplitude, power):
    clean = np.ones((192, 192), np.float32)
    clean[94:98, 94:98] = amplitude
    stored = (clean * speckle(clean.shape, rng=SEED)) ** power
    filtered = despeckle(stored)
    assert filtered[clean > 1].mean() == pytest.approx(stored[clean > 1].mean(), rel=0.25)
    bed = np.s_[64:88, 64:128]
    assert filtered[bed].mean() == pytest.approx(stored[bed].mean(), rel=0.08)
    assert filtered[bed].std() < 0.2 * stored[bed].std()


@single_look
def test_nothing_is_invented_in_pure_speckle(correlation):
    assert trials.highest_peak(despeckle, 1, correlation, SEED, side=512) < 1.5


@every_speckle
def test_shadow_edges_stay_put(noise):
    assert np.abs(trials.edge_shifts_px(despeckle, *noise, SEED)).max() < 0.5


def test_clean_images_come_back(scenes):
    for clean in scenes:
        assert np.std(despeckle(clean) - clean) < 0.03 * clean.mean()


@pytest.mark.parametrize("factor", [1e-12, 3.7, 1e12])
@pytest.mark.parametrize("offset", [0, -5])
def test_scaling_the_input_scales_the_output(noisy, factor, offset):
    values = noisy + offset
    np.testing.assert_allclose(despeckle(values * factor) / factor, despeckle(values), rtol=1e-3)


def test_no_data_does_not_darken_its_neighbours():
    values = speckle((400, 400), rng=SEED)
    gap = np.broadcast_to(np.arange(400) % 50 < 17, values.shape)
    filtered = despeckle(np.where(gap, np.nan, values))
    np.testing.assert_array_equal(np.isnan(filtered), gap)
    beside = cv2.dilate(gap.astype(np.uint8), np.ones((3, 3))).astype(bool) & ~gap
    assert filtered[beside].mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("offset", [0, -5])
def test_tiles_leave_no_seams(monkeypatch, noisy, offset):
    values = np.tile(noisy, (2, 2))[:395] + offset
    values[:150, :150] = np.nan
    whole = despeckle(values)
    monkeypatch.setattr(learned, "_MAX_TILE_PX", 144)
    np.testing.assert_allclose(despeckle(values), whole, atol=1e-4)


def test_strength_runs_from_nothing_to_flatter(noisy):
    results = [despeckle(noisy, strength=strength) for strength in (0, 0.5, 1, 2, 4)]
    np.testing.assert_array_equal(results[0], noisy)
    roughness = [np.abs(np.diff(result)).mean() for result in results]
    assert np.all(np.diff(roughness) < 0)
    assert q_index(results[-1], cylinder_scene(seed=SEED).labels) > 100


def test_another_networks_weights_are_refused(noisy):
    with pytest.raises(InputError, match="does not hold despeckler weights"):
        despeckle(noisy, weights=WEIGHTS / "dense.onnx")


def test_held_out_error_has_its_known_limits():
    values = speckle((400, 400), rng=SEED)
    assert held_out_error(np.asarray, values) == 1
    assert held_out_error(lambda seen: seen * np.nan, values) == 1
    assert held_out_error(np.ones_like, values) == pytest.approx(2 / 3, abs=0.015)
    assert held_out_error(np.zeros_like, values) > 2
    with pytest.raises(InputError, match="no speckled rows"):
        held_out_error(np.asarray, values[:4])


@pytest.mark.parametrize("name", ["wreck.xtf", "projected.xtf"])
def test_real_logs_keep_their_level_and_predict_unseen_pings(data, name):
    samples = read(data / "logs" / name, pings=slice(400)).samples
    filtered = despeckle(samples)
    for before, after in zip(np.hsplit(samples, 8), np.hsplit(filtered, 8), strict=True):
        assert after.mean() == pytest.approx(before.mean(), rel=0.025)
    assert held_out_error(despeckle, samples) < 0.9
