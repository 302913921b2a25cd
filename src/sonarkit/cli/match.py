"""`sonarkit match`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sonarkit.cli._log_options import Frequency
from sonarkit.cli._terminal import tell
from sonarkit.errors import InputError, collecting_warnings

if TYPE_CHECKING:
    from sonarkit.model import Raster, Swath

_NO_MATCH = 3


def match(
    a: Annotated[
        Path, typer.Argument(metavar="A", help="The reference: an image, a GeoTIFF or a log.")
    ],
    b: Annotated[Path, typer.Argument(metavar="B", help="What to align to it.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder to write.")],
    method: Annotated[str, typer.Option(help="dense, phase-cnn, sift, orb or brisk.")] = "dense",
    max_rotation_deg: Annotated[
        float | None, typer.Option(help="Default: 180, or 10 between two georeferenced images.")
    ] = None,
    max_shift_px: Annotated[
        float | None, typer.Option(help="Largest shift in A's pixels. Default: any.")
    ] = None,
    max_shift_m: Annotated[
        float | None,
        typer.Option(help="Largest error between two georeferenced images. Default: 100."),
    ] = None,
    max_scale_change: Annotated[float, typer.Option(help="As a fraction.")] = 0.15,
    nodata: Annotated[float | None, typer.Option(help="A value that means no data.")] = None,
    georeferencing: Annotated[
        bool, typer.Option(help="Search only around where two GeoTIFFs' maps put them.")
    ] = True,
    detector: Annotated[
        str | None, typer.Option(help="For phase-cnn: phase, sift, orb or brisk.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(help="For dense and phase-cnn: a file from sonarkit train.")
    ] = None,
    frequency: Frequency = None,
) -> None:
    """Register B to A: tie points, the transform, B on A's grid, and a picture to check them by.

    Exits with 3, and the reason, when the images do not match.
    """
    from sonarkit import matching
    from sonarkit.io.output import refuse_overwrite
    from sonarkit.report.match_files import FILES, write_match_files

    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file; name a folder for the results")
    refuse_overwrite([output / name for name in FILES], [a, b, *([weights] if weights else [])])
    first, second = _read(a, frequency), _read(b, frequency)
    options: dict[str, Any] = {"detector": detector, "weights": weights}
    found = matching.match(
        first,
        second,
        method=method,
        max_rotation_deg=max_rotation_deg,
        max_shift_px=max_shift_px,
        max_shift_m=max_shift_m,
        max_scale_change=max_scale_change,
        nodata=nodata,
        use_georeferencing=georeferencing,
        **{name: value for name, value in options.items() if value is not None},
    )
    write_match_files(first, second, found, output)
    if not found.ok:
        tell(f"no match: {found.reason}")
        raise typer.Exit(_NO_MATCH)
    found = getattr(found, "between_pictures", found)
    print(
        f"{len(found.points_a)} ties, confidence {found.confidence:.2f}; B is "
        f"{'mirrored, ' * found.mirrored}turned {found.rotation_deg:.1f} degrees and scaled by "
        f"{found.scale:.3f}. Results are in {output}"
    )


def _read(path: Path, frequency_khz: float | None) -> "Raster | Swath":
    """An input past the limit is refused before its samples are read."""
    from sonarkit import io
    from sonarkit.io.image import is_image, open_image
    from sonarkit.matching.dispatch import check_size

    if io.detect_format(path):
        log = io.open_log(path, frequency_khz=frequency_khz)
        check_size(log.name, 2 * log.samples_per_side * len(log))
        return log.read()
    if is_image(path):
        with collecting_warnings(), open_image(path) as source:  # Reading will warn again.
            check_size(path.name, source.shape[0] * source.shape[1])
    return io.read(path)
