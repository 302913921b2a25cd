"""How long a user waits for each command and each public function."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import sonarkit
from benchmarks._common import print_table, race

SEED = 9041
SIDES_PX = {"small": 384, "large": 2048}
SURVEYS = {
    "small": "--lines 2 --length 60 --line-spacing 25 --range 25 --samples 256 --altitude 4",
    "large": "--lines 3 --length 250 --line-spacing 50 --range 50 --samples 1024",
}
SIMULATE = f"simulate {{survey}} --layback 6 --drift 1 --seed {SEED}"
COMMANDS = {
    "info": "info logs",
    "waterfall": "waterfall logs/line01.xtf -o {out}.png",
    "despeckle": "despeckle a.png -o {out}.png",
    "despeckle --method abu-diamant": "despeckle a.png -o {out}.png --method abu-diamant",
    "segment": "segment a.png -o {out}",
    "match": "match a.png b.png -o {out}",
    "survey": "survey logs -o {out}",
    "simulate": f"{SIMULATE} -o {{out}}",
}


def speed_start():
    """Whole processes that do next to nothing, the median of five."""
    entrants = {
        "`python`, doing nothing": partial(_python, "-c", "pass"),
        "`import sonarkit`": partial(_python, "-c", "import sonarkit"),
        "`sonarkit --help`": partial(_python, "-m", "sonarkit", "--help"),
    }
    print_table(["Process", "Seconds"], race(entrants).items())


def speed_commands():
    """Whole processes, in seconds. A first run starts with no compiled kernels."""

    def row(name, command):
        with tempfile.TemporaryDirectory() as kernels:
            seconds = [_sonarkit(command, size, kernels) for size in ("small", "small", "large")]
        return [f"`{name}`", *seconds]

    rows = (row(*entry) for entry in COMMANDS.items())
    print_table(["Command", "Small, first run", "Small", "Large"], rows)


def speed_folder():
    """`sonarkit despeckle` on a folder of 128 x 128 px PNGs, and `sonarkit demo`, in seconds."""
    folder = _inputs("small") / "many"
    sonarkit.write(sonarkit.read(folder.parent / "a.png").values[:128, :128], folder / "0.png")
    rows = [["1 image", _sonarkit("despeckle many -o {out}")]]
    for number in range(1, 1000):
        shutil.copy(folder / "0.png", folder / f"{number}.png")
    rows.append(["1,000 images", _sonarkit("despeckle many -o {out}")])
    print_table(["Job", "Seconds"], [*rows, ["`demo`", _sonarkit("demo -o {out}")]])


def speed_functions():
    """Seconds a call. The first in a process loads libraries, networks and compiled kernels."""
    folders = [_inputs(size) for size in SIDES_PX]
    names = ["read", "write", "despeckle", "q_index", "segment", "match", "survey"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = (
            [f"`{name}`", *fresh.submit(_time_calls, name, *folders).result()] for name in names
        )
        print_table(["Function", "Small, first call", "Small", "Large"], rows)


def _time_calls(name, small, large):
    import numpy as np

    def seconds(folder):
        a, b, labels = (np.load(folder / f"{stem}.npy") for stem in ("a", "b", "labels"))
        with tempfile.TemporaryDirectory() as out:
            arguments = {
                "read": [folder / "logs" / "line01.xtf"],
                "write": [a, Path(out, "a.tif")],
                "q_index": [a, labels],
                "match": [a, b],
                "survey": [folder / "logs", out],
            }.get(name, [a])
            start = time.perf_counter()
            getattr(sonarkit, name)(*arguments)
            return time.perf_counter() - start

    # The command's row has the large survey, which is the same call.
    return seconds(small), seconds(small), "" if name == "survey" else seconds(large)


@cache
def _inputs(size):
    """A folder with two passes as PNG and NPY, the first one's labels, and a survey's logs."""
    from sonarkit.report.pictures import to_display
    from sonarkit.simulation import make_pair, make_seabed, pair_seabed_shape

    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    shape, shift_px = (SIDES_PX[size],) * 2, (50, -30)
    kinds = ("boulders", "ripples", "patches")
    seabed = make_seabed(kinds, pair_seabed_shape(shape, shift_px), objects=3, seed=SEED)
    pair = make_pair(seabed, shape=shape, shift_px=shift_px, rotation_deg=25, seed=SEED)
    for stem, scene in (("a", pair.a), ("b", pair.b)):
        for suffix in ("png", "npy"):
            sonarkit.write(to_display(scene.image), folder / f"{stem}.{suffix}")
    sonarkit.write(pair.a.labels, folder / "labels.npy")
    simulate = SIMULATE.format(survey=SURVEYS[size]).split()
    _python("-m", "sonarkit", *simulate, "-o", folder / "logs")
    return folder


def _sonarkit(command, size="small", kernels=None):
    folder = _inputs(size)
    words = command.format(out="out/result", survey=SURVEYS[size]).split()
    environment = os.environ | ({"NUMBA_CACHE_DIR": kernels} if kernels else {})
    start = time.perf_counter()
    _python("-m", "sonarkit", *words, cwd=folder, env=environment)
    seconds = time.perf_counter() - start
    shutil.rmtree(folder / "out", ignore_errors=True)
    return seconds


def _python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr)


PARTS = [speed_start, speed_commands, speed_folder, speed_functions]
