"""Timing, tables and the real data's folder."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

MEMORY_CAP = 2_000_000_000


def data_folder():
    folder = os.environ.get("SONARKIT_TEST_DATA")
    if not folder:
        sys.exit("this part needs real data; set SONARKIT_TEST_DATA to its folder")
    return Path(folder)


def race(entrants, repeats=5):
    """Median warm seconds of each named function. They take turns, so all meet the same machine."""
    seconds = {name: [] for name in entrants}
    for _ in range(repeats + 1):
        for name, function in entrants.items():
            start = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def run_capped(*arguments):
    """Run a sonarkit command with its data segment capped. Gives its seconds and its peak GB."""
    import resource

    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "sonarkit", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"sonarkit {arguments[0]} failed under the memory cap")
    return f"{time.perf_counter() - start:.0f}", f"{usage.ru_maxrss / 1e6 * 1.024:.2f}"


def print_table(header, rows):
    """Print Markdown, ready for docs/benchmarks."""
    print(_line(header))
    print("|" + "---|" * len(header))
    for row in rows:
        print(_line(row), flush=True)
    print()


def _line(cells):
    return "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |"
