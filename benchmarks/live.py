"""The live feed, against the sonar that it must keep up with."""

import tempfile
import time

import sonarkit
from benchmarks._common import print_table
from sonarkit.pipeline.live import process_feed
from sonarkit.simulation.survey import lay_lines, simulate_survey

PING_RATE_HZ, SAMPLES, RANGE_M = 15, 2048, 50


def speed():
    """One minute of a 15 Hz sonar with two 2,048-sample sides, on one core, at full resolution."""
    sonarkit.set_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        line = lay_lines(lines=1, length_m=90)
        truth = simulate_survey(folder, line, samples=SAMPLES, range_m=RANGE_M)
        swath = sonarkit.read(truth.logs[0])

    def seconds(pings, size):
        blocks = (pings[first : first + size] for first in range(0, len(pings), size))
        start = time.perf_counter()
        for _ in process_feed(blocks, pixel_m=RANGE_M / SAMPLES, reach_m=RANGE_M):
            pass
        return time.perf_counter() - start

    seconds(swath[:200], 200)
    recorded_s = len(swath) / PING_RATE_HZ
    rows = ([size, recorded_s / seconds(swath, size)] for size in (1, 15, 500))
    print_table(["Pings a block", "Times as fast as the sonar records"], rows)


PARTS = [speed]
