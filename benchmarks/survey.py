"""The whole survey: alignment, placement, speed and memory."""

import json
import shutil
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import wraps
from pathlib import Path
from unittest.mock import patch

import numpy as np
from affine import Affine

import sonarkit
from benchmarks._common import data_folder, print_table, run_capped
from benchmarks._pairs import real_cases
from sonarkit.geometry import project
from sonarkit.model import Track
from sonarkit.pipeline import pairs
from sonarkit.simulation.survey import (
    Flaws,
    NavigationErrors,
    lay_lines,
    load_truth,
    simulate_survey,
)
from tests.navigation.layouts import with_false_ties
from tests.pipeline import truth as scoring

SEEDS = (1001, 1002)
USUAL = NavigationErrors(layback_m=8, latency_s=0.5, heading_bias_deg=1.5, drift_m=2)
FAR = replace(USUAL, layback_m=30)
RIGHT = NavigationErrors()


def crabbing(line, east_m, north_m, heading_deg):
    return east_m, north_m, heading_deg + 3 * (-1) ** line


def scattered(line, east_m, north_m, heading_deg):
    return east_m + 30 * np.cos(2.4 * line), north_m + 30 * np.sin(2.4 * line), heading_deg


def cheap_receiver(line, east_m, north_m, heading_deg):
    """One fix a second, each off by 0.3 m along either axis."""
    noise_m = np.random.default_rng(line).normal(0, 0.3, (2, len(east_m)))
    return *(np.array([east_m, north_m]) + noise_m)[
        :, np.arange(len(east_m)) // 15 * 15
    ], heading_deg


TO_ALIGN = {
    "Reciprocal lines": {},
    "... boulders alone": {"seabed": "boulders", "objects": 0},
    "... ripples alone": {"seabed": "ripples", "objects": 0},
    "... rock alone": {"seabed": "rock", "objects": 0},
    "... patches alone": {"seabed": "patches", "objects": 0},
    "... 30 m of layback": {"errors": FAR},
    "... 20% overlap": {"spacing_m": 64},
    "... 75% overlap": {"spacing_m": 20},
    "... headings off by 3° either way": {"spoil": crabbing},
    "... one noisy fix a second": {"spoil": cheap_receiver},
    "... 20 m range, 2.5 m altitude": {"range_m": 20, "altitude_m": 2.5, "scale": 0.5},
    "... 100 m range, 0.29 m between pings": {
        **{"range_m": 100, "samples": 1024, "altitude_m": 12, "scale": 2.5},
        **{"speed_m_s": 2, "ping_rate_hz": 7},
    },
    "Lines that run one way": {"pattern": "parallel", "errors": replace(USUAL, drift_m=4)},
    "... each off by 30 m": {"pattern": "parallel", "spoil": scattered},
    "Unevenly spaced lines": {"pattern": "uneven", "lines": 4},
    "Curved lines": {"pattern": "curved"},
    "... and 30 m of layback": {"pattern": "curved", "errors": FAR},
    "Crossing lines": {"pattern": "crossing"},
    "One log with its turns": {"pattern": "lawnmower"},
    "One log that crosses itself": {"pattern": "loop"},
}
TO_LEAVE = {
    "Right navigation": {"errors": RIGHT, "lines": 5},
    "... boulders alone": {"errors": RIGHT, "seabed": "boulders", "objects": 0},
    "... curved lines": {"errors": RIGHT, "pattern": "curved"},
    "... crossing lines": {"errors": RIGHT, "pattern": "crossing"},
    "Featureless seabed": {"seabed": "flat", "objects": 0},
    "... lines one way, surface echo over the bed": {
        **{"seabed": "flat", "objects": 0, "pattern": "parallel"},
        "flaws": Flaws(surface_altitudes=2, surface_return=2),
    },
    "Perfectly regular ripples": {"seabed": "regular-ripples", "objects": 0},
    "Swaths that miss each other by 10 m": {"spacing_m": 90},
}


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", sonarkit.SonarkitWarning)
        yield Path(folder)


def simulate(
    folder, seed, pattern="reciprocal", lines=3, length_m=150, spacing_m=40, scale=1, **options
):
    paths = lay_lines(
        pattern, lines=lines, length_m=length_m * scale, spacing_m=spacing_m * scale, seed=seed
    )
    spoil = options.pop("spoil", None)
    truth = simulate_survey(folder, paths, seed=seed, **{"errors": USUAL} | options)
    if spoil:
        scoring.rewrite_tracks(truth, spoil)
    return truth


def aligned(options, seed):
    """The disagreement before and after, the largest move, and run.json."""
    with scratch() as folder:
        truth = simulate(folder, seed, **options)
        run = sonarkit.survey(truth.logs, folder / "out", contacts=False, resolution_m=0.1).run
        tracks = scoring.logged_tracks(truth), scoring.solved_tracks(folder / "out", truth)
        range_m = options.get("range_m", 40)
        before_m, after_m = (scoring.disagreement_m(truth, own, range_m) for own in tracks)
        return before_m, after_m, scoring.moved_m(truth, *tracks).max(), run


