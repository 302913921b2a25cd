"""The dense matcher alone: another simulator, real images, large ones, and its confidence."""

import tempfile
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.optimize import minimize
from scipy.special import expit

import sonarkit
from benchmarks._common import data_folder, print_table, race, run_capped
from benchmarks._pairs import FEATURED, TO_DECLINE, simulated_case
from benchmarks._plain_renderer import plain_case
from benchmarks.matching import REGISTERED_PX, SIMULATED_COLUMNS, error_of, share, simulated_cells
from sonarkit.matching.dense.attempts import attempts
from sonarkit.matching.registration import Search
from sonarkit.simulation import make_seabed, render
from sonarkit.threads import parallel_map

_CALIBRATION_SEED = 7
_CALIBRATION_PAIRS = 900
_FOLDS = 5
_SWATH_PX = 512
_TOLD_ALIGNED = ("aligned, within 5 degrees", False, {"max_rotation_deg": 5})


def _print_scores(make_case, count, sets):
    def row(name, turned, prior):
        errors = np.array(
            parallel_map(lambda i: error_of(make_case(i, turned=turned), **prior), range(count))
        )
        return [name, *simulated_cells(errors)]

    print_table(["Pairs", *SIMULATED_COLUMNS], (row(*each) for each in sets))


def with_prior():
    """The matching benchmark's aligned pairs of opposite looks, when told that they are aligned."""
    _print_scores(simulated_case, 204, [_TOLD_ALIGNED])


def other_simulator():
    """512 x 512 opposite looks from a second renderer, with no layover and no artefacts."""
    _print_scores(plain_case, 48, [_TOLD_ALIGNED, ("turned", True, {})])


def ties():
    """How far ties lie from the truth along each axis, on 24 aligned pairs of each look."""

    def misses(index, look):
        case = simulated_case(index, turned=False, look=look)
        found = sonarkit.match(case.a, case.b, max_rotation_deg=5)
        miss = found.points_b - LinearNDInterpolator(case.points_a, case.points_b)(found.points_a)
        return np.column_stack([np.abs(miss).ravel(), found.sigma_px.repeat(2)])

    rows = []
    for look in ("same", "opposite"):
        table = np.vstack(parallel_map(partial(misses, look=look), range(24)))
        miss, sigma = table[np.isfinite(table[:, 0])].T
        rows.append([look, np.median(miss), np.median(sigma), f"{np.mean(miss < 2 * sigma):.0%}"])
    print_table(["Look", "Median error, px", "Median sigma, px", "Within two sigma"], rows)


def real_images():
    """Every pair of the labelled images, and every pair of the odd-numbered SAS crops."""
    folder = data_folder() / "images"
    sets = {
        "labelled": sorted((folder / "labelled").glob("*.jpg")),
        "sas": sorted((folder / "sas").glob("*.*g"))[1::2],
    }
    rows = []
    for name, paths in sets.items():
        images = {path.stem: _at_most(sonarkit.read(path).values, 500) for path in paths}
        pairs = list(combinations(images, 2))
        found = parallel_map(
            lambda pair, i=images: sonarkit.match(i[pair[0]], i[pair[1]]).ok, pairs
        )
        accepted = [" and ".join(pair) for pair, ok in zip(pairs, found, strict=True) if ok]
        rows.append([name, len(pairs), ", ".join(accepted) or "none"])
    print_table(["Images", "Pairs", "Accepted"], rows)


def _at_most(image, side):
    scale = min(side / np.sqrt(image.size), 1)
    return cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA)


def _mosaics(side):
    """One seabed from the west and from the east, each rendered a swath at a time."""
    seabed = make_seabed(["boulders", "patches", "trawl"], (side, side), size=1.3, seed=3)

    def swath(look_deg, left):
        centre_m = np.array([left + (_SWATH_PX - 1) / 2, (side - 1) / 2]) * seabed.pixel_m
        shape, seed = (side, _SWATH_PX), [look_deg, left]
        return render(
            seabed, look_deg=look_deg, shape=shape, centre_m=tuple(centre_m), seed=seed
        ).image

    lefts = range(0, side, _SWATH_PX)
    return (np.hstack(parallel_map(partial(swath, look), lefts)) for look in (90, 270))


def _cut(image, shape, centre, turn_deg, scale=1.0):
    """A turned part of `image`, and the map from that part to the image."""
    matrix = cv2.getRotationMatrix2D((0, 0), turn_deg, scale)
    matrix[:, 2] = centre - matrix[:, :2] @ np.array(shape[::-1]) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, shape[::-1], flags=flags, borderValue=np.nan), matrix


