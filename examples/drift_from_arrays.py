"""Correct a vehicle's dead reckoning from its side-scan, starting and ending with plain arrays.

    python examples/drift_from_arrays.py dive.npz out/

`dive.npz` holds the amplitudes `port` and `starboard` as [ping, sample], near range first; a side's
slant `range_m`; and for each ping its `time` in seconds, `east_m`, `north_m` and `heading_deg`. The
track must pass some ground twice. `out/corrected.npz` gets the corrected track, with `sigma_m`.
"""

import csv
import sys
from pathlib import Path

import numpy as np

import sonarkit


def main(dive_path, output):
    with np.load(dive_path) as dive:
        pose = dive["east_m"], dive["north_m"], dive["heading_deg"]
        track = sonarkit.Track(dive["time"], *pose, altitude_m=np.nan)
        samples = np.hstack([dive["port"][:, ::-1], dive["starboard"]])
        swath = sonarkit.Swath(samples, 2 * dive["range_m"] / samples.shape[1], track)

    # A survey streams its pings from files, so that a dive need not fit in memory.
    log = Path(output, "dive.xtf")
    sonarkit.write(swath, log)
    result = sonarkit.survey(log, output, despeckle="none", contacts=False)
    print(result.run["alignment"]["summary"])

    with (result.folder / "navigation.csv").open(encoding="utf-8", newline="") as table:
        pings = list(csv.DictReader(table))
    columns = {"east_m": "x", "north_m": "y", "heading_deg": "heading_deg", "sigma_m": "sigma_m"}
    corrected = {name: [float(p[own] or "nan") for p in pings] for name, own in columns.items()}
    np.savez(result.folder / "corrected.npz", **corrected)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
