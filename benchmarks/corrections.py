"""Bottom tracking, gain, stripes, and the time and memory of the waterfall."""

import os
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

import sonarkit
from benchmarks._common import data_folder, print_table, race, run_capped
from sonarkit import correction
from sonarkit.simulation import Target
from sonarkit.simulation.survey import Flaws, lay_lines, simulate_survey

SEEDS = (1001, 1002, 1003)
REAL_LOGS = ("wreck.xtf", "projected.xtf", "river.DAT")

HARD = Flaws(slope_deg=8, heave_m=0.3, altitude_error=-1, fish=30, surface_return=2, dropouts=0.01)
BOTTOM_CASES = {
    "Mild flaws": {},
    "8° slopes, fish, surface return, no logged altitude": {"flaws": HARD},
    "... logged altitude 30% short": {"flaws": replace(HARD, altitude_error=-0.3)},
    "... 20° slopes over rock": {"flaws": replace(HARD, slope_deg=20), "seabed": "rock"},
    "... surface return just above the bed": {"flaws": replace(HARD, surface_altitudes=0.9)},
    "... noise as loud as mid-range sand, 1 look": {"flaws": HARD, "noise_db": 0, "looks": 1},
    "... nadir 18 dB darker": {"flaws": replace(HARD, beam_db=6)},
    "... 1.5 m above the bed": {"flaws": replace(HARD, heave_m=0.05), "altitude_m": 1.5},
    "... 15 m above the bed": {"flaws": HARD, "altitude_m": 15},
}


def simulate_line(seed, length_m=100, samples=1024, **options):
    with tempfile.TemporaryDirectory() as folder:
        paths = lay_lines(lines=1, length_m=length_m)
        truth = simulate_survey(
            folder, paths, samples=samples, seed=seed, **{"objects": 0} | options
        )
        return sonarkit.read(truth.logs[0]), truth.tracks[0]


def decibels(amplitude):
    return 20 * np.log10(amplitude)


def bottom(seeds=SEEDS):
    """Error of the tracked bottom against the true altitude, in samples of 3.9 cm."""
    rows = []
    for name, options in BOTTOM_CASES.items():
        errors = []
        for seed in seeds:
            swath, true = simulate_line(seed, **options)
            errors.append(
                np.abs(correction.track_bottom(swath) - true.altitude_m) / swath.spacing_m
            )
        errors = np.concatenate(errors)
        median, worst = np.nanpercentile(errors, [50, 95])
        rows.append((name, f"{median:.2f}", f"{worst:.1f}", f"{np.isnan(errors).mean():.1%}"))
    print_table(("Simulated line", "Median", "95th percentile", "Pings missed"), rows)


def profile_db(swath, pings=slice(None)):
    """Mean level in each metre of ground range, from 3 m out to where every ping still reaches."""
    ground = correction.to_ground_range(swath[pings], pixel_m=1.0)
    profile = np.concatenate([side[:, 3:].mean(axis=0) for side in (ground.port, ground.starboard)])
    return decibels(profile[np.isfinite(profile)])


def gain(seeds=SEEDS):
    """Largest departure of the across-track profile from its mean, on uniform seabed, in dB."""
    strong = Flaws(beam_db=4, falloff_db=20)
    wrecks = [Target("wreck", 14, y_m, 16, 4.5, 2.5) for y_m in (8, 25, 42)]
    cases = {
        "Mild flaws": ({}, slice(None)),
        "4 dB lobes, 20 dB fall-off": ({"flaws": strong}, slice(None)),
        "... altitude varying by 1 m": ({"flaws": replace(strong, heave_m=1)}, slice(None)),
        "... wrecks along half the line; the other half": (
            {"flaws": strong, "objects": wrecks},
            slice(0, 480),
        ),
    }
    rows = []
    for name, (options, pings) in cases.items():
        worst = np.zeros(2)
        for seed in seeds:
            clean = correction.clean_pings(simulate_line(seed, seabed="flat", **options)[0])
            profiles = [profile_db(s, pings) for s in (clean, correction.normalise_gain(clean))]
            worst = np.maximum(worst, [np.abs(p - p.mean()).max() for p in profiles])
        rows.append((name, f"{worst[0]:.1f}", f"{worst[1]:.2f}"))
    print_table(("Simulated line, worst of three", "Before", "After"), rows)


