"""The default despeckler: against BM3D, on known truth, on real logs, and its speed."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import sonarkit
from benchmarks import _speckle_trials as trials
from benchmarks._bm3d import bm3d_on_log, log_noise, run_bm3d
from benchmarks._common import data_folder, print_table, race
from benchmarks._speckle_trials import SPECKLES, psnr
from sonarkit.despeckling import METHODS, despeckle, held_out_error, q_index
from sonarkit.simulation import cylinder_scene, speckle

LOGS = ("wreck.xtf", "projected.xtf", "river.DAT", "stationary.sl3")


def _against_bm3d(groups):
    def rows():
        for group, scenes in groups.items():
            for name, (looks, correlation) in SPECKLES.items():
                scores = []
                for seed, clean in enumerate(scenes):
                    noisy = clean * speckle(clean.shape, looks, correlation, seed)
                    results = noisy, bm3d_on_log(noisy, looks, correlation), despeckle(noisy)
                    scores.append([psnr(result, clean) for result in results])
                noisy, peer, ours = np.transpose(scores)
                leads.append(np.mean(ours - peer))
                means = (f"{x.mean():.2f}" for x in (noisy, peer, ours))
                yield group, name, *means, f"{leads[-1]:+.2f}", f"{sum(ours > peer)} of {len(ours)}"
        yield "Mean", "", "", "", "", f"{np.mean(leads):+.2f}", ""

    leads = []
    print_table(["Scenes", "Speckle", "Noisy", "BM3D", "learned", "Lead", "Ahead on"], rows())


def rendered():
    """PSNR in dB on one 160 x 160 scene of each kind of seabed, each with two objects."""
    _against_bm3d({"Rendered": trials.rendered_scenes(0)})


def averaged_down():
    """PSNR in dB on real images averaged down three times, under simulated speckle."""
    folder = data_folder()
    paths = {
        "Side-scan JPEGs": sorted(folder.glob("images/labelled/*.jpg"))[::2],
        "Synthetic aperture": sorted(folder.glob("images/sas/*[13579].png"))[::2],
    }
    _against_bm3d({name: [*map(trials.averaged_down, found)] for name, found in paths.items()})


def cylinder():
    """Q and PSNR on the cylinder scene: means over seeds 0 to 9."""
    scenes = [cylinder_scene(seed=seed) for seed in range(10)]
    rows = []
    for method in ("abu-diamant", "learned"):
        results = [(despeckle(scene.image, method=method), scene) for scene in scenes]
        scores = [(q_index(x, scene.labels), psnr(x, scene.clean)) for x, scene in results]
        rows.append([method, *(f"{x:.1f}" for x in np.mean(scores, axis=0))])
    print_table(["Method", "Q", "PSNR, dB"], rows)


def fidelity():
    """What must not change: levels, small targets, empty ground, edges and clean images."""
    cells = []
    for looks, correlation in SPECKLES.values():
        shifts = trials.edge_shifts_px(despeckle, looks, correlation, 0)
        kept, peaks = (
            [measure(despeckle, looks, correlation, seed) for seed in range(5)]
            for measure in (trials.kept_contrast, trials.highest_peak)
        )
        cells.append(
            [
                f"{trials.mean_level(despeckle, looks, correlation, 0) - 1:+.2%}",
                f"{np.mean(kept):.0%}",
                f"{max(peaks):.2f}",
                f"{np.abs(shifts).max():.2f}",
            ]
        )
    measures = (
        "Change in a uniform area's mean",
        "Contrast kept by 3 x 3 px targets",
        "Highest pixel in 5 megapixels of pure speckle, over the mean",
        "Largest move of a shadow's edge, px",
    )
    print_table(["Measure", *SPECKLES], zip(measures, *cells, strict=True))
    changes = [np.std(despeckle(x) - x) / x.mean() for x in trials.rendered_scenes(0)]
    print_table(
        ["Clean scene", *trials.SEABED_KINDS], [["RMS change", *(f"{x:.1%}" for x in changes)]]
    )


def forms():
    """Gain in dB over the noisy image, in each stored form: means over the rendered scenes."""
    speckles = {
        "1 look": (1, (0, 0)),
        "1 look, correlated 0.6 and 0.1": (1, (0.6, 0.1)),
        "2 looks, correlated 0.2 and 0.5": (2, (0.2, 0.5)),
        "16 looks": (16, (0, 0)),
    }
    scenes = trials.rendered_scenes(0)

    def gain(form, noise):
        gains = [trials.gain_db(despeckle, x, form, *noise, seed) for seed, x in enumerate(scenes)]
        return f"{np.mean(gains):.1f}"

    print_table(
        ["Stored as", *speckles],
        ([form, *(gain(form, noise) for noise in speckles.values())] for form in trials.FORMS),
    )


def _ratio_statistics(noisy, filtered):
    """The ratio's mean, its deviation, and its correlation between pings that are two apart."""
    ratio = np.divide(noisy, filtered, out=np.full(noisy.shape, np.nan), where=filtered > 0)
    mean, deviation = np.nanmean(ratio), np.nanstd(ratio)
    return mean, deviation, np.nanmean((ratio[2:] - mean) * (ratio[:-2] - mean)) / deviation**2


