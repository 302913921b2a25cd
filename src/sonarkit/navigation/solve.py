"""Solve a survey's navigation from its ties, for only what its layout can tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sonarkit.geometry import transform_points
from sonarkit.model import Track
from sonarkit.navigation.error_model import Common, ErrorModel, Placement
from sonarkit.navigation.fit import Fit
from sonarkit.navigation.lines import Stretch
from sonarkit.navigation.observations import Anchor, Ties

# What is assumed of logged positions that no tie has checked.
UNCHECKED_SIGMA_M = 5.0

_FEWEST_TIES = 4
_LINES_TO_SHOW_SHEAR = 6
_SIGNIFICANT_SIGMAS = 2.5
_SIGMA_DRAWS = 48
# Relief and the way that objects are lit leave this much in ties, however good the navigation:
# down-range of the ground in each pass, and at random.
_LOOK_BIAS_M, _SCATTER_M = 0.2, 0.25

# Name, unit, that unit in the model's, and the prior in the model's.
_REPORTED = {
    Common.LAYBACK: ("layback", "m", 1.0, 50.0),
    Common.LATENCY: ("latency", "s", 1.0, 2.0),
    Common.HEADING_BIAS: ("heading bias", "deg", np.radians(1), np.radians(4)),
}


@dataclass(frozen=True)
class CommonError:
    """An error shared by every line, or the reason why it was not solved for."""

    name: str
    unit: str
    solved: bool
    value: float | None
    sigma: float | None
    reason: str


@dataclass(frozen=True, eq=False)
class Correction:
    """A stretch's corrected track, how far each ping moved, and its RMS position error."""

    track: Track
    shift_m: np.ndarray
    sigma_m: np.ndarray


@dataclass(frozen=True, eq=False)
class Solution:
    """The solved navigation with its evidence. Lines are numbered through all the stretches.

    Attributes:
        before_m, after_m, used: For each tie and then each anchor: the misfit with the logged
            and with the corrected navigation, and whether it was believed.
        held_out_m: Each tie's misfit against a solve that left it out.
        tie_lines: (N, 2), the lines that each tie joins.
        held: Whether each line has a trustworthy tie or anchor. The others have no drift.
        error_draws: [unknown, draw], samples of the solution's own error.
    """

    model: ErrorModel
    unknowns: np.ndarray
    common_errors: list[CommonError]
    before_m: np.ndarray
    after_m: np.ndarray
    used: np.ndarray
    held_out_m: np.ndarray
    tie_lines: np.ndarray
    held: np.ndarray
    error_draws: np.ndarray

    @property
    def moves(self) -> bool:
        return bool(self.unknowns.any())

    def correct(self, index: int) -> Correction:
        """Apply the solution to a stretch. Through a turn, one line's drift becomes the next's."""
        model, stretch = self.model, self.model.stretches[index]
        pings = np.arange(len(stretch))
        sites = model.sites(np.full_like(pings, index), pings, np.zeros(len(pings)))
        stations = np.concatenate(
            [np.r_[start : stop - 1 : 8, stop - 1] for start, stop in stretch.lines]
        )
        drift = Placement(model, sites[stations])
        for _ in range(8 * self.moves):
            drift.follow(self.unknowns)
        sigma_m = np.full(len(stations), UNCHECKED_SIGMA_M)
        if self.held.any():
            errors = np.abs(drift.jacobian(self.unknowns) @ self.error_draws)
            sigma_m = np.sqrt((errors**2).mean(axis=1))
            unchecked = ~self.held[drift.sites.line]
            sigma_m[unchecked] = np.hypot(sigma_m[unchecked], UNCHECKED_SIGMA_M)
        sigma_m = np.interp(pings, stations, sigma_m)
        if not self.moves:
            return Correction(stretch.track, np.zeros(len(pings)), sigma_m)

        bends = model.bends(sites, self.unknowns[Common.LAYBACK])
        sonar = model.place(sites, self.unknowns[: len(Common)], 0.0, bends)
        sonar += np.interp(pings, stations, drift.shift @ self.unknowns)
        turn = np.interp(pings, stations, drift.turn @ self.unknowns)
        turn += self.unknowns[Common.HEADING_BIAS] * stretch.from_sonar
        track = stretch.track
        x, y = transform_points(np.column_stack([sonar.real, sonar.imag]), model.crs, track.crs).T
        track = replace(track, x=x, y=y, heading_deg=(track.heading_deg - np.degrees(turn)) % 360)
        return Correction(track, np.abs(sonar - sites.position), sigma_m)


