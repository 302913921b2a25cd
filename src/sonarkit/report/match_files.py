"""The folder that `sonarkit match` writes. docs/matching.md describes each file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import sonarkit
from sonarkit.io.image import write_image
from sonarkit.io.output import write_csv, write_json
from sonarkit.matching import Registration
from sonarkit.matching.borders import without_border
from sonarkit.matching.priors import is_mapped, map_points
from sonarkit.matching.swaths import Picture, SwathRegistration, WaterfallPicture
from sonarkit.model import Raster, Swath, values_of
from sonarkit.report.matches import write_matches

FORMAT_VERSION = 1
FILES = (
    "registration.json",
    "ties.csv",
    "aligned.tif",
    "matches.png",
    "waterfall-a.tif",
    "waterfall-b.tif",
)


def write_match_files(
    a: Raster | Swath, b: Raster | Swath, found: Registration, folder: Path
) -> None:
    """Write the results, and remove whatever an earlier run left that they do not replace."""
    # registration.json goes first and comes back last, so it never vouches for a mixed set.
    for name in FILES:
        (folder / name).unlink(missing_ok=True)
    write_matches(a, b, found, folder / "matches.png")
    if isinstance(found, SwathRegistration):
        pictures, found = found.pictures, found.between_pictures
    else:
        pictures = _as_picture(a, found.nodata), _as_picture(b, found.nodata)
    if found.ok:
        _write_ties(pictures, found, folder / "ties.csv")
        grid, source = (picture.raster for picture in pictures)
        aligned = replace(grid, values=found.warp(source), dtype=source.dtype, nodata=source.nodata)
        write_image(aligned, folder / "aligned.tif")
        for letter, picture in zip("ab", pictures, strict=True):
            if isinstance(picture, WaterfallPicture):
                write_image(picture.raster, folder / f"waterfall-{letter}.tif")
    write_json(folder / "registration.json", _summary(pictures, found))


def _as_picture(image: Raster | Swath, nodata: float | None) -> Picture:
    values = without_border(values_of(image, nodata))
    raster = image if isinstance(image, Raster) else Raster(values, name=image.name)
    return Picture(replace(raster, values=values))


def _write_ties(pictures: tuple[Picture, Picture], found: Registration, path: Path) -> None:
    header = ["x_a", "y_a", "x_b", "y_b", "sigma_px", "residual_px"]
    table = np.column_stack([found.points_a, found.points_b, found.sigma_px, found.residuals_px])
    columns = [table.round(3)]
    for letter, picture, points in zip(
        "ab", pictures, (found.points_a, found.points_b), strict=True
    ):
        if isinstance(picture, WaterfallPicture):
            header += [f"sample_{letter}", f"ping_{letter}"]
            columns.append(picture.to_input(points).round(2))
        elif is_mapped(picture.raster):
            header += [f"map_x_{letter}", f"map_y_{letter}"]
            columns.append(map_points(picture.raster, points).round(9))
    write_csv(path, header, np.hstack(columns).tolist())


def _summary(pictures: tuple[Picture, Picture], found: Registration) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "sonarkit_version": sonarkit.__version__,
        "ok": found.ok,
        "reason": found.reason or None,
        "method": found.method,
        "confidence": float(found.confidence),
        "ties": len(found.points_a),
    }
    for letter, picture in zip("ab", pictures, strict=True):
        raster = picture.raster
        summary[letter] = {"name": raster.name, "shape": raster.values.shape, "crs": raster.crs}
    if found.ok:
        local = found.local
        summary |= {
            "rotation_deg": found.rotation_deg,
            "scale": found.scale,
            "mirrored": found.mirrored,
            "median_residual_px": float(np.median(found.residuals_px)),
            "matrix": found.matrix.tolist(),
            "local_warp": local
            and {
                "step_px": float(local.step_px),
                "offsets": local.offsets.astype(float).round(3).tolist(),
            },
        }
    return summary