def _box_mean(values):
    known = ~np.isnan(values)
    sums, counts = (cv2.blur(x, (7, 7)) for x in (np.nan_to_num(values), known.astype(np.float32)))
    return np.where(known, sums / np.maximum(counts, 1e-6), np.nan)


def _samples(name):
    return sonarkit.read(data_folder() / "logs" / name, pings=slice(1000)).samples


def logs():
    """The first 1,000 pings of each real log, as recorded."""
    filters = {name: partial(despeckle, method=name, inverted=False) for name in METHODS}
    filters["7 x 7 mean"] = _box_mean

    def rows():
        for log in LOGS:
            samples = _samples(log)
            for name, function in filters.items():
                ratio = _ratio_statistics(samples, function(samples))
                scores = *ratio, held_out_error(function, samples)
                yield log, name, *(f"{x:.3f}" for x in scores)

    header = ["Ratio's mean", "Its deviation", "Leftover structure", "Held-out error"]
    print_table(["Log", "Method", *header], rows())


def adapting():
    """Adapt on the port side, and hold out pings of the starboard side. Needs the train extra."""
    from sonarkit.training.despeckler.adaptation import adapt

    sonarkit.set_threads(1)

    def rows(weights):
        for log in LOGS[:3]:
            port, starboard = np.hsplit(_samples(log), 2)
            result = adapt([port], weights)
            errors = (
                held_out_error(partial(despeckle, weights=file, inverted=False), starboard)
                for file in (None, weights)
            )
            scores = (f"{x:.4f}" for x in (result.shipped, result.adapted, *errors))
            yield log, *scores, "adapted" if result.helped else "shipped"

    header = ["Port, shipped", "Port, adapted", "Starboard, shipped", "Starboard, written"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Log", *header, "Written"], rows(Path(folder, "adapted.onnx")))


def speed():
    """Warm seconds on 8-bit images, against OpenCV at its default windows and the bm3d package."""
    small = trials.cylinders(384)
    noise = log_noise(small.shape, 1, (0, 0))
    start = time.perf_counter()
    run_bm3d(small.astype(np.float32), *noise)
    bm3d_per_pixel = (time.perf_counter() - start) / small.size
    rows = []
    for side in (1448, 2048, 4096):
        image = trials.cylinders(side)
        entrants = {
            "ours": partial(despeckle, image),
            "opencv": partial(cv2.fastNlMeansDenoising, image),
        }
        ours, opencv = race(entrants, repeats=5 if side < 4096 else 1).values()
        bm3d = bm3d_per_pixel * image.size
        rows.append([f"{side} x {side}", ours, opencv, opencv / ours, round(bm3d / ours)])
    print_table(["Image", "learned, s", "OpenCV, s", "Times OpenCV's speed", "Times BM3D's"], rows)


def start_up():
    """`sonarkit despeckle` as a whole process, on 256 x 256 PNGs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "in")
        folder.mkdir()
        picture = cv2.imencode(".png", trials.cylinders(256))[1].tobytes()
        for number in range(1000):
            (folder / f"{number}.png").write_bytes(picture)
        rows = []
        for label, source in {"One image": folder / "0.png", "1,000 images": folder}.items():
            command = [sys.executable, "-m", "sonarkit", "despeckle", source, "-o", f"{name}/out"]
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            rows.append([label, time.perf_counter() - start])
    print_table(["Input", "Seconds"], rows)


# `adapting` is last, since it leaves the process on one thread.
PARTS = [rendered, averaged_down, cylinder, fidelity, forms, logs, speed, start_up, adapting]