def solve_navigation(
    stretches: Sequence[Stretch],
    crs: str | None,
    ties: Ties,
    anchors: Sequence[Anchor] = (),
    *,
    rough: bool = False,
) -> Solution:
    """Solve on the map `crs`, which must be in true metres, or None for the tracks' own.

    A `rough` solution is good enough to guide matching. It lacks the finest drift, and holds no
    ties out.
    """
    model = ErrorModel(stretches, crs)
    fit = Fit(model, ties, anchors)
    tie_lines = np.column_stack([fit.first.sites.line[: len(ties)], fit.second.sites.line])
    before_m = np.abs(fit.residuals(fit.unknowns))
    left_out = _hidden_by_layout(fit)
    held_out_m, sigma = before_m[: len(ties)], np.zeros(len(Common))
    draws = np.zeros((model.size, 0))

    if len(before_m):
        _set_priors(fit, left_out)
        fit.anneal()
        fit.settle(2)
        fit.allowed[: len(ties)] = _in_agreeing_pairs(tie_lines, fit.used[: len(ties)])
        left_out |= _hidden_by_layout(fit)
        _set_priors(fit, left_out)
        sigma = fit.settle(2).shared_sigma
        for error in (Common.LATENCY, Common.HEADING_BIAS, Common.LAYBACK):
            if abs(fit.unknowns[error]) < _SIGNIFICANT_SIGMAS * sigma[error]:
                left_out[error] = "the ties do not set it apart from zero"
                _set_priors(fit, left_out)
                sigma = fit.settle(0).shared_sigma
        if not rough:
            fit.finest_knots = 1
        posterior = fit.settle(0 if rough else 3)
        sigma, draws = posterior.shared_sigma, np.subtract(*posterior.simulate(_SIGMA_DRAWS))
        del posterior  # Its factor is the largest thing in memory, and the folds make their own.
        held_out_m = np.zeros(len(ties)) if rough else fit.held_out()

    used, unknowns = fit.used, fit.applied
    held = np.zeros(len(model.line_length_m), bool)
    held[np.r_[fit.first.sites.line[used], tie_lines[used[: len(ties)], 1]]] = True
    if not anchors and _already_agree(fit, tie_lines, held_out_m):
        unknowns, held_out_m = np.zeros(model.size), before_m
        left_out = dict.fromkeys(_REPORTED, "the lines already agree") | left_out
    common_errors = [
        CommonError(name, unit, False, None, None, left_out[error])
        if error in left_out
        else CommonError(name, unit, True, unknowns[error] / size, sigma[error] / size, "")
        for error, (name, unit, size, _) in _REPORTED.items()
    ]
    after_m = np.abs(fit.residuals(unknowns))
    return Solution(
        model, unknowns, common_errors, before_m, after_m, used, held_out_m, tie_lines, held, draws
    )


def _hidden_by_layout(fit: Fit) -> dict[Common, str]:
    """The common errors that these ties cannot tell from a drift, or from one another, and why."""
    ties = np.flatnonzero(fit.allowed[: fit.tie_count])
    a, b = fit.first.sites[ties], fit.second.sites[ties]
    both = a.from_sonar & b.from_sonar
    a, b = a[both], b[both]
    if both.sum() < _FEWEST_TIES:
        return dict.fromkeys(_REPORTED, "no ties join sonar logs")
    hidden = {}
    bow_a, bow_b = 1j * a.starboard, 1j * b.starboard
    if (np.abs(bow_a - bow_b) > 0.7).sum() < _FEWEST_TIES:
        hidden[Common.LAYBACK] = "the tied lines all run one way, so it moves them alike"

    # Latency is told by what is left of the velocities' difference when a layback has had its part.
    along = bow_a * np.abs(a.velocity) - bow_b * np.abs(b.velocity)
    apart = bow_a - bow_b
    left = along - apart * np.vdot(apart, along).real / (np.vdot(apart, apart).real + 1e-9)
    if Common.LAYBACK in hidden or np.sqrt(np.mean(np.abs(left) ** 2)) < 0.25:
        hidden[Common.LATENCY] = "at one speed it looks like layback, and is counted in that"

    crossing = (np.abs((bow_a / bow_b).imag) > 0.4).sum() >= 2 * _FEWEST_TIES
    if not crossing and len(np.union1d(a.line, b.line)) < _LINES_TO_SHOW_SHEAR:
        hidden[Common.HEADING_BIAS] = "on a few parallel lines it looks like along-track offsets"
    return hidden


def _set_priors(fit: Fit, left_out: dict[Common, str]) -> None:
    for error, (*_, sigma) in _REPORTED.items():
        fit.common_sigma[error] = 0 if error in left_out else sigma
    fit.common_sigma[Common.TRAILING] = 0 if Common.LAYBACK in left_out else 0.5
    fit.common_sigma[[Common.EAST, Common.NORTH]] = 50.0 * (len(fit.allowed) > fit.tie_count)
    fit.common_sigma[Common.LOOK_BIAS] = _LOOK_BIAS_M / 2


def _in_agreeing_pairs(tie_lines: np.ndarray, agrees: np.ndarray) -> np.ndarray:
    """The ties of pairs of lines where enough agree. The drift can meet any two or three."""
    pair = np.unique(np.sort(tie_lines), axis=0, return_inverse=True)[1]
    agreeing = np.bincount(pair, agrees)
    return (agreeing >= np.maximum(_FEWEST_TIES, 0.4 * np.bincount(pair)))[pair]


def _already_agree(fit: Fit, tie_lines: np.ndarray, held_out_m: np.ndarray) -> bool:
    """Whether no line would fit its neighbours clearly better for being moved."""
    used, logged = fit.used, np.zeros(fit.model.size)
    misfit = fit.residuals(logged)[used]
    logged[Common.LOOK_BIAS] = 1
    by_bias = fit.residuals(logged)[used] - misfit
    bias_m = -np.vdot(by_bias, misfit).real / (np.vdot(by_bias, by_bias).real + 1e-9)
    misfit += np.clip(bias_m, -_LOOK_BIAS_M, _LOOK_BIAS_M) * by_bias
    ties, before, held_out = (
        np.bincount(tie_lines[used].ravel(), np.repeat(each**2, 2))
        for each in (np.ones(len(misfit)), np.abs(misfit), held_out_m[used])
    )
    return bool((before <= np.maximum(1.5**2 * held_out, _SCATTER_M**2 * ties)).all())
