"""Put a fishfinder's recordings of a lake into Google Earth.

    python examples/lake_to_google_earth.py card/ lake/

`card/` is the Humminbird or Lowrance memory card, or a copy of it. Open `lake/mosaic.kmz` and
`lake/contacts.kml` in Google Earth, and give `lake/contacts.gpx` back to the plotter. The command
`sonarkit survey card/ -o lake/ --kmz --kml --gpx` does the same.
"""

import sys

import sonarkit


def main(card, output):
    result = sonarkit.survey(card, output, formats=["kmz", "kml", "gpx"])
    for recording in result.run["inputs"]:
        for note in recording["notes"]:
            print(f"{recording['file']}: {note}")
    print(result)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
