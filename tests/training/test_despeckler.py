import numpy as np
import pytest

import sonarkit
from sonarkit.nets import WEIGHTS, load_network
from sonarkit.simulation import cylinder_scene, speckle

torch = pytest.importorskip("torch")

SHIPPED = WEIGHTS / "despeckler.onnx"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, torch's threads spend their time waiting for each other."""
    monkeypatch.setattr("sonarkit.training.loop.thread_count", lambda: 1)


def test_the_recipe_is_seeded_and_its_weights_are_used(tmp_path):
    from sonarkit.training.despeckler.recipe import train

    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        train(tmp_path / f"{name}.onnx", steps=4, seed=seed)
    a, b, c = ((tmp_path / f"{name}.onnx").read_bytes() for name in "abc")
    assert a == b != c
    image = cylinder_scene().image
    untrained = sonarkit.despeckle(image, weights=tmp_path / "a.onnx")
    assert np.abs(untrained - sonarkit.despeckle(image)).mean() > 0.05


def test_the_shipped_file_is_this_network():
    from sonarkit.training.despeckler.network import restore_network

    channels = np.stack([speckle((72, 104), rng=0), np.full((72, 104), 0.4, np.float32)])[None]
    channels[0, 0, :9] = -1
    with torch.no_grad():
        expected = restore_network(SHIPPED).eval()(torch.from_numpy(channels))
    np.testing.assert_allclose(load_network("despeckler")(channels), expected, atol=1e-3)


def test_examples_are_unbiased_however_they_are_stored():
    from sonarkit.training.despeckler.examples import Pools, random_example

    rng = np.random.default_rng(0)
    pools = Pools.simulate(12, rng)
    biases = []
    for _ in range(300):
        example = random_example(pools, (96, 128), rng)
        assert example.noisy.shape == (96, 128)
        np.testing.assert_array_equal(np.isnan(example.noisy), np.isnan(example.expected))
        errors = example.noisy - example.expected
        biases.append(np.nanmean(errors) / (np.nanstd(errors) + 1e-6))
    assert abs(np.mean(biases)) < 0.01
    assert np.abs(biases).max() < 0.2


def test_adapting_that_does_not_help_leaves_the_shipped_weights(tmp_path, monkeypatch):
    from sonarkit.training.despeckler import adaptation

    def spoil(model, *_, **__):
        torch.nn.init.constant_(model.head.bias, 3)

    monkeypatch.setattr(adaptation, "fit_examples", spoil)
    result = adaptation.adapt([speckle((240, 720), rng=0)], tmp_path / "a.onnx", steps=1)
    assert result.shipped == pytest.approx(2 / 3, abs=0.03)
    assert not result.helped
    assert (tmp_path / "a.onnx").read_bytes() == SHIPPED.read_bytes()
