"""Shortlist the contacts worth a dive, with their pictures and waypoints for the boat.

    python examples/review_contacts.py day1/ out/ 2.5

The last argument is the least length in metres. `out/report.html` shows every contact on the map.
`out/shortlist/` gets the long ones as CSV and GPX, and a picture of each from every pass.
"""

import io
import sys

import numpy as np
from PIL import Image

import sonarkit
from sonarkit.contacts import write_contacts
from sonarkit.report.pictures import save_picture, side_by_side


def main(logs, output, least_length_m):
    result = sonarkit.survey(logs, output)
    shortlist = [found for found in result.contacts if found.length_m >= float(least_length_m)]
    print(f"{len(shortlist)} of {len(result.contacts)} contacts are that long")

    folder, crs = result.folder / "shortlist", result.run["mosaic"]["crs"]
    for name in ["contacts.csv", "contacts.gpx"] if crs else ["contacts.csv"]:
        write_contacts(shortlist, folder / name, crs=crs)
    for contact in shortlist:
        height = f"{'at least ' * contact.height_is_lower_bound}{contact.height_m:.1f} m high"
        print(f"{contact.name}: {contact.length_m:.1f} x {contact.width_m:.1f} m, {height}")
        if passes := [seen for seen in contact.sightings if seen.raw_jpeg.size]:
            # The pictures have the first ping on top, which is a mirror image of the seabed.
            panels = [np.flipud(Image.open(io.BytesIO(seen.raw_jpeg))) for seen in passes]
            titles = [f"{seen.file}, ping {seen.ping:.0f}" for seen in passes]
            save_picture(side_by_side(panels, titles), folder / f"{contact.name}.png")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
