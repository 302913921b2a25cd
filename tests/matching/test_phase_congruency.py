import warnings

import numpy as np
import pytest

from sonarkit.matching.contrast import standardise
from sonarkit.matching.keypoints import DETECTORS, detect
from sonarkit.matching.phase_congruency import phase_congruency
from sonarkit.simulation import speckle

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # It asks for pyfftw.
    from phasepack import phasecong


def square(shape=(96, 96)):
    image = np.ones(shape, np.float32)
    image[30:60, 40:70] = 4
    return 50 * image * speckle(shape, 30, rng=0)


@pytest.mark.parametrize("shape", [(96, 128), (101, 77)])
def test_agrees_with_phasepack(shape):
    image = square(shape)
    for ours, theirs in [
        ({}, (4, 6, 3, 1.6, 0.75, 1.0, 0.5, 3.0)),
        (
            {
                "scales": 5,
                "orientations": 4,
                "scale_step": 2.1,
                "bandwidth": 0.55,
                "spread_gain": 10,
            },
            (5, 4, 3, 2.1, 0.55, 1.0, 0.5, 10.0),
        ),
    ]:
        maximum, minimum = phasecong(image.astype(float), *theirs)[:2]
        moments = phase_congruency(image, **ours)
        assert maximum.max() > 0.2
        np.testing.assert_allclose(moments.maximum, maximum, atol=1e-3)
        np.testing.assert_allclose(moments.minimum, minimum, atol=1e-3)


def test_keypoints_lie_on_corners_and_edges():
    points = detect(standardise(square()), np.ones((96, 96), bool))[:30]
    for corner in [(39.5, 29.5), (69.5, 29.5), (39.5, 59.5), (69.5, 59.5)]:
        assert np.linalg.norm(points - corner, axis=1).min() < 5
    from_outline = np.abs(np.abs(points[:12] - (54.5, 44.5)).max(axis=1) - 15)
    assert np.median(from_outline) < 2


@pytest.mark.parametrize("detector", DETECTORS)
def test_keypoints_keep_off_no_data(detector):
    image = speckle((160, 160), rng=1)
    image[:, 100:] = np.nan
    points = detect(standardise(image), np.isfinite(image), detector)
    assert len(points) > 10
    assert points[:, 0].max() < 96


def test_levels_do_not_depend_on_the_unit():
    np.testing.assert_allclose(standardise(square()), standardise(square() ** 2 - 9), atol=0.05)