def each(values, form):
    return ", ".join("-" if value is None else format(value, form) for value in values)


def alignment_row(name, options):
    before_m, after_m, _, runs = zip(*(aligned(options, seed) for seed in SEEDS), strict=True)
    held_out_m = [run["alignment"]["held_out_rms_m"] for run in runs]
    flagged = sum(line["flagged"] for run in runs for line in run["lines"])
    return (
        name,
        each(before_m, ".0f"),
        each(after_m, ".2f"),
        each(held_out_m, ".2f"),
        flagged,
    )


_ALIGNMENT_HEADER = ("Survey", "Before, m", "After, m", "Held-out ties, m", "Lines flagged")


def alignment():
    """RMS distance between where two passes put the same ground, for each of two seeds."""
    print_table(_ALIGNMENT_HEADER, (alignment_row(*case) for case in TO_ALIGN.items()))


def false_ties():
    """The same, with one end of a random 20% of the ties moved before the solve sees them."""

    def spoiled(find, wrong_m):
        @wraps(find)
        def find_spoiled(*arguments, **options):
            ties, reason = find(*arguments, **options)
            rng = np.random.default_rng(len(ties))
            return with_false_ties(ties, 0.2, wrong_m, rng, step_m=0.1)[0], reason

        return find_spoiled

    def row(pattern, wrong_m):
        with ExitStack() as stack:
            for find in (pairs.find_ties, pairs.find_ties_nearby):
                stack.enter_context(patch.object(pairs, find.__name__, spoiled(find, wrong_m)))
            name = f"{pattern.capitalize()}, false by up to {wrong_m} m"
            return alignment_row(name, {"pattern": pattern})

    cases = (("reciprocal", 30), ("reciprocal", 2), ("curved", 10), ("crossing", 10))
    print_table(_ALIGNMENT_HEADER, (row(*case) for case in cases))


def restraint():
    """Surveys that should be left alone: the largest move of any ping, for each of two seeds."""

    def row(name, options):
        *_, moved_m, runs = zip(*(aligned(options, seed) for seed in SEEDS), strict=True)
        ties = [run["alignment"]["ties"] for run in runs]
        return name, each(moved_m, ".2f"), each(ties, "d"), runs[0]["alignment"]["summary"]

    header = ("Survey", "Largest move, m", "Ties", "What the report says")
    print_table(header, (row(*case) for case in TO_LEAVE.items()))


def placement():
    """A bright spot 42 m abeam with true navigation, against its geodesic position."""
    places = {
        "11.98° E, 70° N: 3° from the central meridian": (11.98, 70.0, 30),
        "144.05° E, 55° S: 3° from the central meridian": (144.05, -55.0, 200),
        "Across the boundary of zones 32 and 33": (11.9999, 58.0, 80),
        "Across the 180th meridian": (179.9999, -16.8, 80),
    }
    rows = []
    for name, start in places.items():
        with scratch() as folder:
            place = scoring.write_beacon_log(folder / "line.xtf", *start)
            result = sonarkit.survey(folder, folder / "out", resolution_m=0.1)
            error_px = scoring.beacon_error_m(result.mosaic, *place) / 0.1
            rows.append((name, result.run["mosaic"]["crs"], f"{error_px:.2f}"))
    print_table(("Place", "Map", "Error, pixels of 0.1 m"), rows)


def real():
    """Each real log's mosaic against an independent reader and plain trigonometry."""
    logs, rows = data_folder() / "logs", []
    facts = json.loads((logs / "facts.json").read_text())
    for name in ("wreck.xtf", "projected.xtf", "river.DAT"):
        with scratch() as folder:
            result = sonarkit.survey(logs / name, folder, resolution_m=0.1)
            ends_m, area = scoring.footprint_errors(facts[name], result)
            offsets = [(None, None)] * 2
            if name.endswith(".xtf"):
                offsets = scoring.offsets_from_pyxtf_m(logs / name, result.mosaic)
            sides = (each(column, ".2f") for column in zip(*offsets, strict=True))
            rows.append((name, f"{ends_m:.2f}", f"{area:.2f}", *sides))
    print_table(("Log", "Track's ends, m", "Area", "Image's offset, m", "Correlation"), rows)


