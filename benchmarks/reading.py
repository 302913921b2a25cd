"""Reading logs: time beside pyxtf, memory on a log larger than the budget, and fuzzing."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sonarkit
from benchmarks._common import print_table, race
from sonarkit.io import open_log
from sonarkit.io.xtf_writer import write_xtf
from sonarkit.model import LONGITUDE_LATITUDE, Swath, Track
from tests.io.builders import FORMATS, make_pings, save_log
from tests.io.fuzz import check_survives, mutated

_BLOCK = 500
# VmHWM starts afresh in a new process, whereas ru_maxrss is inherited from the parent.
_READ_IN_BLOCKS = """
import sys, time
from sonarkit.io import open_log
start = time.perf_counter()
log = open_log(sys.argv[1])
opened = time.perf_counter()
for first in range(0, len(log), 1000):
    log.read(first, first + 1000)
peak_kb = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(len(log), opened - start, time.perf_counter() - opened, int(peak_kb) / 1000)
"""


def _write(path, megabytes, per_side, dtype="uint16"):
    samples = np.random.default_rng(0).rayleigh(50, (_BLOCK, 2 * per_side)).astype(np.float32)
    block_bytes = _BLOCK * (384 + 2 * per_side * np.dtype(dtype).itemsize)

    def blocks():
        for block in range(-(-megabytes * 10**6 // block_bytes)):
            seconds, ones = (block * _BLOCK + np.arange(_BLOCK)) / 10, np.ones(_BLOCK)
            x, y = -4 + 1.8e-5 * seconds, 50 + 1.4e-5 * seconds
            track = Track(1.7e9 + seconds, x, y, 40 * ones, 8 * ones, LONGITUDE_LATITUDE)
            yield Swath(samples, 0.03 * ones, track)

    write_xtf(blocks(), path, dtype=dtype)
    return path


def _read_with_pyxtf(path):
    import pyxtf

    header, packets = pyxtf.xtf_read(str(path))
    pings = packets[pyxtf.XTFHeaderType.sonar]
    return [pyxtf.concatenate_channel(pings, header, channel, weighted=False) for channel in (0, 1)]


def _race_pyxtf(path):
    return race({"pyxtf": lambda: _read_with_pyxtf(path), "ours": lambda: sonarkit.read(path)})


def speed():
    """Seconds to read a whole XTF into arrays, from the page cache; the median of five.

    pyxtf runs xtf_read and concatenate_channel on both sides, unweighted, and gives integers.
    sonarkit gives float32 and also cleans the navigation.
    """
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for per_side, dtype in (
            (1024, "uint8"),
            (1024, "uint16"),
            (2048, "uint16"),
            (8192, "uint16"),
        ):
            path = _write(Path(folder, "line.xtf"), 100, per_side, dtype)
            theirs, ours = _race_pyxtf(path).values()
            rows.append(
                [per_side, dtype, path.stat().st_size // 10**6, theirs, ours, theirs / ours]
            )
    print_table(["Samples a side", "Type", "MB", "pyxtf, s", "sonarkit, s", "Ratio"], rows)


def speed_large():
    """A new process opens an XTF of 2,048 16-bit samples a side and reads it 1,000 pings at a time.

    The peak is the whole process's resident memory, mapped pages included. Linux only.
    """
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for megabytes in (220, 2200):
            path = _write(Path(folder, "line.xtf"), megabytes, 2048)
            printed = subprocess.check_output([sys.executable, "-c", _READ_IN_BLOCKS, path])
            pings, *figures = printed.split()
            rows.append([megabytes, int(pings), *map(float, figures)])
    print_table(["MB", "Pings", "Open, s", "Read all, s", "Peak, MB"], rows)


def speed_formats():
    """Each format, with 6,000 pings of 1,500 samples a side; the median of five."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for suffix, (_, dtype) in FORMATS.items():
            path = save_log(Path(folder), suffix, make_pings(6000, 1500, dtype))
            log = open_log(path)
            seconds = race({"open": lambda path=path: open_log(path), "read": log.read})
            megabytes = sum(file.stat().st_size for file in log.files) // 10**6
            rows.append([log.format, megabytes, *seconds.values()])
    print_table(["Format", "MB", "Open, s", "Read all, s"], rows)


def fuzz(cases=1000, first_seed=10**6):
    """Logs of 30 pings with 1 to 300 random faults each: bytes changed, lost, added or cut off.

    A failure is anything but a sound result or a one-line refusal: another exception, a NumPy
    warning, an impossible value, an array out of all proportion to the file, or a second of work.
    """
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for suffix, (build, dtype) in FORMATS.items():
            pings = make_pings(30, 200, dtype)
            content = b"".join(build(pings))
            tally = dict.fromkeys(("read", "refused", "failed"), 0)
            for seed in range(first_seed, first_seed + cases):
                corrupt = mutated(content, np.random.default_rng(seed))
                path, start = save_log(Path(folder), suffix, pings, [corrupt]), time.process_time()
                try:
                    outcome = "read" if check_survives(path) else "refused"
                except Exception as error:
                    print(f"{suffix}, seed {seed}: {error!r}", file=sys.stderr)
                    outcome = "failed"
                tally[outcome if time.process_time() - start < 1 else "failed"] += 1
            rows.append([suffix.upper(), cases, *tally.values()])
    print_table(["Format", "Cases", "Read", "Refused", "Failed"], rows)


PARTS = [speed, speed_large, speed_formats, fuzz]
