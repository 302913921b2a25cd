"""Abu and Diamant's despeckler and its two peers; and `sonarkit despeckle` on huge files."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

import sonarkit
from benchmarks._common import data_folder, print_table, race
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
CAP_BYTES = 2 * 10**9

# Linux counts every private writable mapping against RLIMIT_DATA, whether touched or not.
_CAPPED_COMMAND = f"""
import atexit, resource
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES}, {CAP_BYTES}))
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
from sonarkit.cli import main
main()
"""


def _psnr(image, clean):
    return 10 * np.log10(clean.max() ** 2 / np.mean((image - clean) ** 2))


def cylinder():
    """The paper's Table I on the simulated cylinder: means over seeds 0 to 9."""
    scenes = [cylinder_scene(seed=seed) for seed in range(10)]

    def score(function, scene):
        filtered = function(scene.image)
        near = cv2.dilate((scene.labels == HIGHLIGHT).astype(np.uint8), np.ones((7, 7))) > 0
        spill = (filtered - scene.clean)[near & (scene.labels == SHADOW)].mean()
        q = q_index(filtered, scene.labels)
        gain = q / q_index(scene.image, scene.labels)
        return q, gain, _psnr(filtered, scene.clean), 100 * spill / np.ptp(scene.clean)

    rows = []
    for name, function in FILTERS.items():
        q, gain, psnr, spill = np.transpose([score(function, scene) for scene in scenes])
        rows.append(
            [name, *(f"{x:.1f}" for x in (q.mean(), gain.min(), psnr.mean(), spill.mean()))]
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
            psnrs = (_psnr(function(values), clean) for values in noisy)
            scores[name].append([q_index(function(image), labels), *psnrs])
    print_table(
        ["Filter", "Q", "PSNR at 1 look, dB", "PSNR at 4 looks, dB"],
        [[name, *map(float, np.mean(rows, axis=0))] for name, rows in scores.items()],
    )


def _cylinders(side):
    """8-bit, with shadows everywhere, so that both noise models run."""
    scene = np.rint(cylinder_scene().image * 60).clip(0, 255).astype(np.uint8)
    return np.pad(scene, (0, side - len(scene)), "wrap")


def speed():
    """2048 x 2048 px, estimates included, against OpenCV with a 3 x 3 patch and a 7 x 7 window."""
    image = _cylinders(2048)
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
    """The command on a 30,000 x 30,000 GeoTIFF and an XTF of as many samples, capped at 2 GB.

    Needs Linux, and 12 GB free for temporary files. SONARKIT_BENCH_SIDE sets another side.
    """
    side = int(os.environ.get("SONARKIT_BENCH_SIDE", 30_000))
    block = _cylinders(4096)[:1024] * np.uint16(200) + np.uint16(1)
    with tempfile.TemporaryDirectory() as name:
        image, log, output = (Path(name, file) for file in ("in.tif", "in.xtf", "out.tif"))

        def rows():
            _write_geotiff(image, side, block)
            for method in METHODS:
                yield f"GeoTIFF, {side:,} x {side:,}", method, *_run_capped(image, output, method)
            image.unlink()
            blocks = -(-(side**2) // block.size)
            write_xtf((_swath(block, number) for number in range(blocks)), log)
            label = f"XTF, {blocks * len(block):,} pings of 4,096"
            yield label, METHODS[0], *_run_capped(log, output, METHODS[0])

        print_table(["Input", "Method", "Peak memory, MB", "Seconds"], rows())


def _write_geotiff(path, side, block):
    place = {"crs": "EPSG:32633", "transform": Affine(0.1, 0, 500_000, 0, -0.1, 6_000_000)}
    layout = {"dtype": "uint16", "nodata": 0, "tiled": True}
    with rasterio.open(path, "w", "GTiff", side, side, 1, **place, **layout) as dataset:
        for tile in cut_tiles((side, side), block.shape):
            piece = block[tuple(slice(part.stop - part.start) for part in tile.core)]
            dataset.write(piece, 1, window=Window.from_slices(*tile.core))


def _swath(block, number):
    pings = np.arange(len(block), dtype=float) + number * len(block)
    ones = np.ones(len(block))
    track = Track(1.7e9 + pings / 10, 1000 + pings / 10, 1000 * ones, 90 * ones, 10 * ones)
    return Swath(block.astype(np.float32), 0.05 * ones, track)


def _run_capped(source, output, method):
    arguments = ["despeckle", source, "-o", output, "--method", method]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _CAPPED_COMMAND, *arguments], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    output.unlink()
    return int(done.stdout.split()[-1]) * 1024 // 10**6, round(time.perf_counter() - start)


PARTS = [cylinder, labelled, speed, memory]
