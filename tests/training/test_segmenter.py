import numpy as np
import pytest

import sonarkit
from sonarkit.simulation import cylinder_scene

pytest.importorskip("torch")


def test_the_recipe_is_seeded_and_its_weights_are_used(tmp_path):
    from sonarkit.training.segmenter import train

    for name in ("first.onnx", "second.onnx"):
        train(tmp_path / name, steps=3)
    assert (tmp_path / "first.onnx").read_bytes() == (tmp_path / "second.onnx").read_bytes()
    image = cylinder_scene(seed=1).image
    untrained = sonarkit.segment(image, weights=tmp_path / "first.onnx")
    assert untrained.shape == image.shape
    assert not np.array_equal(untrained, sonarkit.segment(image))
