from dataclasses import replace

import cv2
import numpy as np
import pytest

import sonarkit
from benchmarks._scenes import marched_survey
from benchmarks.segmentation import matched
from sonarkit.contacts import find_sightings, merge_sightings
from sonarkit.correction import correct, to_ground_range
from sonarkit.correction.blocks import with_altitude
from sonarkit.geometry import project, track_crs
from sonarkit.simulation import Target
from sonarkit.simulation.survey import simulate_survey

TARGETS = [
    Target("box", 12, 12, 2, 1.2, 0.9, 30),
    Target("cylinder", -14, 15, 2.5, 0.5, 0.5, 160),
    Target("pipe", 13, 32, 11, 0.5, 0.5, 10),
    Target("box", -21, 36, 2, 1, 1.5),
]


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    """One line north, and one back 26 m further east, over ripples."""
    lines = [np.array([[0, 0], [0, 48]]), np.array([[26, 48], [26, 0]])]
    sonar = {"range_m": 25, "samples": 320, "altitude_m": 5}
    folder = tmp_path_factory.mktemp("survey")
    return simulate_survey(folder, lines, seabed="ripples", objects=TARGETS, seed=1, **sonar)


@pytest.fixture(scope="module")
def first_line(truth):
    raw = correct(sonarkit.read(truth.logs[0]))
    return raw, sonarkit.despeckle(raw)


def nearest(truth, contacts, target):
    x, y = truth.to_local([c.longitude for c in contacts], [c.latitude for c in contacts])
    distances = np.hypot(np.array(x) - target.x_m, np.array(y) - target.y_m)
    assert distances.min() < 0.5
    return contacts[distances.argmin()]


def test_a_survey_lists_each_object_once_with_its_measures(truth, tmp_path):
    contacts = sonarkit.survey(truth.logs, tmp_path, align=False).contacts
    assert len(contacts) == len(TARGETS)
    for target, passes in zip(TARGETS[:3], (2, 1, 2), strict=True):
        contact = nearest(truth, contacts, target)
        assert len({sighting.file for sighting in contact.sightings}) == passes
        assert contact.height_m == pytest.approx(target.height_m, rel=0.2)
        assert contact.length_m == pytest.approx(target.length_m, abs=0.5)
        assert not contact.height_is_lower_bound
    cut = nearest(truth, contacts, TARGETS[3])
    assert cut.height_is_lower_bound
    assert 0.4 < cut.height_m < 1.5


def test_an_object_on_the_border_of_two_blocks_is_one_contact(truth, first_line):
    raw, clean = first_line
    pieces = [
        *find_sightings(raw[:350], clean[:350], file="a", keep=slice(0, 320)),
        *find_sightings(raw[290:], clean[290:], file="a", first_ping=290, keep=slice(30, None)),
    ]
    crs = track_crs(raw.track)
    contacts = merge_sightings(pieces, {"a": project(raw.track, crs)}, crs=crs)
    assert len(pieces) > len(contacts) == len(TARGETS)
    pipe = nearest(truth, contacts, TARGETS[2])
    assert (pipe.length_m, len(pipe.sightings)) == (pytest.approx(11, abs=0.5), 1)


def test_pictures_are_true_to_scale_with_port_on_the_left(first_line):
    for sighting in find_sightings(*first_line, file="a"):
        raw, clean = (cv2.imdecode(p, 0) for p in (sighting.raw_jpeg, sighting.despeckled_jpeg))
        assert np.diff(clean.astype(int), axis=0).std() < np.diff(raw.astype(int), axis=0).std()
        bright, dark = (np.nonzero(mask)[1].mean() for mask in (clean > 200, clean < 45))
        assert np.sign(dark - bright) == np.sign(sighting.across_m)
        along_m = 0.1 * np.ptp(sighting.outline[:, 0])
        assert along_m < sighting.picture_width_m * len(raw) / raw.shape[1] < 1.5 * along_m + 4


def test_fine_samples_give_the_same_sightings(first_line):
    fine = [to_ground_range(swath, pixel_m=0.013) for swath in first_line]
    usual, finer = (
        sorted((s.ping, s.across_m, s.height_m) for s in find_sightings(*swaths, file="a"))
        for swaths in (first_line, fine)
    )
    assert (np.abs(np.subtract(usual, finer)) < [3, 0.3, 0.1]).all()


def test_a_fish_finders_compressed_levels_give_the_same_sightings(first_line):
    raw = replace(first_line[0], samples=first_line[0].samples ** 0.4, scale="display")
    usual, compressed = (
        sorted((s.ping, s.across_m, s.height_m) for s in find_sightings(*swaths, file="a"))
        for swaths in (first_line, (raw, sonarkit.despeckle(raw)))
    )
    assert (np.abs(np.subtract(usual, compressed)) < [5, 0.5, 0.2]).all()


def test_small_dull_objects_from_a_second_simulator(tmp_path):
    sonar = {"range_m": 30, "samples": 400, "altitude_m": 5, "step_m": 0.15, "looks": 1}
    truth = marched_survey(tmp_path, "patches", seed=1, **sonar)
    contacts = sonarkit.survey(truth.logs, tmp_path / "out", align=False).contacts
    pairs = matched(truth, contacts)
    assert len(contacts) - 1 <= len(pairs) >= 0.9 * len(truth.objects)
    assert np.median([abs(c.height_m / thing.height_m - 1) for thing, c, _ in pairs]) < 0.1


def test_no_altitude_gives_no_height(first_line):
    blind = [with_altitude(swath, np.full(len(swath), np.nan)) for swath in first_line]
    heights = [sighting.height_m for sighting in find_sightings(*blind, file="a")]
    assert len(heights) >= len(TARGETS)
    assert np.isnan(heights).all()


def test_slant_range_is_refused(truth):
    swath = sonarkit.read(truth.logs[0])
    with pytest.raises(sonarkit.InputError, match="slant range"):
        find_sightings(swath, swath, file="a")


def test_the_real_wreck_is_the_top_contact_as_one_object(data, tmp_path):
    wreck, *others = sonarkit.survey([data / "logs" / "wreck.xtf"], tmp_path).contacts
    assert wreck.sightings[0].across_m > 0
    assert 18 < wreck.length_m < 30
    assert wreck.height_m > 1
    assert all(np.hypot(other.x - wreck.x, other.y - wreck.y) > 8 for other in others)
