"""Sparse linear least squares with a Gaussian prior on every unknown."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu


class Posterior:
    """The factorised normal equations of `jacobian @ x = observed`.

    Args:
        weights: One over each observation's variance; 0 leaves it out.
        prior_sigma: Of each unknown, around zero; 0 holds it at zero.
        shared: How many leading unknowns touch most observations. They are eliminated last, as
            a small dense block, so that they do not fill the sparse factor.
    """

    def __init__(
        self, jacobian: sparse.csr_array, weights: np.ndarray, prior_sigma: np.ndarray, shared: int
    ) -> None:
        self._root_weights = np.sqrt(weights)
        self._prior_sigma = prior_sigma
        # In units of the priors the system is well conditioned, whatever the unknowns measure.
        scaled = jacobian.copy()
        scaled.data *= np.repeat(self._root_weights, np.diff(scaled.indptr))
        scaled.data *= prior_sigma[scaled.indices]
        scaled.eliminate_zeros()
        self._scaled = scaled
        dense, rest = scaled[:, :shared].toarray(), scaled[:, shared:]
        # With nothing dropped it is exact. `splu` would reserve seven times the memory it needs.
        self._factor = spilu(
            (rest.T @ rest + sparse.eye_array(rest.shape[1])).tocsc(),
            drop_tol=0.0,
            drop_rule="basic",
            fill_factor=5,
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
        coupling = rest.T @ dense
        self._response = self._factor.solve(coupling)
        self._shared_covariance = np.linalg.inv(
            dense.T @ dense + np.eye(shared) - coupling.T @ self._response
        )

    @property
    def shared_sigma(self) -> np.ndarray:
        """The standard deviation of each shared unknown, given the observations."""
        variance = np.diag(self._shared_covariance)
        return np.sqrt(variance) * self._prior_sigma[: len(variance)]

    def solve(self, observed: np.ndarray) -> np.ndarray:
        return self._prior_sigma * self._solve((self._root_weights * observed)[:, None])[:, 0]

    def simulate(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Unknowns drawn from the prior, and their estimates from noisy observations of them.

        Both are [unknown, draw]. Their difference is a draw of the estimate's error. The draws
        are always the same, so that results repeat.
        """
        rng = np.random.default_rng(0)
        rows, columns = self._scaled.shape
        truth = rng.standard_normal((columns, count))
        estimate = self._solve(self._scaled @ truth + rng.standard_normal((rows, count)))
        return truth * self._prior_sigma[:, None], estimate * self._prior_sigma[:, None]

    def _solve(self, observed: np.ndarray) -> np.ndarray:
        first, rest = np.split(self._scaled.T @ observed, [len(self._shared_covariance)])
        shared = self._shared_covariance @ (first - self._response.T @ rest)
        return np.vstack([shared, self._factor.solve(rest) - self._response @ shared])
