import csv

import numpy as np
import pytest
from affine import Affine

import sonarkit
from sonarkit.correction import make_waterfall
from sonarkit.simulation.survey import lay_lines, simulate_survey


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Two lines on one heading, close enough that most ground is lit from one side in both."""
    paths = lay_lines("parallel", lines=2, length_m=40, spacing_m=6)
    folder = tmp_path_factory.mktemp("lines")
    return simulate_survey(
        folder, paths, seabed=("patches", "boulders"), objects=0, range_m=25, samples=256, looks=4
    )


@pytest.fixture(scope="module")
def swaths(survey):
    return [sonarkit.read(log) for log in survey.logs]


def true_ground_m(survey, line, swath, xy):
    """East and north of (sample, ping) points, from the simulator's own track."""
    track = survey.tracks[line][np.rint(xy[:, 1]).astype(int).clip(0, len(swath) - 1)]
    slant_m = (xy[:, 0] + 0.5 - swath.samples_per_side) * swath.spacing_m[0]
    across_m = np.sign(slant_m) * np.sqrt(np.maximum(slant_m**2 - track.altitude_m**2, 0))
    heading = np.radians(track.heading_deg)
    east, north = survey.to_local(track.x, track.y)
    return np.stack([east + across_m * np.cos(heading), north - across_m * np.sin(heading)], 1)


def test_results_are_in_samples_and_pings(survey, swaths):
    a, b = swaths
    found = sonarkit.match(a, b, method="sift")
    assert found.ok, found.reason
    for points_b in (found.points_b, found.transform(found.points_a)):
        gaps = true_ground_m(survey, 0, a, found.points_a) - true_ground_m(survey, 1, b, points_b)
        assert np.median(np.linalg.norm(gaps, axis=1)) < 0.3
    warped = found.warp(b)
    assert warped.shape == a.samples.shape
    assert np.isnan(warped[:, a.samples_per_side]).all()
    assert np.isfinite(warped).mean() > 0.4


def test_a_swath_is_turned_over_to_meet_a_map(swaths):
    waterfall = make_waterfall(swaths[1])
    north_up = Affine.scale(waterfall.pixel_m, -waterfall.pixel_m)
    found = sonarkit.match(
        swaths[0], sonarkit.Raster(waterfall.values[::-1], north_up), method="sift"
    )
    assert found.ok and found.mirrored


def test_the_command_takes_logs(survey, swaths, run, tmp_path):
    assert run("match", *survey.logs, "-o", tmp_path, "--method", "sift").code == 0
    ties = list(csv.DictReader((tmp_path / "ties.csv").read_text().splitlines()))
    a, b = (
        true_ground_m(
            survey,
            line,
            swaths[line],
            np.array([[t[f"sample_{s}"], t[f"ping_{s}"]] for t in ties], float),
        )
        for line, s in enumerate("ab")
    )
    assert np.median(np.linalg.norm(a - b, axis=1)) < 0.3
    waterfall, aligned = (sonarkit.read(tmp_path / f"{n}.tif") for n in ("waterfall-a", "aligned"))
    assert aligned.values.shape == waterfall.values.shape