def large():
    """Opposite looks. The first row is the whole command, reading and writing included."""
    a, other = _mosaics(5632)
    a = a[:4096, :4096]
    b, _ = _cut(other, (4096, 4096), (3000, 2800), 127, 1.1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "a.npy", a), np.save(folder / "b.npy", b)
        cost = run_capped("match", folder / "a.npy", folder / "b.npy", "-o", folder / "out")
    rows = [["Two 4096 x 4096 images, any rotation", *cost, ""]]
    for side, turn_deg, limit_deg in ((2048, 2, 5), (2048, 40, 180), (4096, 2, 5)):
        strip, matrix = _cut(other, (200, 512), (900, 1300), turn_deg)
        locate = partial(sonarkit.match, strip, a[:side, :side], max_rotation_deg=limit_deg)
        found = []
        seconds = race({0: lambda: found.append(locate())}, repeats=1)[0]  # noqa: B023
        middle = np.array([256.0, 100.0])
        error = np.hypot(*(found[0].transform(middle) - matrix @ [*middle, 1]))
        task = f"A 512 x 200 strip in {side} x {side}, within {limit_deg} degrees"
        rows.append([task, f"{seconds:.1f}", "", f"{error:.1f}"])
    print_table(["Task", "Seconds", "Peak GB", "Error, px"], rows)


def calibration_case(index):
    """A pair from either simulator, of any size and look. Without points, nothing is right."""
    rng = np.random.default_rng([_CALIBRATION_SEED, index, 5])
    ours = rng.random() < 0.7
    kinds = [*FEATURED, "ripples", "stones", *(["mottled", "seagrass"] if ours else [])]
    kind = str(rng.choice(TO_DECLINE if rng.random() < 0.1 else kinds))
    options = {
        "turned": bool(rng.random() < 0.4),
        "look": "same" if rng.random() < 0.35 else "opposite",
        "kinds": [kind],
        "side": int(rng.choice([192, 256, 320, 384, 448])),
        "seed": _CALIBRATION_SEED,
    }
    make = simulated_case if ours else plain_case
    case = make(index, **options)
    if kind in TO_DECLINE:
        case = replace(case, points_a=np.empty((0, 2)))
    elif rng.random() < 0.35:
        other = make(index + 10**6, **options).b
        case = replace(case, name=f"unrelated {kind}", b=other, points_a=np.empty((0, 2)))
    return case, Search(180 if options["turned"] or rng.random() < 0.2 else 5)


def _attempt_rows(index):
    case, search = calibration_case(index)
    rows = []
    for attempt in attempts(case.a, case.b, search):
        if attempt.evidence is None:
            continue
        misses = np.hypot(
            *(attempt.comparison.fit(case.points_a) - case.points_b[: len(case.points_a)]).T
        )
        evidence = attempt.evidence
        rows.append([index, len(misses) and np.median(misses) <= REGISTERED_PX, *evidence.terms])
        # A fit as clear as this is never followed by another attempt in use.
        if evidence.lead > 9 and max(evidence.rival, evidence.twin) < 0.5:
            break
    return rows


def _fit_logistic(terms, right):
    signed = np.where(right, 1, -1)[:, None] * terms

    def cost(weights):
        return np.logaddexp(0, -signed @ weights).sum() + 0.02 * weights[1:] @ weights[1:]

    return minimize(cost, np.zeros(terms.shape[1])).x


def calibration():
    """Fit the verdict's weights on development pairs, and cross-validate the confidence."""
    rows = parallel_map(_attempt_rows, range(_CALIBRATION_PAIRS))
    table = np.array([row for case in rows for row in case])
    fold, right, terms = table[:, 0] % _FOLDS, table[:, 1] > 0, table[:, 2:]
    print(f"WEIGHTS = {tuple(_fit_logistic(terms, right).round(2).tolist())}\n")
    confidence = np.empty(len(table))
    for held in (fold == k for k in range(_FOLDS)):
        confidence[held] = expit(terms[held] @ _fit_logistic(terms[~held], right[~held]))
    edges = (0, 0.1, 0.5, 0.8, 0.95, 0.99, 1)
    bands = np.digitize(confidence, edges[1:-1])
    print_table(
        ["Confidence", "Mean", "Right"],
        (
            [
                f"{edges[k]} to {edges[k + 1]}",
                confidence[bands == k].mean(),
                share(right[bands == k]),
            ]
            for k in range(len(edges) - 1)
        ),
    )


PARTS = [with_prior, other_simulator, ties, real_images, large, calibration]
