"""Every matcher on the same pairs. A part that ends in a method's name scores only that method."""

import tempfile
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

import sonarkit
from benchmarks._common import print_table, race
from benchmarks._pairs import FEATURED, TO_DECLINE, real_cases, simulated_case
from sonarkit.matching import METHODS
from sonarkit.matching.keypoints import DETECTORS, inner_mask, opencv_features
from sonarkit.matching.phase_congruency import phase_congruency
from sonarkit.matching.resampling import apply_matrix, resample
from sonarkit.report.pictures import to_display
from sonarkit.threads import parallel_map

REGISTERED_PX, PRECISE_PX = 10, 3
GROUPS = {"dense": ["dense"], "phase-cnn": ["phase-cnn"], "classic": ["sift", "orb", "brisk"]}
# Pairs in each set: opposite looks aligned, the same turned, one look aligned, unrelated, and
# each kind to decline. Smaller sets are the first pairs of the larger ones.
COUNTS = {
    "dense": (204, 204, 24, 300, 12),
    "phase-cnn": (24, 0, 12, 12, 3),
    "classic": (24, 12, 12, 12, 3),
}
SIMULATED_COLUMNS = ["Within 3 px", "3 to 10 px", "Wrong", *FEATURED]
REAL_COLUMNS = ["Registered", "Same look", "Opposite looks", "Median error, px", "Wrong"]


def error_of(case, **options):
    return case.error_px(sonarkit.match(case.a, case.b, **options))


def share(passed):
    return f"{np.sum(passed)} of {len(passed)}"


def wrong(errors):
    return int(np.sum(np.isfinite(errors) & (errors > REGISTERED_PX)))


def real_scores(cases, **options):
    return real_cells(cases, np.array(parallel_map(partial(error_of, **options), cases)))


def real_cells(cases, errors):
    """The cells of `REAL_COLUMNS`. The median is over the registered pairs."""
    registered, same = errors <= REGISTERED_PX, np.array([c.look == "same" for c in cases])
    median = f"{np.median(errors[registered]):.1f}" if registered.any() else ""
    shares = map(share, (registered, registered[same], registered[~same]))
    return [*shares, median, wrong(errors)]


def real(group):
    """The 24 real pairs, with no prior. Registered: the marks' median error is at most 10 px."""
    print_table(
        ["Method", "Pairs", *REAL_COLUMNS],
        (
            [method, folder, *real_scores(list(real_cases(folder)), method=method)]
            for folder in ("aligned", "turned")
            for method in GROUPS[group]
        ),
    )


def plain_opencv_error(name, case):
    features = []
    for image in (case.a, case.b):
        blurred = cv2.GaussianBlur(image, (0, 0), 1.8)
        mask = inner_mask(np.isfinite(blurred))
        features.append(opencv_features(name).detectAndCompute(to_display(blurred), mask))
    (keypoints_a, descriptors_a), (keypoints_b, descriptors_b) = features
    if min(len(keypoints_a), len(keypoints_b)) < 2:
        return np.inf
    matcher = cv2.BFMatcher(cv2.NORM_L2 if name == "sift" else cv2.NORM_HAMMING)
    ties = [
        (keypoints_a[best.queryIdx].pt, keypoints_b[best.trainIdx].pt)
        for best, second in matcher.knnMatch(descriptors_a, descriptors_b, 2)
        if best.distance < 0.85 * second.distance
    ]
    if len(ties) < 3:
        return np.inf
    a, b = np.array(ties).transpose(1, 0, 2).copy()
    fit = cv2.estimateAffinePartial2D(a, b, ransacReprojThreshold=4, maxIters=20_000)[0]
    if fit is None:
        return np.inf
    return np.median(np.hypot(*(case.points_a @ fit[:, :2].T + fit[:, 2] - case.points_b).T))


def real_opencv():
    """The real aligned pairs by OpenCV alone: blur, stretch, ratio test, RANSAC, no declining."""
    cases = list(real_cases("aligned"))
    print_table(
        ["Method", *REAL_COLUMNS],
        (
            [name, *real_cells(cases, np.array([plain_opencv_error(name, c) for c in cases]))]
            for name in GROUPS["classic"]
        ),
    )


def errors_by_method(group, make_case, count):
    def score(index):
        case = make_case(index)
        return [error_of(case, method=method) for method in GROUPS[group]]

    return zip(GROUPS[group], np.transpose(parallel_map(score, range(count))), strict=True)


def simulated_cells(errors):
    precise = errors <= PRECISE_PX
    rough = int(np.sum(~precise & (errors <= REGISTERED_PX)))
    return [share(precise), rough, wrong(errors), *precise.reshape(-1, len(FEATURED)).sum(0)]


def simulated(group):
    """Held-out 512 x 512 pairs, with no prior: how many are within 3 px, and on which seabed."""
    sets = {
        "opposite looks, aligned": partial(simulated_case, turned=False),
        "opposite looks, turned": partial(simulated_case, turned=True),
        "same look, aligned": partial(simulated_case, turned=False, look="same"),
    }
    print_table(
        ["Method", "Pairs", *SIMULATED_COLUMNS],
        (
            [method, name, *simulated_cells(errors)]
            for (name, make_case), count in zip(sets.items(), COUNTS[group], strict=False)
            if count
            for method, errors in errors_by_method(group, make_case, count)
        ),
    )


@lru_cache(maxsize=32)
def either_look(index):
    look = "same" if index // len(FEATURED) % 2 else "opposite"
    return simulated_case(index, turned=False, look=look)


