"""Remove doubled targets from a survey, and take its corrected navigation to another program.

    python examples/corrected_navigation.py day1/ out/

Besides the survey's own outputs, `out/navigation/` gets a table for each log, with the time,
easting, northing and heading that other programs ask for when they replace a log's navigation.
"""

import csv
import sys
from itertools import groupby
from operator import itemgetter

from pyproj import Transformer

import sonarkit
from sonarkit.io.output import write_csv


def main(logs, output):
    result = sonarkit.survey(logs, output)
    print(result.run["alignment"]["summary"])
    crs = result.run["mosaic"]["crs"]
    if crs is None:
        sys.exit("these logs are in metres already; take x and y from navigation.csv")
    to_map = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform

    def row(ping):
        east, north = to_map(float(ping["longitude"]), float(ping["latitude"]))
        return ping["time"], round(east, 3), round(north, 3), float(ping["heading_deg"])

    with (result.folder / "navigation.csv").open(encoding="utf-8", newline="") as table:
        on_map = (ping for ping in csv.DictReader(table) if ping["longitude"])
        for file, pings in groupby(on_map, itemgetter("file")):
            path = result.folder / "navigation" / f"{file.lstrip('/')}.csv"
            write_csv(path, ["time", "easting", "northing", "heading_deg"], map(row, pings))
            print(f"{path}, in {crs}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
