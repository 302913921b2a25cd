from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from sonarkit.geometry import project
from sonarkit.navigation.least_squares import Posterior
from sonarkit.navigation.observations import Anchor, Ties
from sonarkit.navigation.solve import UNCHECKED_SIGMA_M, solve_navigation
from tests.navigation.layouts import Layout, lines, with_false_ties


def solve(layout, ties=None, anchors=()):
    ties = layout.ties() if ties is None else ties
    solution = solve_navigation(layout.stretches, None, ties, anchors)
    return solution, [solution.correct(index) for index in range(len(layout.true))]


def solved_errors(solution):
    return {error.name: error.value for error in solution.common_errors if error.solved}


def errors_m(layout, corrections):
    pairs = zip(corrections, layout.true, strict=True)
    return np.concatenate([np.hypot(c.track.x - true.x, c.track.y - true.y) for c, true in pairs])


def test_posterior_equals_the_dense_solution():
    rng = np.random.default_rng(0)
    jacobian = rng.normal(size=(40, 12)) * (rng.random((40, 12)) < 0.4)
    weights, prior, observed = rng.random(40), rng.uniform(0.5, 3, 12), rng.normal(size=40)
    covariance = np.linalg.inv(jacobian.T * weights @ jacobian + np.diag(prior**-2))
    posterior = Posterior(sparse.csr_array(jacobian), weights, prior, shared=3)
    assert posterior.solve(observed) == pytest.approx(
        covariance @ jacobian.T @ (weights * observed)
    )
    assert posterior.shared_sigma == pytest.approx(np.sqrt(np.diag(covariance))[:3])
    errors = np.subtract(*posterior.simulate(4000))
    assert errors.std(axis=1) == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.06)


@pytest.mark.parametrize("paths", [lines(), lines(bend_m=15), lines(3, cross=True)])
def test_lines_tens_of_metres_apart_are_brought_together(paths):
    layout = Layout.of(paths, layback=30, latency=1, bias=2, drift=3)
    solution, corrections = solve(layout)
    assert layout.disagreement_m([stretch.track for stretch in layout.stretches]) > 40
    assert layout.disagreement_m([c.track for c in corrections]) < 0.12
    # The ties' own noise is 0.14 m, and what is held out cannot beat that.
    assert 0.13 < np.sqrt(np.mean(solution.held_out_m**2)) < 0.22
    assert solution.held_out_m.mean() > solution.after_m.mean()


def test_crossing_lines_at_several_speeds_tell_all_three_common_errors_apart():
    layout = Layout.of(
        lines(5, cross=True), speeds=(1, 1.5, 2.5), layback=10, latency=2, bias=2, drift=0.3
    )
    expected = {"layback": 10, "latency": 2, "heading bias": 2}
    assert solved_errors(solve(layout)[0]) == pytest.approx(expected, rel=0.12)


def test_a_few_reciprocal_lines_tell_only_the_layback():
    solution, _ = solve(Layout.of(lines(), layback=20, latency=1, bias=2, drift=0.5))
    assert solved_errors(solution) == pytest.approx({"layback": 18.5}, abs=1)
    assert "along-track" in solution.common_errors[2].reason


def test_lines_that_run_one_way_are_held_to_their_logged_positions():
    layout = Layout.of(lines(reciprocal=False), drift=8)
    solution, corrections = solve(layout)
    assert solved_errors(solution) == {}
    assert layout.disagreement_m([c.track for c in corrections]) < 0.12
    # Squeezing every line would make any ties fit.
    assert [np.ptp(c.track.y) for c in corrections] == pytest.approx([200] * 4, rel=0.06)


def test_a_fifth_of_the_ties_may_be_false():
    layout = Layout.of(lines(), layback=20, bias=2, drift=3)
    ties, false = with_false_ties(layout.ties(), 0.2, 30.0, np.random.default_rng(0))
    solution, corrections = solve(layout, ties)
    assert layout.disagreement_m([c.track for c in corrections]) < 0.12
    assert (solution.used == ~false).mean() > 0.99


def test_right_navigation_does_not_move_even_if_opposite_looks_bias_the_ties():
    layout = Layout.of(lines(10, 100))
    ties = layout.ties()
    _, corrections = solve(
        layout, replace(ties, across_m=ties.across_m + 0.15 * np.sign(ties.across_m))
    )
    assert max(c.shift_m.max() for c in corrections) < 0.1


def test_one_line_with_a_bad_fix_does_not_drag_the_others():
    layout = Layout.of(lines(5, 130))
    bad = layout.stretches[1]
    layout.stretches[1] = replace(bad, track=replace(bad.track, y=bad.track.y + 10))
    assert errors_m(layout, solve(layout)[1]).max() < 0.5


def test_a_line_without_ties_gets_only_the_common_errors():
    layout = Layout.of(lines(5), layback=12, drift=1)
    ties = layout.ties()
    solution, corrections = solve(layout, ties[(ties.stretch < 4).all(axis=1)])
    assert solution.held.tolist() == [True] * 4 + [False]
    assert corrections[4].shift_m == pytest.approx(solved_errors(solution)["layback"], abs=0.05)
    assert corrections[4].sigma_m.min() >= UNCHECKED_SIGMA_M > corrections[0].sigma_m.max()


def test_ties_that_agree_on_nothing_move_nothing():
    layout = Layout.of(lines(2), layback=5)
    ties, _ = with_false_ties(layout.ties(), 1.0, 30.0, np.random.default_rng(1))
    for given in (ties, Ties()):
        solution, corrections = solve(layout, given)
        assert not solution.moves
        assert corrections[0].track is layout.stretches[0].track


def test_sigma_is_the_size_of_the_true_error():
    ratios = []
    for seed in range(4):
        layout = Layout.of(lines(), layback=10, drift=2, seed=seed)
        _, corrections = solve(layout)
        ratios.append(
            errors_m(layout, corrections) / np.concatenate([c.sigma_m for c in corrections])
        )
    assert 0.6 < np.sqrt(np.mean(np.square(ratios))) < 1.6


def test_control_points_fix_what_all_lines_share_and_a_mistyped_one_is_dropped():
    layout = Layout.of(lines(reciprocal=False), layback=25)
    places = [(0, 100, 20.0), (3, 700, -15.0), (1, 400, 25.0), (2, 200, 10.0)]
    anchors = [
        Anchor(*at, *project(layout.true[at[0]], None).to_map(*at[1:]), 0.2) for at in places
    ]
    anchors[3] = replace(anchors[3], x=anchors[3].x + 30)
    assert errors_m(layout, solve(layout)[1]).min() > 24
    solution, corrections = solve(layout, anchors=anchors)
    assert solution.used[-4:].tolist() == [True, True, True, False]
    assert errors_m(layout, corrections).max() < 0.3
