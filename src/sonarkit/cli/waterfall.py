"""`sonarkit waterfall`."""

from pathlib import Path
from typing import Annotated

import typer

from sonarkit.cli._log_options import Band, Frequency, Layback, PortOrder, SampleSpacing, SwapSides


def waterfall(
    log: Annotated[Path, typer.Argument(help="An XTF, JSF, Humminbird or Lowrance log.")],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", help=".png or .jpg to look at; .tif or .npy for values."),
    ],
    resolution: Annotated[
        float | None, typer.Option(metavar="M", help="A pixel's side. Default: to suit the log.")
    ] = None,
    despeckle: Annotated[
        str, typer.Option(metavar="METHOD", help="none, learned, abu-diamant, nlmsf or cof.")
    ] = "none",
    bottom: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Also draw the bottom track, to check it.")
    ] = None,
    min_altitude: Annotated[
        float, typer.Option(metavar="M", min=0, help="Look for the bed no nearer than this.")
    ] = 0.3,
    frequency: Frequency = None,
    band: Band = None,
    port_order: PortOrder = None,
    swap_sides: SwapSides = False,
    sample_spacing: SampleSpacing = None,
    layback: Layback = None,
) -> None:
    """Draw a log as an even, true-to-scale picture of the seabed."""
    from functools import partial

    from sonarkit import despeckling
    from sonarkit.correction import lay_waterfall
    from sonarkit.errors import OptionError
    from sonarkit.io import open_log
    from sonarkit.io.image_encoding import format_of
    from sonarkit.io.output import refuse_overwrite
    from sonarkit.report.pictures import check_picture_path, save_picture
    from sonarkit.report.waterfall import bottom_picture, write_waterfall

    if despeckle not in (methods := ("none", *despeckling.METHODS)):
        raise OptionError(
            f"no despeckler is called {despeckle!r}; choose from {', '.join(methods)}"
        )
    opened = open_log(
        log,
        frequency_khz=frequency,
        band=band,
        port_order=port_order,
        swap_sides=swap_sides,
        spacing_m=sample_spacing,
        layback_m=layback,
    )
    refuse_overwrite([output, bottom or output], [log, *opened.files])
    format_of(output)
    if bottom:
        check_picture_path(bottom)
        if bottom.resolve() == output.resolve():
            raise OptionError(f"{bottom} is also the waterfall's name; give --bottom another")
    laid = lay_waterfall(opened, resolution_m=resolution, min_altitude_m=min_altitude)
    method = partial(despeckling.despeckle, method=despeckle, inverted=False)
    write_waterfall(laid, output, None if despeckle == "none" else method)
    if bottom:
        save_picture(bottom_picture(laid), bottom)
    rows, columns = laid.shape
    along = "" if laid.to_scale else " across the track, one row a ping"
    print(f"{output}: {columns} x {rows} px, {laid.column_m:.3g} m a pixel{along}")