def unrelated_case(index):
    """Two places with one kind of seabed, lit alike in half of the pairs."""
    return replace(either_look(index), b=either_look(index + 2 * len(FEATURED)).b)


def declining(group):
    """How many simulated pairs that fix no position are accepted."""
    unrelated, each_kind = COUNTS[group][3:]
    sets = {"Unrelated": (unrelated_case, unrelated)}
    for kind in TO_DECLINE:
        sets[kind.capitalize()] = (
            partial(simulated_case, turned=False, look="same", kinds=[kind]),
            each_kind,
        )
    rows = defaultdict(list)
    for make_case, count in sets.values():
        for method, errors in errors_by_method(group, make_case, count):
            rows[method].append(share(np.isfinite(errors)))
    print_table(["Method", *sets], ([method, *cells] for method, cells in rows.items()))


def despeckling(group):
    """The real aligned pairs, after the default despeckler."""
    cases = [
        replace(case, a=sonarkit.despeckle(case.a), b=sonarkit.despeckle(case.b))
        for case in real_cases("aligned")
    ]
    rows = ([method, *real_scores(cases, method=method)] for method in GROUPS[group])
    print_table(["Method", *REAL_COLUMNS], rows)


def detectors():
    """Zhou et al.'s Fig. 8: the network with the other detectors, on the real aligned pairs."""
    cases = list(real_cases("aligned"))
    print_table(
        ["Detector", *REAL_COLUMNS],
        ([d, *real_scores(cases, method="phase-cnn", detector=d)] for d in DETECTORS[1:]),
    )


def aligned_by_marks(case):
    ones = np.ones(len(case.points_a))
    affine = np.linalg.lstsq(np.column_stack([case.points_a, ones]), case.points_b)[0].T
    matrix = np.vstack([affine, [0, 0, 1]])
    return case.a, resample(case.b, partial(apply_matrix, matrix), case.a.shape)


def fitting():
    """Fit on the real pairs between lines 170 and 171, and score on the other pairs."""
    from sonarkit.training.patch_fitting import fit_pairs

    cases = list(real_cases("aligned"))
    lines = ("170_171", "171_170")
    taught = [aligned_by_marks(case) for case in cases if case.name.startswith(lines)]
    others = [case for case in cases if not case.name.startswith(lines)]
    rows = [["shipped", "", *real_scores(others, method="phase-cnn")]]
    with tempfile.TemporaryDirectory() as folder:
        for name in ("shipped, then fitted", "fitted from scratch"):
            weights = Path(folder) / f"{name}.onnx"
            fitted = fit_pairs(taught, weights, from_scratch="scratch" in name)
            accuracy = f"{fitted.test_before:.0%} to {fitted.test:.0%}"
            rows.append([name, accuracy, *real_scores(others, method="phase-cnn", weights=weights)])
    print_table(["Weights", "Test slices right", *REAL_COLUMNS], rows)


def opencv_sift(a, b):
    sift = cv2.SIFT_create()
    return cv2.BFMatcher().knnMatch(*(sift.detectAndCompute(i, None)[1] for i in (a, b)), 2)


def speed():
    """Seconds for a 512 x 512 pair of each seabed, beside OpenCV's SIFT detect-and-match."""
    seconds = defaultdict(list)
    for index in range(len(FEATURED)):
        aligned, turned = (simulated_case(index, turned=turned) for turned in (False, True))
        match = partial(sonarkit.match, aligned.a, aligned.b, max_rotation_deg=5)
        entrants = {
            "OpenCV's SIFT": partial(opencv_sift, to_display(aligned.a), to_display(aligned.b)),
            **{f"{method}, aligned": partial(match, method=method) for method in METHODS},
            "dense, any rotation": partial(sonarkit.match, turned.a, turned.b),
        }
        for name, taken in race(entrants, repeats=1).items():
            seconds[name].append(taken)
    peer = np.mean(seconds["OpenCV's SIFT"])
    print_table(
        ["Method", "Mean", "Slowest", "Mean, times OpenCV's SIFT"],
        (
            [name, np.mean(times), max(times), np.mean(times) / peer]
            for name, times in seconds.items()
        ),
    )


def speed_phase_cnn():
    """Seconds for each real aligned pair."""
    calls = {c.name: partial(error_of, c, method="phase-cnn") for c in real_cases("aligned")}
    times = list(race(calls, repeats=1).values())
    print_table(["Median", "Slowest"], [[float(np.median(times)), max(times)]])


def speed_phase_congruency():
    """Seconds for 4 scales and 6 orientations, and the largest difference in either moment."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It asks for pyfftw.
        from phasepack import phasecong

    rows = []
    for side in (512, 1024):
        image = to_display(simulated_case(0, turned=False, side=side).a).astype(float)
        theirs = partial(phasecong, image, 4, 6, 3, 1.6, 0.75, 1.0, 0.5, 3.0)
        slow, quick = race({0: theirs, 1: partial(phase_congruency, image)}, repeats=3).values()
        ours = phase_congruency(image)
        gap = np.abs(np.subtract(theirs()[:2], [ours.maximum, ours.minimum])).max()
        rows.append([f"{side} x {side}", slow, quick, slow / quick, gap])
    print_table(["Image", "phasepack", "sonarkit", "Times as fast", "Largest difference"], rows)


def for_group(part, group):
    bound = partial(part, group)
    bound.__name__, bound.__doc__ = f"{part.__name__}_{group}", part.__doc__
    return bound


PARTS = [
    *(for_group(part, g) for part in (real, simulated, declining, despeckling) for g in GROUPS),
    real_opencv,
    detectors,
    fitting,
    speed,
    speed_phase_cnn,
    speed_phase_congruency,
]
