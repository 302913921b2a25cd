"""`sonarkit segment`."""

from pathlib import Path
from typing import Annotated

import typer

from sonarkit.cli._log_options import Frequency

_LISTED = 10


def segment(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="An image or a log.")],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", help="A folder, or the labels' file: .png, .tif or .npy."),
    ],
    pixel: Annotated[
        float | None,
        typer.Option(metavar="M", help="A pixel's size, for metres. For a log, the resolution."),
    ] = None,
    along: Annotated[
        float | None, typer.Option(metavar="M", help="Its size along the track, if that differs.")
    ] = None,
    altitude: Annotated[
        float | None, typer.Option(metavar="M", help="The sonar's altitude, for heights.")
    ] = None,
    near_range: Annotated[
        float | None, typer.Option(metavar="M", help="Range at the edge nearest the sonar.")
    ] = None,
    slant: Annotated[
        bool, typer.Option("--slant", help="Ranges are slant: the water column was not removed.")
    ] = False,
    look: Annotated[
        str | None,
        typer.Option(help="Where shadows fall: right, left, up, down or outward. Default: guess."),
    ] = None,
    inverted: Annotated[
        bool | None, typer.Option(help="Whether shadows are white. Default: tell by the speckle.")
    ] = None,
    despeckle: Annotated[
        str, typer.Option(metavar="METHOD", help="learned, abu-diamant, nlmsf, cof or none.")
    ] = "learned",
    weights: Annotated[
        Path | None, typer.Option(metavar="ONNX", help="A segmenter from sonarkit train.")
    ] = None,
    frequency: Frequency = None,
) -> None:
    """Label shadows and highlights, and list the objects with their sizes."""
    from sonarkit import io
    from sonarkit.contacts import ImageGeometry, find_objects
    from sonarkit.correction import lay_waterfall
    from sonarkit.errors import OptionError
    from sonarkit.io.image import read_image
    from sonarkit.io.output import refuse_overwrite
    from sonarkit.matching.priors import pixel_size_m
    from sonarkit.model import Scale
    from sonarkit.report.labels import describe, name_outputs, write_segmentation
    from sonarkit.segmentation.images import check_size, segment_image

    scale: Scale = "amplitude"
    if io.holds_image(source):
        if frequency is not None:
            raise OptionError(f"{source} is an image; leave out --frequency")
        image, inputs, row_of_ping = read_image(source), [source], None
        size_m = pixel_size_m(image) if pixel is None else None
        # Oblong pixels would need the look direction, which may not be known yet.
        if size_m is not None and size_m.max() < 1.02 * size_m.min():
            pixel = float(size_m.mean())
        geometry = ImageGeometry(look, pixel, along, altitude, near_range, slant)
    else:
        log = io.open_log(source, frequency_khz=frequency)
        if slant or {along, altitude, near_range, look, inverted} != {None}:
            raise OptionError(f"{source} is a log and has its own geometry; give only --pixel")
        waterfall = lay_waterfall(log, resolution_m=pixel)
        check_size(log.name, waterfall.shape, "give a larger --pixel, or use sonarkit survey")
        image, inputs, row_of_ping = waterfall.raster, [source, *log.files], waterfall.row_of_ping
        geometry, inverted = ImageGeometry.of_waterfall(waterfall), False
        scale = log.scale
    outputs = name_outputs(output, on_map=image.transform is not None)
    refuse_overwrite(outputs, inputs)
    found = segment_image(
        image, despeckler=despeckle, inverted=inverted, weights=weights, scale=scale
    )
    objects, in_metres = find_objects(found, geometry), geometry.pixel_m is not None
    write_segmentation(outputs, image, found, objects, in_metres=in_metres, row_of_ping=row_of_ping)
    print(f"{outputs.objects}: {len(objects)} object{'s' * (len(objects) != 1)}")
    for rank, thing in enumerate(objects[:_LISTED], start=1):
        print(f"{rank:2} {describe(thing, in_metres=in_metres)}")
