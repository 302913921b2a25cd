"""`sonarkit survey`."""

from pathlib import Path
from typing import Annotated

import typer

from sonarkit.cli._log_options import Band, Frequency, Layback, PortOrder, SampleSpacing, SwapSides


def survey(
    inputs: Annotated[list[Path], typer.Argument(help="Logs, GeoTIFF strips, or folders.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="Folder for the results.")],
    align: Annotated[bool, typer.Option(help="Correct the navigation from the overlaps.")] = True,
    despeckle: Annotated[
        str, typer.Option(help="learned, abu-diamant, nlmsf, cof or none.")
    ] = "learned",
    resolution: Annotated[
        float | None, typer.Option(help="Metres a pixel. Default: what suits the sonar.")
    ] = None,
    crs: Annotated[
        str | None,
        typer.Option(help="The map, such as EPSG:32631. Logs in metres are taken to be on it."),
    ] = None,
    look: Annotated[
        str | None,
        typer.Option(help="Keep one side: port, starboard, north, east, south or west."),
    ] = None,
    max_offset: Annotated[
        float, typer.Option(help="Metres by which two passes may disagree.")
    ] = 130.0,
    control: Annotated[Path | None, typer.Option(help="A CSV file of control points.")] = None,
    contacts: Annotated[bool, typer.Option(help="Look for objects.")] = True,
    kmz: Annotated[bool, typer.Option("--kmz", help="Also write mosaic.kmz.")] = False,
    mbtiles: Annotated[bool, typer.Option("--mbtiles", help="Also write mosaic.mbtiles.")] = False,
    png: Annotated[bool, typer.Option("--png", help="Also write mosaic.png.")] = False,
    kml: Annotated[bool, typer.Option("--kml", help="Also write contacts.kml.")] = False,
    gpx: Annotated[bool, typer.Option("--gpx", help="Also write contacts.gpx.")] = False,
    frequency: Frequency = None,
    band: Band = None,
    port_order: PortOrder = None,
    layback: Layback = None,
    lever_arm: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="STARBOARD FORWARD", help="Metres from antenna to transducer."),
    ] = None,
    latency: Annotated[float | None, typer.Option(help="Seconds by which fixes are late.")] = None,
    swap_sides: SwapSides = False,
    sample_spacing: SampleSpacing = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="tcp://HOST:PORT", help="Run on this Dask scheduler.")
    ] = None,
) -> None:
    """Turn logs into an aligned mosaic, corrected navigation, contacts and a report."""
    import sonarkit

    formats = {"kmz": kmz, "mbtiles": mbtiles, "png": png, "kml": kml, "gpx": gpx}
    result = sonarkit.survey(
        inputs,
        output,
        scheduler=scheduler,
        align=align,
        despeckle=despeckle,
        resolution_m=resolution,
        crs=crs,
        look=look,
        max_offset_m=max_offset,
        control=control,
        contacts=contacts,
        formats=[name for name, asked in formats.items() if asked],
        frequency_khz=frequency,
        band=band,
        port_order=port_order,
        layback_m=layback,
        lever_arm_m=lever_arm,
        latency_s=latency,
        swap_sides=swap_sides,
        spacing_m=sample_spacing,
    )
    print(result)
