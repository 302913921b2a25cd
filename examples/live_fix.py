"""Fix a vehicle's position against an earlier mosaic, from pings as they arrive.

    python examples/live_fix.py today.xtf yesterday/mosaic.tif

The log stands in for the sonar. The mosaic must be on a map in metres, as `sonarkit survey` makes
by default.
"""

import sys
from collections import deque

import numpy as np

import sonarkit
from sonarkit.geometry import Poses, column_of, project
from sonarkit.io import open_log
from sonarkit.matching.resampling import resample
from sonarkit.pipeline.live import process_feed

PIXEL_M = 0.15
# Each fix uses the last 6 x 64 pings, and one is tried every 3 x 64.
HELD_STEPS, FIX_EVERY_STEPS = 6, 3
MAX_DRIFT_M = 30.0


def replay(log, block_pings=15):
    """On a vehicle, this would wait for the sonar's driver and yield a Swath of the new pings."""
    for first in range(0, len(log), block_pings):
        yield log.read(first, first + block_pings)


def draw(samples, poses, mosaic):
    """The recent rows as a small north-up map, where the vehicle believes that they lie."""
    half = samples.shape[1] // 2
    edges = poses.to_map(np.arange(len(poses))[:, None], np.array([-half, half]) * PIXEL_M)
    (west, south), (east, north) = edges.min(axis=(0, 1)), edges.max(axis=(0, 1))
    transform = type(mosaic.transform)(PIXEL_M, 0, west, 0, -PIXEL_M, north)

    def to_samples(xy):
        ping, across_m = poses.from_map([west, north] + (xy + 0.5) * [PIXEL_M, -PIXEL_M])
        return np.stack([column_of(across_m, PIXEL_M, half), ping], -1).reshape(xy.shape)

    shape = round((north - south) / PIXEL_M), round((east - west) / PIXEL_M)
    return sonarkit.Raster(resample(samples, to_samples, shape), transform, mosaic.crs)


def fixes(blocks, mosaic, reach_m):
    """Yield (ping, believed position, fixed position or None, reason) on the mosaic's map."""
    recent = deque(maxlen=HELD_STEPS)
    for step, rows in enumerate(process_feed(blocks, pixel_m=PIXEL_M, reach_m=reach_m), start=1):
        recent.append((rows.despeckled.samples, project(rows.despeckled.track, mosaic.crs)))
        if step < HELD_STEPS or step % FIX_EVERY_STEPS:
            continue
        poses = Poses(
            np.vstack([own.xy for _, own in recent]),
            np.vstack([own.starboard for _, own in recent]),
        )
        patch = draw(np.vstack([samples for samples, _ in recent]), poses, mosaic)
        found = sonarkit.match(patch, mosaic, max_shift_m=MAX_DRIFT_M, max_scale_change=0.05)
        believed, fixed = poses.xy[-1], None
        if found.ok:
            # Transforms count from pixel corners, and `match` from pixel centres.
            pixel = found.transform(np.array(~patch.transform @ tuple(believed)) - 0.5)
            fixed = np.array(mosaic.transform @ tuple(pixel + 0.5))
        yield rows.first_ping + len(rows.labels) - 1, believed, fixed, found.reason


def main(log_path, mosaic_path):
    log, mosaic = open_log(log_path), sonarkit.read(mosaic_path)
    for ping, believed, fixed, reason in fixes(replay(log), mosaic, log.slant_range_m):
        if fixed is None:
            print(f"ping {ping}: no fix: {reason}")
        else:
            east_m, north_m = fixed - believed
            place = f"{fixed[0]:.2f} E {fixed[1]:.2f} N"
            print(
                f"ping {ping}: {place}, {east_m:+.2f} m east and {north_m:+.2f} m north of the log"
            )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