def strips():
    """The 24 real pairs as GeoTIFF strips of 0.125 m pixels: the marks' median distance after."""
    transform = Affine(0.125, 0, 0, 0, -0.125, 0)

    def error_px(case):
        with scratch() as folder:
            for name, values in (("a.tif", case.a), ("b.tif", case.b)):
                sonarkit.write(sonarkit.Raster(values, transform), folder / name)
            poses = []
            for align in (False, True):
                sonarkit.survey(folder, folder / "out", align=align, despeckle="none")
                tables = scoring.read_navigation(folder / "out").values()
                tracks = (Track(t["x"], t["x"], t["y"], t["heading_deg"], t["x"]) for t in tables)
                poses.append([project(track, None) for track in tracks])
        a, b = (
            corrected.to_map(*logged.from_map(np.c_[transform @ tuple(marks.T + 0.5)]))
            for logged, corrected, marks in zip(*poses, (case.points_a, case.points_b), strict=True)
        )
        return np.nanmedian(np.hypot(*(a - b).T)) / 0.125

    errors = {"same": [], "opposite": []}
    for case in real_cases("aligned"):
        errors[case.look].append(error_px(case))
    rows = (
        (look, f"{np.less_equal(own, 10).sum()} of {len(own)}", f"{np.median(own):.1f}")
        for look, own in errors.items()
    )
    print_table(("Look", "Within 10 px", "Median, px"), rows)


def timed(folder, **options):
    """A default survey from an empty folder: its result, its seconds and its CPU seconds."""
    logs = simulate(folder / "logs", SEEDS[0], **options).logs
    shutil.rmtree(folder / "out", ignore_errors=True)
    start = np.array([time.perf_counter(), time.process_time()])
    result = sonarkit.survey(logs, folder / "out")
    return result, *([time.perf_counter(), time.process_time()] - start)


def speed():
    """Seconds by stage for the default survey, warm: four lines of 400 m, 18 minutes at 15 Hz."""
    with scratch() as folder:
        timed(folder, lines=2, length_m=60)
        cases = ({"samples": 2048}, {}, {"seabed": "flat", "objects": 0})
        runs = [timed(folder, lines=4, length_m=400, **options) for options in cases]
    stages = runs[0][0].seconds
    rows = [(stage, *(f"{run.seconds[stage]:.1f}" for run, *_ in runs)) for stage in stages]
    rows.append(("In all", *(f"{seconds:.1f}" for _, seconds, _ in runs)))
    rates = (result.run["figures"]["samples"] / seconds / 1e6 for result, seconds, _ in runs)
    rows.append(("Million samples a second", *(f"{rate:.1f}" for rate in rates)))
    print_table(("Stage", "2,048 samples a side", "512 a side", "512, featureless"), rows)


def scaling():
    """Ten times the data, as longer lines and as more lines, warm."""
    with scratch() as folder:
        timed(folder, lines=2, length_m=60)
        sizes = ((4, 120), (4, 1200), (40, 120))
        times = [timed(folder, lines=lines, length_m=length_m)[1:] for lines, length_m in sizes]
    rows = (
        (
            f"{lines} of {length_m:,} m",
            f"{own[0]:.1f}",
            *(f"{r:.1f}" for r in np.divide(own, times[0])),
        )
        for (lines, length_m), own in zip(sizes, times, strict=True)
    )
    print_table(("Lines", "Seconds", "Times the first", "The same in CPU time"), rows)


def demo():
    """`sonarkit demo` as a whole process: with nothing compiled, and then again."""
    with scratch() as folder, patch.dict("os.environ", NUMBA_CACHE_DIR=str(folder / "numba")):
        rows = [(run, run_capped("demo", "-o", folder / run)[0]) for run in ("First", "Second")]
    print_table(("Run", "Seconds"), rows)


def memory():
    """Peak resident memory of the default survey, with the data segment capped at 2 GB."""
    cases = {
        "A diagonal line of 20 km": "--pattern diagonal --length 20000 --speed 2.5 --ping-rate 10",
        "20 lines of 1,200 m": "--lines 20 --length 1200 --line-spacing 40 --samples 2048",
    }

    def row(name, options):
        with scratch() as folder:
            # In a process of its own, since a child's peak starts from its parent's memory.
            errors = ("--layback", 8, "--drift", 2, "--seed", SEEDS[0])
            run_capped("simulate", "-o", folder / "logs", *options.split(), *errors)
            truth, out = load_truth(folder / "logs"), folder / "out"
            peak_gb = run_capped("survey", folder / "logs", "-o", out)[1]
            run = json.loads((out / "run.json").read_text())
            sizes_gb = (
                f"{sum(file.stat().st_size for file in files) / 1e9:.2f}"
                for files in (truth.logs, out.glob("*/**/*"), [out / "mosaic.tif"])
            )
            pixels = "{width_px:,} x {height_px:,}".format(**run["mosaic"])
            after_m = None
            if run["alignment"]["ties"]:
                after_m = scoring.disagreement_m(truth, scoring.solved_tracks(out, truth))
            return name, *sizes_gb, pixels, each([after_m], ".2f"), peak_gb

    header = ("Survey", "Logs, GB", "Work folder, GB", "Mosaic, GB", "Pixels", "After, m")
    print_table((*header, "Peak memory, GB"), (row(*case) for case in cases.items()))


PARTS = [alignment, false_ties, restraint, placement, real, strips, speed, scaling, demo, memory]
