"""Shadows and highlights against known labels, and contacts against known objects."""

import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import sonarkit
from benchmarks._common import data_folder, print_table, race
from benchmarks._scenes import SCORING_SEED, SEABEDS, drawn_scene, marched_survey, rendered_scene
from sonarkit.contacts import find_objects, find_sightings
from sonarkit.correction import correct
from sonarkit.despeckling import METHODS
from sonarkit.model import BACKGROUND, HIGHLIGHT, SHADOW
from sonarkit.segmentation import segment_image
from sonarkit.segmentation.level import seabed_level
from sonarkit.simulation.survey import NavigationErrors, lay_lines, simulate_survey

SETS = {
    "Rendered, default sonar": rendered_scene,
    "Rendered, varied sonars": partial(rendered_scene, varied=True),
    "Drawn": drawn_scene,
}
SURVEYED = {"Flat": "flat", "Patchy": "patches", "Rippled": "ripples"}
MIN_HEIGHT_M = 0.3


def scenes():
    """IoU over the pooled pixels of 24 scenes (8 for the sizes), at 1 to 4 looks.

    "Empty" is the mean share of pixels marked in 12 scenes without objects.
    """
    rows = []
    for name, make in SETS.items():
        for number, seabed in enumerate(SEABEDS):
            full = [make(100 * number + i, seabed) for i in range(24)]
            empty = [make(100 * number + i, seabed, objects=0)[0] for i in range(24, 36)]
            marked = np.stack([sonarkit.segment(image) for image in empty])
            shares = (f"{np.mean(marked == label):.3%}" for label in (SHADOW, HIGHLIGHT))
            rows.append([name, seabed, *_ious(sonarkit.segment, full), *shares])
    for name, radius_px, objects in (("8 px objects", 4, 6), ("160 px objects", 80, 2)):
        full = [
            drawn_scene(i, SEABEDS[i // 2], radius_px=radius_px, objects=objects) for i in range(8)
        ]
        rows.append([f"Drawn, {name}", "all four", *_ious(sonarkit.segment, full), "", ""])
    print_table(["Scenes", "Seabed", "Shadow", "Highlight", "Empty: shadow", "highlight"], rows)


def methods():
    """Shadow / highlight IoU for each despeckler, and for two methods without the network.

    Each set is 32 scenes over the four seabeds. Multi-Otsu and the thresholds follow the default
    despeckler; the thresholds are the best for each set, chosen with the answers.
    """
    sets = [[make(i, SEABEDS[i // 8]) for i in range(32)] for make in SETS.values()]
    entrants = {
        f"sonarkit, despeckler {name}": partial(sonarkit.segment, despeckler=name)
        for name in (*METHODS, "none")
    }
    scores = {name: [_ious(label, each) for each in sets] for name, label in entrants.items()}
    scores["Thresholds on the local level"] = [_best_thresholds(each) for each in sets]
    scores["Multi-Otsu"] = [_ious(_multi_otsu, each) for each in sets]
    rows = ([name, *map(" / ".join, pairs)] for name, pairs in scores.items())
    print_table(["Method", *SETS], rows)


def labelled():
    """Shadow IoU on the 14 labelled real images, over their classes 1, 3 and 4."""
    folder = data_folder() / "images" / "labelled"
    paths = sorted(folder.glob("*.jpg"))
    images = [sonarkit.read(path).values for path in paths]
    masks = [np.array(Image.open(folder / "masks" / f"{path.stem}.png")) for path in paths]
    entrants = {
        f"sonarkit, despeckler {name}": partial(sonarkit.segment, despeckler=name)
        for name in (*METHODS, "none")
    }
    rows = []
    for name, label in (entrants | {"Multi-Otsu": _multi_otsu}).items():
        counts = np.array(
            [
                _overlap((label(image) == SHADOW) & np.isin(mask, (1, 3, 4)), mask == 4)
                for image, mask in zip(images, masks, strict=True)
            ]
        )
        ious = np.divide(*counts.sum(axis=0)), np.divide(*counts.T).mean()
        rows.append([name, *(f"{iou:.3f}" for iou in ious)])
    print_table(["Method", "Pooled pixels", "Mean of images"], rows)


def effigy():
    """The 46 real tiles of an effigy. It is found if an object's middle lies in its mask's hull."""
    folder = data_folder() / "images" / "effigy"
    tiles = []
    for path in sorted(folder.glob("*.png")):
        mask = np.array(Image.open(folder / "masks" / path.name).convert("L"))
        hull = cv2.convexHull(cv2.findNonZero(mask))
        objects = find_objects(segment_image(sonarkit.read(path)))
        hits = [o for o in objects if cv2.pointPolygonTest(hull, (o.x, o.y), False) >= 0]
        first = bool(hits) and hits[0] is objects[0]
        tiles.append([bool(hits), any(o.shadow for o in hits), first, len(objects) - len(hits)])
    *counts, others = np.sum(tiles, axis=0)
    shares = [f"{count} of {len(tiles)} ({count / len(tiles):.0%})" for count in counts]
    header = ["Found", "With its shadow", "Ranked first", "Other objects a tile"]
    print_table(header, [[*shares, f"{others / len(tiles):.1f}"]])


def surveys(seed=SCORING_SEED):
    """Contacts from `sonarkit.survey`, on three surveys of two 120 m lines for each row.

    Each has 24 objects, 40 m range, and the simulator's usual fish, surface return, stripes and
    dropouts. Objects of 0.3 m and more count. A second contact on one object is a false one.
    """
    simulate = partial(simulate_survey, paths=lay_lines(lines=2), objects=24)
    rows = {name: partial(simulate, seabed=seabed) for name, seabed in SURVEYED.items()}
    rows["Boulders, 8 m layback"] = partial(simulate, errors=NavigationErrors(8))
    _score_surveys(rows, [{"looks": looks} for looks in (1, 1.5, 3)], seed)


def marched(seed=SCORING_SEED):
    """The same from a second simulator, with 20 small and dull objects in each survey.

    Its three sonars have ranges of 50, 30 and 75 m, and pings 0.15, 0.1 and 0.25 m apart.
    """
    names = "range_m", "samples", "altitude_m", "step_m", "looks"
    sonars = (50, 1024, 10, 0.15, 1), (30, 500, 4, 0.1, 2), (75, 750, 12, 0.25, 3)
    rows = {name: partial(marched_survey, seabed=seabed) for name, seabed in SURVEYED.items()}
    _score_surveys(rows, [dict(zip(names, sonar, strict=True)) for sonar in sonars], seed)


def wreck():
    """The best three contacts of `sonarkit.survey` on the real `wreck.xtf`."""
    with tempfile.TemporaryDirectory() as folder:
        contacts = sonarkit.survey([data_folder() / "logs" / "wreck.xtf"], folder).contacts
    rows = [
        [
            f"{contact.name} of {len(contacts)}",
            f"{contact.sightings[0].ping:.0f}, {contact.sightings[0].across_m:+.1f} m",
            f"{contact.length_m:.1f} x {contact.width_m:.1f} m",
            f"{'at least ' * contact.height_is_lower_bound}{contact.height_m:.2f} m",
            f"{contact.score:.2f}",
        ]
        for contact in contacts[:3]
    ]
    print_table(["Contact", "Ping, range", "Size", "Height", "Score"], rows)


def speed():
    """One 300 m line over boulders, 3 million samples, on one core."""
    sonarkit.set_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        truth = simulate_survey(folder, lay_lines(lines=1, length_m=300))
        raw = correct(sonarkit.read(truth.logs[0]))
    despeckled = sonarkit.despeckle(raw)
    find_sightings(raw, despeckled, file="line")
    start = time.process_time()
    sightings = find_sightings(raw, despeckled, file="line")
    seconds = {f"Segmenting, and measuring {len(sightings)} objects": time.process_time() - start}
    seconds |= race(
        {
            "`sonarkit.segment`, with its despeckler": lambda: sonarkit.segment(raw.samples),
            "Multi-Otsu, with the same": lambda: _multi_otsu(raw.samples),
        }
    )
    rows = ([name, 1e6 * spent / raw.samples.size] for name, spent in seconds.items())
    print_table(["Work", "Seconds a million samples"], rows)


def _overlap(found, wanted):
    return np.sum(found & wanted), np.sum(found | wanted)


def _ious(label, scenes):
    pairs = [(label(image), truth) for image, truth in scenes]
    return [
        f"{_pooled_iou((found == kind, truth == kind) for found, truth in pairs):.3f}"
        for kind in (SHADOW, HIGHLIGHT)
    ]


def _pooled_iou(masks):
    return np.divide(*np.sum([_overlap(*pair) for pair in masks], axis=0))


def _multi_otsu(image):
    from skimage.filters import threshold_multiotsu

    smooth = sonarkit.despeckle(image)
    return np.digitize(smooth, threshold_multiotsu(smooth[np.isfinite(smooth)]))


def _best_thresholds(scenes):
    """The classical design: divide out the local level, cut both tails, drop small regions."""
    ratios = [(sonarkit.despeckle(image) / seabed_level(image), truth) for image, truth in scenes]

    def large(mask):
        _, regions, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        return mask & (stats[:, cv2.CC_STAT_AREA] >= 30)[regions]

    def score(kind, cut):
        sign = kind - BACKGROUND
        return _pooled_iou((large(sign * (r - cut) > 0), truth == kind) for r, truth in ratios)

    cuts = {SHADOW: np.arange(0.25, 0.75, 0.05), HIGHLIGHT: np.arange(1.3, 2.8, 0.15)}
    return [f"{max(score(kind, cut) for cut in cuts[kind]):.3f}" for kind in cuts]


def _score_surveys(simulators, sonars, seed):
    rows = []
    for number, (name, simulate) in enumerate(simulators.items()):
        found, objects, false, hectares = [], 0, 0, 0.0
        for index, sonar in enumerate(sonars):
            with tempfile.TemporaryDirectory() as folder:
                truth = simulate(folder, seed=seed + 10 * number + index, **sonar)
                result = sonarkit.survey(truth.logs, Path(folder, "out"))
            pairs = matched(truth, result.contacts)
            # The truth also lists boulders past the lines' ends, where the sonar never looked.
            sailed = truth.tracks[0].y
            counted = [
                thing
                for thing in truth.objects
                if thing.height_m >= MIN_HEIGHT_M and sailed.min() < thing.latitude < sailed.max()
            ]
            found += [pair for pair in pairs if pair[0] in counted]
            objects += len(counted)
            false += len(result.contacts) - len(pairs)
            hectares += result.run["mosaic"]["covered_ha"]
        rows.append([name, *_survey_figures(found, objects), f"{false / hectares:.2f}"])
    header = ["Seabed", "Found", "Height error", "Within 2 sigma", "Length error"]
    print_table([*header, "Position error", "Within 0.5 m", "False a hectare"], rows)


def matched(truth, contacts):
    """(object, contact, distance), nearest first and each once, within 1 m or half a length."""
    if not contacts:
        return []
    true, found = (
        np.column_stack(truth.to_local([t.longitude for t in things], [t.latitude for t in things]))
        for things in (truth.objects, contacts)
    )
    distances = np.linalg.norm(true[:, None] - found, axis=2)
    reach_m = np.array([max(thing.length_m / 2, 1) for thing in truth.objects])
    distances[distances > reach_m[:, None]] = np.inf
    pairs = []
    while np.isfinite(distances.min()):
        i, j = np.unravel_index(distances.argmin(), distances.shape)
        pairs.append((truth.objects[i], contacts[j], distances[i, j]))
        distances[i] = distances[:, j] = np.inf
    return pairs


def _survey_figures(found, objects):
    """Errors are medians."""
    height_m, sigma_m, true_m, length_m, distance_m = np.array(
        [
            (c.height_m, c.height_sigma_m, t.height_m, c.length_m - t.length_m, distance_m)
            for t, c, distance_m in found
        ]
    ).T
    error_m = np.nan_to_num(np.abs(height_m - true_m), nan=np.inf)
    return [
        f"{len(found)} of {objects} ({len(found) / objects:.1%})",
        f"{np.median(error_m / true_m):.1%}",
        f"{np.mean(error_m <= 2 * sigma_m):.0%}",
        f"{np.median(np.abs(length_m)):.2f} m",
        f"{np.median(distance_m):.2f} m",
        f"{np.mean(distance_m <= 0.5):.0%}",
    ]


PARTS = [scenes, methods, labelled, effigy, surveys, marched, wreck, speed]
