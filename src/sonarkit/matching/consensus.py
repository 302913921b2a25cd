"""What the keypoint methods share once they have matches: the fit, and reasons to distrust it."""

import numpy as np
from scipy.spatial import KDTree

from sonarkit.matching.registration import Registration, Search, rotation_deg_of, scale_of
from sonarkit.matching.resampling import apply_matrix, grid_points

FEATURELESS = "an image shows too few features to match on"
NO_AGREEMENT = (
    "too few features agree on one position; the images may show different ground, "
    'or be lit from opposite sides, which method "dense" copes with best'
)
AMBIGUOUS = (
    "more than one position fits, as on seabed that is bare or repeats itself; "
    "give a smaller largest shift"
)

_TIE_SIGMA_PX = 2.0
_USUAL_STRETCH = 0.03
_MAX_STRETCH = 0.15
_MAX_EXPECTED_ERROR_PX = 4.0
_SAME_FEATURE_PX = 16


def fit_matrix(a: np.ndarray, b: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The affine from points `a` to `b`, which stays a similarity unless the points insist."""
    terms = _terms(a)
    weighted = terms.conj().T * weights
    return as_matrix(*np.linalg.solve(weighted @ terms + _prior(), weighted @ (b @ [1, 1j])))


def as_matrix(shift: complex, turn: complex, stretch: complex = 0) -> np.ndarray:
    """With points as complex numbers, an affine is shift + turn * z + stretch * conj(z)."""
    columns = np.array([turn + stretch, 1j * (turn - stretch), shift])
    return np.array([columns.real, columns.imag, [0, 0, 1]])


def distinct(points: np.ndarray, apart_px: float = _SAME_FEATURE_PX) -> np.ndarray:
    """Indices of the points that have no earlier, kept point within `apart_px`."""
    kept = np.ones(len(points), bool)
    for index, near in enumerate(KDTree(points).query_ball_point(points, apart_px)):
        if kept[index]:
            kept[near] = False
            kept[index] = True
    return np.flatnonzero(kept)


def conclude(
    method: str,
    images: tuple[np.ndarray, np.ndarray],
    search: Search,
    matrix: np.ndarray,
    ties: tuple[np.ndarray, np.ndarray],
    confidence: float,
) -> Registration:
    """The result, unless the fit breaks the limits of the search or rests on one small spot."""
    a, b = (points.astype(np.float64) for points in ties)
    shape = images[0].shape
    if not _within(search, matrix, a, b):
        reason = "the best fit lies outside the allowed rotation, shift or scale; widen the limits"
        return Registration.declined(reason, method, shape)
    overlap = _overlap(matrix, *images)
    if not len(overlap) or _expected_error_px(a[distinct(a)], overlap) > _MAX_EXPECTED_ERROR_PX:
        reason = "the features that agree lie in one spot or on one line, which fixes too little"
        return Registration.declined(reason, method, shape)
    misfit = np.sum((apply_matrix(matrix, a) - b) ** 2) / max(2 * len(a) - 6, 1)
    sigma_px = np.full(len(a), max(np.sqrt(misfit), 0.1))
    return Registration(True, "", method, shape, matrix, a, b, sigma_px, confidence)


def _terms(points: np.ndarray) -> np.ndarray:
    z = points @ [1, 1j]
    return np.stack([np.ones_like(z), z, z.conj()], axis=1)


def _prior() -> np.ndarray:
    return np.diag([1e-9, 1e-6, (_TIE_SIGMA_PX / _USUAL_STRETCH) ** 2])


def _within(search: Search, matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> bool:
    """The limits have a little slack, so that an answer right at one is not lost to noise."""
    longest, shortest = np.linalg.svd(matrix[:2, :2], compute_uv=False)
    limit = 1.02 + search.max_scale_change
    shift_px = np.median(np.linalg.norm(b - a, axis=1))
    return bool(
        np.linalg.det(matrix) > 0
        and longest - shortest <= _MAX_STRETCH * (longest + shortest)
        and 1 / limit <= scale_of(matrix) <= limit
        and abs(rotation_deg_of(matrix)) <= search.max_rotation_deg + 1
        and (search.max_shift_px is None or shift_px <= search.max_shift_px + 2)
    )


def _overlap(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A coarse grid of A's points at which both images have data."""
    grid = grid_points(np.arange(0, a.shape[1], 8), np.arange(0, a.shape[0], 8))
    points = grid[np.isfinite(a[::8, ::8])]
    moved = np.rint(apply_matrix(matrix, points)).astype(int)
    inside = ((moved >= 0) & (moved < b.shape[::-1])).all(axis=1)
    return points[inside][np.isfinite(b[moved[inside, 1], moved[inside, 0]])]


def _expected_error_px(ties: np.ndarray, overlap: np.ndarray) -> float:
    """The fit's uncertainty that a quarter of the overlap exceeds, from where the ties lie."""
    known, wanted = _terms(ties), _terms(overlap)
    covariance = np.linalg.inv(known.conj().T @ known + _prior())
    leverage = np.einsum("ni,ij,nj->n", wanted, covariance, wanted.conj()).real
    return _TIE_SIGMA_PX * float(np.sqrt(np.quantile(leverage, 0.75)))
