from dataclasses import replace

import numpy as np
import pytest

from sonarkit.errors import NavigationError, SonarkitWarning
from sonarkit.geometry import project
from sonarkit.navigation.lines import split_track
from sonarkit.navigation.overlaps import find_overlaps, worth_matching
from sonarkit.navigation.sideslip import without_sideslip
from sonarkit.simulation.survey import lay_lines
from tests.navigation.layouts import REACH_M, Layout, lines, track_along


def split(track):
    return split_track(track, np.full(len(track), REACH_M), "line.xtf")


def overlaps_of(stretches, max_offset_m=0.0):
    poses = [project(stretch.track, None) for stretch in stretches]
    return find_overlaps(stretches, poses, max_offset_m), poses


def test_a_lawnmower_is_split_at_its_turns():
    (stretch,) = split(track_along(lay_lines("lawnmower", lines=3, length_m=120)[0]))
    middles = [stretch.track.x[start:stop].mean() for start, stop in stretch.lines]
    assert middles == pytest.approx([-35, 0, 35], abs=0.2)
    assert all(stop - start > 100 / 0.25 for start, stop in stretch.lines)


def test_good_navigation_on_a_winding_line_is_left_whole_and_in_place():
    track = track_along(lines(1, bend_m=25)[0])
    (stretch,) = split(track)
    assert stretch.lines == [(0, len(track))]
    assert np.hypot(stretch.track.x - track.x, stretch.track.y - track.y).max() < 0.01


def test_jittery_fixes_are_steadied():
    track = track_along(lines(1)[0])
    noise = np.random.default_rng(0).normal(0, 0.5, (2, len(track)))
    (stretch,) = split(replace(track, x=track.x + noise[0], y=track.y + noise[1]))
    assert (np.diff(stretch.track.y) > 0).all()
    assert np.hypot(stretch.track.x, stretch.track.y - track.y).max() < 0.5


def test_a_gap_starts_a_new_stretch():
    track = track_along(lines(1)[0])
    assert [s.first_ping for s in split(track[np.r_[0:300, 400:800]])] == [0, 300]


def test_a_run_of_wild_fixes_is_left_out():
    track = track_along(lines(1)[0])
    track.x[300:350] += 80_000
    with pytest.warns(SonarkitWarning, match="50 pings"):
        assert [(s.first_ping, len(s)) for s in split(track)] == [(0, 300), (350, 450)]


def test_a_clock_of_whole_seconds_splits_nothing():
    track = track_along(lines(1)[0])
    (stretch,) = split(replace(track, time=np.floor(track.time)))
    assert stretch.track.y == pytest.approx(track.y, abs=0.02)


def test_a_stuck_compass_gives_way_to_the_course():
    track = track_along([(0, 0), (100, 0)])
    with pytest.warns(SonarkitWarning, match="course"):
        (stretch,) = split(replace(track, heading_deg=np.zeros(len(track))))
    assert stretch.track.heading_deg == pytest.approx(90)


def test_a_sonar_that_stood_still_is_refused():
    track = track_along(lines(1)[0])
    with pytest.raises(NavigationError, match="hardly moved"):
        split(replace(track, y=track.y / 1000))


@pytest.mark.parametrize(("max_offset_m", "farthest"), [(0, 2), (40, 3)])
def test_overlaps_reach_as_far_as_the_offset_allows(max_offset_m, farthest):
    overlaps, _ = overlaps_of(Layout.of(lines(6)).stretches, max_offset_m)
    expected = {(a, b) for a in range(6) for b in range(a + 1, min(a + farthest, 5) + 1)}
    assert {(overlap.a.line, overlap.b.line) for overlap in overlaps} == expected


def test_a_loop_overlaps_itself_and_a_straight_line_does_not():
    loop = split(track_along(lay_lines("loop", length_m=200)[0]))
    overlaps, poses = overlaps_of(loop)
    crossing = worth_matching(overlaps, loop, poses, 0.2)[0]
    assert crossing.distance_m < REACH_M / 4
    assert crossing.a.stop < crossing.b.start
    assert overlaps_of(split(track_along([(0, 0), (0, 3000)])), 130)[0] == []


def test_many_passes_over_one_place_make_few_pairs():
    stretches = Layout.of([[(i / 2, 0), (i / 2, 100)] for i in range(12)]).stretches
    overlaps, poses = overlaps_of(stretches)
    assert len(overlaps) == 66
    assert len(worth_matching(overlaps, stretches, poses, 0.2)) == 21


def test_a_thin_overlap_is_matched_only_where_there_is_no_other():
    stretches = Layout.of([[(x, 0), (x, 100)] for x in (0, 35, 70, 140)]).stretches
    overlaps, poses = overlaps_of(stretches)
    chosen = worth_matching(overlaps, stretches, poses, 0.2)
    assert {(overlap.a.line, overlap.b.line) for overlap in chosen} == {(0, 1), (1, 2), (2, 3)}


def test_a_line_that_goes_on_in_a_new_file_does_not_overlap_itself():
    track = track_along([(0, 0), (0, 400)])
    first, second = split(track[:800]) + split(track[800:])
    assert overlaps_of([first, second], 130)[0] == overlaps_of([second, first], 130)[0] == []
    next_day = replace(second, track=replace(second.track, time=second.track.time + 86_400))
    assert len(overlaps_of([first, next_day], 130)[0]) == 1


@pytest.mark.parametrize("in_the_wake", [False, True])
def test_a_layback_shows_in_the_bends_of_one_pass(in_the_wake):
    whole = project(track_along(lines(1, 300, bend_m=10)[0]), None)
    true = whole[:-120]
    logged = replace(true, xy=whole.xy[120:] if in_the_wake else true.xy + 30 * true.forward)
    assert np.hypot(*(without_sideslip(logged).xy - true.xy).T).max() < 1


def test_a_steady_current_is_not_taken_for_a_layback():
    track = track_along(lines(1, 300, bend_m=10)[0])
    crabbing = project(replace(track, heading_deg=track.heading_deg + 8), None)
    assert without_sideslip(crabbing) is crabbing