def sediment(seeds=SEEDS):
    """What is left of a patch that was made 6 dB darker, after every correction."""
    patches = {
        "Whole swath, a third of the line": np.s_[300:630, :],
        "Whole swath, 3 m long": np.s_[500:530, :],
        "Outer half of one side, a third of the line": np.s_[300:630, 1536:],
        "Outer half of one side, two thirds of the line": np.s_[150:820, 1536:],
        "Outer half of one side, the whole line": np.s_[:, 1536:],
    }
    lines = [simulate_line(seed, seabed="flat")[0] for seed in seeds]
    rows = []
    for name, patch in patches.items():
        kept = []
        for swath in lines:
            inside = np.zeros(swath.samples.shape, bool)
            inside[patch] = True
            patched = replace(swath, samples=np.where(inside, swath.samples / 2, swath.samples))
            level = correction.normalise_gain(correction.clean_pings(patched)).samples
            bed = np.abs(np.arange(2048) - 1023.5) > 200
            kept.append(
                decibels(np.nanmean(level[~inside & bed]) / np.nanmean(level[inside & bed]))
            )
        rows.append((name, f"{np.mean(kept):.1f}"))
    print_table(("Patch", "Contrast, dB"), rows)


def stripiness_db(swath):
    """RMS change of a side's level from one ping to the next, over the square root of 2."""
    sides = np.stack([swath.port, swath.starboard])[..., swath.samples_per_side // 4 :]
    return np.sqrt(np.nanmean(np.diff(decibels(np.nanmean(sides, axis=2)), axis=1) ** 2) / 2)


def stripes(seeds=SEEDS):
    """Ping-to-ping variation of each side's mean level, in dB."""
    cases = {
        "No stripes": Flaws.none(),
        "2 dB stripes": Flaws.none(stripes_db=2),
        "2 dB stripes, 3% dropouts": Flaws.none(stripes_db=2, dropouts=0.03),
    }
    rows = []
    for name, flaws in cases.items():
        lines = [simulate_line(seed, flaws=flaws)[0] for seed in seeds]
        before = np.mean([stripiness_db(swath) for swath in lines])
        after = np.mean([stripiness_db(correction.clean_pings(swath)) for swath in lines])
        rows.append((name, f"{before:.2f}", f"{after:.2f}"))
    print_table(("Simulated line", "Before", "After"), rows)


def real():
    """The real logs: the tracked bottom beside the logged altitude, and evenness in dB."""
    rows = []
    for name in REAL_LOGS:
        swath = sonarkit.read(data_folder() / "logs" / name)
        clean = correction.clean_pings(swath)
        tracked_m = clean.track.altitude_m
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            spreads = []
            for stage in (clean, correction.normalise_gain(clean)):
                ground = correction.to_ground_range(stage, pixel_m=1.0)
                spreads.append(np.nanstd(decibels(np.nanmedian(ground.samples, axis=0))))
        rows.append(
            (
                name,
                f"{np.nanmedian(tracked_m):.2f}",
                f"{np.nanmedian(swath.track.altitude_m / tracked_m):.2f}",
                f"{np.isnan(tracked_m).mean():.1%}",
                f"{spreads[0]:.1f} to {spreads[1]:.1f}",
            )
        )
    header = ("Log", "Median altitude, m", "Logged / tracked", "Pings missed", "Profile's spread")
    print_table(header, rows)


def speed():
    """Millions of samples a second on one thread, for 4,000 pings of two 2,048-sample sides."""
    sonarkit.set_threads(1)
    swath, _ = simulate_line(0, length_m=400, samples=2048)
    clean = correction.clean_pings(swath)
    blocks = [swath[start : start + 16] for start in range(0, len(swath), 16)]
    seconds = race(
        {
            "track_bottom": lambda: correction.track_bottom(swath),
            "remove_stripes": lambda: correction.remove_stripes(clean),
            "normalise_gain, with the fit": lambda: correction.normalise_gain(clean),
            "to_ground_range": lambda: correction.to_ground_range(clean),
            "correct (all four)": lambda: correction.correct(swath),
            "make_waterfall (two passes)": lambda: correction.make_waterfall(swath),
            "correct_feed": lambda: list(correction.correct_feed(blocks, pixel_m=0.05, reach_m=40)),
        },
        repeats=3,
    )
    rows = [(name, f"{swath.samples.size / taken / 1e6:.0f}") for name, taken in seconds.items()]
    print_table(("Function", "Million samples a second"), rows)


def memory():
    """One diagonal line of 2 GB (or SONARKIT_BENCH_GB), simulated and drawn under a 2 GB cap."""
    pings = float(os.environ.get("SONARKIT_BENCH_GB", 2)) * 1e9 / (2 * 2 * 2048)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "line01.xtf")
        line = ("--pattern", "diagonal", "--length", pings / 10, "--samples", 2048)
        rows = [("simulate", *run_capped("simulate", "-o", folder, *line))]
        for output in (Path(folder, "waterfall.tif"), Path(folder, "waterfall.png")):
            rows.append(
                (f"waterfall, to {output.suffix}", *run_capped("waterfall", log, "-o", output))
            )
            output.unlink()
        print_table((f"{log.stat().st_size / 1e9:.2f} GB log", "Seconds", "Peak memory, GB"), rows)


PARTS = [bottom, gain, sediment, stripes, real, speed, memory]
