import numpy as np
import pytest

import sonarkit
from sonarkit.nets import load_network
from tests.matching.passes import error_px, passes

pytest.importorskip("torch")

from sonarkit.training.patch_fitting import fit_pairs
from sonarkit.training.patches import train


def test_the_recipe_is_seeded_and_its_network_takes_every_size(tmp_path):
    paths = [tmp_path / f"{name}.onnx" for name in "abc"]
    for path, seed in zip(paths, (0, 0, 1), strict=True):
        train(path, seed=seed, steps=2)
    assert paths[0].read_bytes() == paths[1].read_bytes() != paths[2].read_bytes()
    for side in (16, 32, 64):
        assert load_network("patches", paths[0])(np.ones((3, 2, side, side))).shape == (3,)


def test_fitting_teaches_a_change_of_intensity_that_the_simulator_lacks(tmp_path):
    def folded(image):
        return np.abs(np.log(image) - np.median(np.log(image)))

    a = passes().a.image
    fitted = fit_pairs([(a, folded(a))], tmp_path / "own.onnx", steps=80)
    assert fitted.test > fitted.test_before + 0.03
    other = passes(seed=2)
    found = sonarkit.match(
        other.a.image, folded(other.b.image), method="phase-cnn", weights=tmp_path / "own.onnx"
    )
    assert error_px(found, other) < 3


@pytest.mark.parametrize(
    ("rows", "words"), [((256, 200), "differ in size"), ((12, 12), "too little")]
)
def test_fitting_refuses_images_that_cannot_teach(tmp_path, rows, words):
    image = passes().a.image
    with pytest.raises(sonarkit.InputError, match=words):
        fit_pairs([(image[: rows[0]], image[: rows[1]])], tmp_path / "own.onnx")
