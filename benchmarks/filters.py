"""Abu and Diamant's despeckler and its two peers; and `sonarkit despeckle` on huge files."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

import sonarkit
from benchmarks._common import data_folder, print_table, race, run_capped
from benchmarks._speckle_trials import cylinders, psnr
from sonarkit.despeckling import METHODS, decision_map, despeckle, q_index
from sonarkit.io.xtf_writer import write_xtf
from sonarkit.model import HIGHLIGHT, NO_DATA, SHADOW, Swath, Track
from sonarkit.simulation import cylinder_scene, speckle
from sonarkit.tiling import cut_tiles

FILTERS = {
    "None": np.asarray,
    **{name: partial(despeckle, method=name) for name in ("abu-diamant", "nlmsf", "cof")},
    "7 x 7 mean": partial(cv2.blur, ksize=(7, 7)),
}


def cylinder():
    """The paper's Table I on the simulated cylinder: means over seeds 0 to 9."""
    scenes = [cylinder_scene(seed=seed) for seed in range(10)]

    def score(function, scene):
        filtered = function(scene.image)
        near = cv2.dilate((scene.labels == HIGHLIGHT).astype(np.uint8), np.ones((7, 7))) > 0
        spill = (filtered - scene.clean)[near & (scene.labels == SHADOW)].mean()
        q = q_index(filtered, scene.labels)
        gain = q / q_index(scene.image, scene.labels)
        return q, gain, psnr(filtered, scene.clean), 100 * spill / np.ptp(scene.clean)

    rows = []
    for name, function in FILTERS.items():
        q, gain, decibels, spill = np.transpose([score(function, scene) for scene in scenes])
        rows.append(
            [name, *(f"{x:.1f}" for x in (q.mean(), gain.min(), decibels.mean(), spill.mean()))]
        )
    print_table(["Filter", "Q", "Least gain in Q, times", "PSNR, dB", "Bleed, %"], rows)


def labelled():
    """The paper's Table I on 14 real images: means over the images."""
    scores = {name: [] for name in FILTERS}
    for seed, path in enumerate(sorted((data_folder() / "images/labelled").glob("*.jpg"))):
        image = sonarkit.read(path).values
        classes = sonarkit.read(path.parent / "masks" / f"{path.stem}.png").values
        labels = np.where(np.isin(classes, (1, 3, 4)), classes, NO_DATA)
        clean = cv2.resize(image, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA)
        noisy = [clean * speckle(clean.shape, looks, rng=seed) for looks in (1, 4)]
        for name, function in FILTERS.items():
            psnrs = (psnr(function(values), clean) for values in noisy)
            scores[name].append([q_index(function(image), labels), *psnrs])
    print_table(
        ["Filter", "Q", "PSNR at 1 look, dB", "PSNR at 4 looks, dB"],
        [[name, *map(float, np.mean(rows, axis=0))] for name, rows in scores.items()],
    )


def speed():
    """2048 x 2048 px, estimates included, against OpenCV with a 3 x 3 patch and a 7 x 7 window."""
    image = cylinders(2048)
    assert (decision_map(image) == SHADOW).any()
    peer = "cv2.fastNlMeansDenoising"
    entrants = {peer: partial(cv2.fastNlMeansDenoising, image, None, 30, 3, 7)}
    entrants |= {name: partial(despeckle, image, method=name) for name in METHODS[1:]}
    seconds = race(entrants, repeats=9)
    print_table(
        ["Filter", "Seconds", "Against OpenCV"],
        [[name, value, value / seconds[peer]] for name, value in seconds.items()],
    )


def memory():
    """The default method on a 30,000 x 30,000 GeoTIFF, capped at 2 GB. Needs 8 GB of disk."""
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "in.tif")
        _write_geotiff(image, 30_000)
        _print_peaks([("GeoTIFF, 30,000 x 30,000", image, METHODS[0])])


def memory_by_method():
    """The other methods, and a log, on inputs of several windows, capped at 2 GB."""
    with tempfile.TemporaryDirectory() as folder:
        image, log = Path(folder, "in.tif"), Path(folder, "in.xtf")
        _write_geotiff(image, 6000)
        write_xtf((_swath(_block(), number) for number in range(8)), log)
        jobs = [("GeoTIFF, 6,000 x 6,000", image, method) for method in METHODS[1:]]
        _print_peaks([*jobs, ("XTF, 8,192 pings of 4,096", log, METHODS[0])])


def _print_peaks(jobs):
    def peak(source, method):
        output = source.with_name("out.tif")
        return run_capped("despeckle", source, "-o", output, "--method", method)[1]

    rows = ([label, method, peak(source, method)] for label, source, method in jobs)
    print_table(["Input", "Method", "Peak memory, GB"], rows)


def _block():
    return cylinders(4096)[:1024] * np.uint16(200) + np.uint16(1)


def _write_geotiff(path, side):
    block = _block()
    place = {"crs": "EPSG:32633", "transform": Affine(0.1, 0, 500_000, 0, -0.1, 6_000_000)}
    layout = {"dtype": "uint16", "nodata": 0, "tiled": True}
    # A child's peak starts from its parent's size, so GDAL's cache must stay small here.
    with (
        rasterio.Env(GDAL_CACHEMAX=2**26),
        rasterio.open(path, "w", "GTiff", side, side, 1, **place, **layout) as dataset,
    ):
        for tile in cut_tiles((side, side), block.shape):
            piece = block[tuple(slice(part.stop - part.start) for part in tile.core)]
            dataset.write(piece, 1, window=Window.from_slices(*tile.core))


def _swath(block, number):
    pings = np.arange(len(block), dtype=float) + number * len(block)
    ones = np.ones(len(block))
    track = Track(1.7e9 + pings / 10, 1000 + pings / 10, 1000 * ones, 90 * ones, 10 * ones)
    return Swath(block.astype(np.float32), 0.05 * ones, track)


PARTS = [cylinder, labelled, speed, memory, memory_by_method]
