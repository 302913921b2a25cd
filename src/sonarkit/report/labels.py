"""What `sonarkit segment` writes: the labels, an overlay, and the list of objects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from sonarkit.contacts import ImageObject
from sonarkit.contacts.writers import rounded
from sonarkit.errors import OptionError
from sonarkit.io.image import SUFFIXES, write_image
from sonarkit.io.output import write_csv
from sonarkit.model import HIGHLIGHT, NO_DATA, SHADOW, Raster
from sonarkit.report.pictures import save_picture, to_display
from sonarkit.segmentation import Segmentation

# Blue and orange stay apart for colour-blind readers.
_TINTS = {SHADOW: (0, 110, 255), HIGHLIGHT: (255, 150, 0)}
_INK = (255, 255, 255)


class Outputs(NamedTuple):
    labels: Path
    overlay: Path
    objects: Path


def name_outputs(output: Path, *, on_map: bool) -> Outputs:
    """`output` is the labels' file if it has an image's suffix, and otherwise a folder."""
    if output.suffix.lower() not in SUFFIXES:
        labels = "labels.tif" if on_map else "labels.png"
        return Outputs(output / labels, output / "overlay.png", output / "objects.csv")
    if output.suffix.lower() in (".jpg", ".jpeg"):
        raise OptionError(f"{output}: JPEG would blur the labels; choose .png, .tif or .npy")
    beside = (output.with_name(f"{output.stem}-{end}") for end in ("overlay.png", "objects.csv"))
    return Outputs(output, *beside)


def write_segmentation(
    outputs: Outputs,
    image: Raster,
    found: Segmentation,
    objects: Sequence[ImageObject],
    *,
    in_metres: bool,
    row_of_ping: np.ndarray | None = None,
) -> None:
    """Write all three files. With `row_of_ping`, the list also names each object's ping."""
    labels = np.where(found.labels == NO_DATA, np.float32(np.nan), found.labels)
    write_image(replace(image, values=labels, dtype="uint8", nodata=NO_DATA), outputs.labels)
    save_picture(overlay(found, objects), outputs.overlay)
    unit = "m" if in_metres else "px"
    columns = {"x": "x_px", "y": "y_px"}
    columns |= {name: f"{name}_{unit}" for name in ("length", "width", "size_sigma", "shadow")}
    columns |= {name: name for name in ("height_m", "height_sigma_m", "is_lower_bound", "score")}
    header = ["object", *columns.values()]
    rows: list[list[Any]] = [
        [rank, *rounded(thing, list(columns)).values()] for rank, thing in enumerate(objects, 1)
    ]
    if row_of_ping is not None:
        header.append("ping")
        for row, thing in zip(rows, objects, strict=True):
            row.append(int(np.searchsorted(row_of_ping[:-1], thing.y)))
    write_csv(outputs.objects, header, rows)


def overlay(found: Segmentation, objects: Sequence[ImageObject] = ()) -> np.ndarray:
    """RGB: the despeckled image, shadows blue, highlights orange, objects boxed by rank."""
    picture = cv2.cvtColor(to_display(found.despeckled, (0, 2.5)), cv2.COLOR_GRAY2RGB)
    for label, tint in _TINTS.items():
        marked = found.labels == label
        picture[marked] = picture[marked] // 2 + np.array(tint, np.uint8) // 2
    for rank, thing in enumerate(objects, start=1):
        left, top, right, bottom = thing.box
        cv2.rectangle(picture, (left - 3, top - 3), (right + 3, bottom + 3), _INK)
        place = (max(left - 3, 0), max(top - 6, 11))
        cv2.putText(picture, str(rank), place, cv2.FONT_HERSHEY_SIMPLEX, 0.4, _INK)
    return picture


def describe(thing: ImageObject, *, in_metres: bool) -> str:
    """One line for the terminal."""
    unit, digits = ("m", 2) if in_metres else ("px", 0)
    bound = "at least " if thing.is_lower_bound else ""
    parts = [f"{thing.length:.{digits}f} x {thing.width:.{digits}f} {unit}"]
    parts.append(f"shadow {bound}{thing.shadow:.{digits}f} {unit}" if thing.shadow else "no shadow")
    if thing.height_m > 0:
        parts.append(f"height {bound}{thing.height_m:.2f} m")
    return f"at ({thing.x:.0f}, {thing.y:.0f}): {', '.join(parts)}, score {thing.score:.2f}"
