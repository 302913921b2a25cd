"""Fit the error model to ties and control points, of which some may be false."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from sonarkit.navigation.error_model import BANDS, Common, ErrorModel, Placement
from sonarkit.navigation.least_squares import Posterior
from sonarkit.navigation.observations import Anchor, Ties

_REJECT_SIGMAS = 5.0
_DRAWS = 16
_FOLDS = 5
# A line's own drift outweighs the survey's once it has more well-known coefficients than this.
_POOLING = 6.0
# Less for its offset, so that one line with a bad fix does not drag its neighbours along.
_OFFSET_POOLING = 1.0


class Fit:
    """Reweighted Gauss-Newton that also learns how large the drift and the ties' noise are.

    Observations are the ties and then the anchors.

    Attributes:
        unknowns: The current estimate, laid out by the model.
        common_sigma: The prior of each common error. Set one to 0 to leave it out.
        allowed: Which observations may be used. Clear some to drop them for good.
        finest_knots: Bands finer than this are left out. Each makes a step six times as dear.
    """

    def __init__(self, model: ErrorModel, ties: Ties, anchors: Sequence[Anchor]) -> None:
        self.model, self.tie_count = model, len(ties)
        stretch, ping, across_m, x, y, anchor_sigma_m = (
            np.array([list(vars(anchor).values()) for anchor in anchors]).reshape(-1, 6).T
        )
        seen = model.sites(
            np.r_[ties.stretch[:, 0], stretch.astype(np.intp)],
            np.r_[ties.ping[:, 0], ping],
            np.r_[ties.across_m[:, 0], across_m],
        )
        again = model.sites(ties.stretch[:, 1], ties.ping[:, 1], ties.across_m[:, 1])
        self.first, self.second = Placement(model, seen), Placement(model, again)
        self._known = x + 1j * y
        # A matcher's surest ties are never as sure as it says.
        typical = np.median(ties.sigma_m) if len(ties) else 0.0
        self._stated_sigma = np.r_[np.hypot(ties.sigma_m, typical), anchor_sigma_m]
        self._noise_factor = 1.0
        self._band_sigma = np.array([band.sigma for band in BANDS])
        self._drift_sigma = self._band_sigma[model.band]
        self.unknowns = np.zeros(model.size)
        self.common_sigma = np.zeros(len(Common))
        self.allowed = np.ones(len(self._stated_sigma), bool)
        self.finest_knots = 3

    @property
    def used(self) -> np.ndarray:
        """The observations that agree with the estimate."""
        misfit = np.abs(self.residuals(self.unknowns))
        return self.allowed & (misfit < _REJECT_SIGMAS * self._sigma)

    @property
    def applied(self) -> np.ndarray:
        """The unknowns that move pings."""
        return np.where(np.arange(self.model.size) == Common.LOOK_BIAS, 0, self.unknowns)

    def residuals(self, unknowns: np.ndarray) -> np.ndarray:
        return self.first.points(unknowns) - np.r_[self.second.points(unknowns), self._known]

    def anneal(self) -> None:
        """Find the consensus, by tolerating any misfit at first and less at each step.

        While the tolerance is wide the drift is stiff, so it cannot bend to meet false ties.
        """
        tolerance_m = np.abs(self.residuals(self.unknowns)).max()
        while tolerance_m > np.median(self._sigma) / 2:
            self.finest_knots = 9 if tolerance_m > self.model.knot_m / 3 else 3
            sigma = np.hypot(self._sigma, tolerance_m)
            misfit = np.abs(self.residuals(self.unknowns)) / sigma
            weights = self.allowed / (sigma * (1 + misfit**2 / 4)) ** 2
            learned = self._learn_drift(self._step(weights))[0]
            self._band_sigma = np.maximum(learned, self._band_sigma)
            self._drift_sigma = self._band_sigma[self.model.band]
            tolerance_m /= 2
        self.finest_knots = 3

    def settle(self, steps: int) -> Posterior:
        """Iterate near the solution, and let the drift shrink to what the ties call for."""
        for _ in range(steps):
            self._band_sigma, self._drift_sigma = self._learn_drift(self._step(self._weights()))
            ties = np.flatnonzero(self.allowed[: self.tie_count])
            if len(ties):
                misfit = np.abs(self.residuals(self.unknowns))[ties] / self._stated_sigma[ties]
                # 1.18 is the median length of a unit normal vector in the plane.
                self._noise_factor = float(np.clip(np.median(misfit) / 1.18, 0.7, 5.0))
        return self._step(self._weights())

    def held_out(self) -> np.ndarray:
        """Each tie's misfit, in metres, against a solve that left out its part of the line.

        Whole parts are left out, because neighbouring ties share pixels and so share errors.
        """
        fold = (self.first.sites.distance // self.model.knot_m).astype(np.intp) % _FOLDS
        fold[self.tie_count :] = -1
        solved, weights, misfit = self.unknowns, self._weights(), np.zeros(len(fold))
        linearised = self._linearise()
        for index in range(_FOLDS):
            self._step(np.where(fold == index, 0, weights), linearised)
            misfit[fold == index] = np.abs(self.residuals(self.applied))[fold == index]
        self.unknowns = solved
        return misfit[: self.tie_count]

    @property
    def _sigma(self) -> np.ndarray:
        is_tie = np.arange(len(self._stated_sigma)) < self.tie_count
        return self._stated_sigma * np.where(is_tie, self._noise_factor, 1)

    def _weights(self) -> np.ndarray:
        misfit = np.abs(self.residuals(self.unknowns)) / self._sigma
        return self.used / (self._sigma**2 * (1 + misfit**2 / 6))

    def _linearise(self) -> tuple[sparse.csr_array, np.ndarray]:
        half_misfit = self.residuals(self.unknowns) / 2
        self.first.follow(self.unknowns, half_misfit)
        self.second.follow(self.unknowns, -half_misfit[: self.tie_count])
        second = self.second.jacobian(self.unknowns)
        second.resize(self.first.shift.shape)
        jacobian = self.first.jacobian(self.unknowns) - second
        observed = jacobian @ self.unknowns - self.residuals(self.unknowns)
        return (
            sparse.vstack([jacobian.real, jacobian.imag], "csr"),
            np.r_[observed.real, observed.imag],
        )

    def _step(
        self, weights: np.ndarray, linearised: tuple[sparse.csr_array, np.ndarray] | None = None
    ) -> Posterior:
        jacobian, observed = linearised or self._linearise()
        coarse = np.array([band.knots >= self.finest_knots for band in BANDS])
        prior_sigma = np.r_[self.common_sigma, self._drift_sigma * coarse[self.model.band]]
        posterior = Posterior(jacobian, np.tile(weights, 2), prior_sigma, len(Common))
        self.unknowns = posterior.solve(observed)
        return posterior

    def _learn_drift(self, posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        """MacKay's evidence update: the size of each band over the survey, and of each unknown.

        A band's variance is its estimates' sum of squares over the number that the ties fix.
        """
        band, line = self.model.band, self.model.line
        squares = self.unknowns[len(Common) :] ** 2
        simulated = posterior.simulate(_DRAWS)[1][len(Common) :]
        fixed = (simulated**2).mean(axis=1) / self._drift_sigma**2
        # A little weight on the old value keeps a band that the ties cannot see where it was.
        variance = (np.bincount(band, squares) + self._band_sigma**2 / 2) / (
            np.bincount(band, fixed) + 1 / 2
        )
        variance = np.maximum(variance, [(band.sigma / 300) ** 2 for band in BANDS])
        group = band * (line.max() + 1) + line
        pooling = np.where(band == 0, _OFFSET_POOLING, _POOLING)
        own = (np.bincount(group, squares)[group] + pooling * variance[band]) / (
            np.bincount(group, fixed)[group] + pooling
        )
        return np.sqrt(variance), np.sqrt(own)
