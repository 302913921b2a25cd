"""The folder that `sonarkit match` writes. docs/matching.md describes each file."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import sonarkit
from sonarkit.io.image import write_image
from sonarkit.io.output import write_csv, write_json
from sonarkit.matching import Registration
from sonarkit.matching.priors import is_mapped, map_points
from sonarkit.matching.swaths import Picture, SwathRegistration, WaterfallPicture
from sonarkit.model import Raster, Swath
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
    """Write the results in place of any that an earlier run left in `folder`."""
    _remove_earlier_results(folder)
    write_matches(a, b, found, folder / "matches.png")
    written = ["matches.png"]
    if isinstance(found, SwathRegistration):
        pictures, found = found.pictures, found.between_pictures
    else:
        pictures = _as_picture(a), _as_picture(b)
    if found.ok:
        _write_ties(pictures, found, folder / "ties.csv")
        images = {"aligned.tif": _aligned(pictures[0].raster, pictures[1].raster, found)}
        for letter, picture in zip("ab", pictures, strict=True):
            if isinstance(picture, WaterfallPicture):
                images[f"waterfall-{letter}.tif"] = picture.raster
        for name, image in images.items():
            write_image(image, folder / name)
        written += ["ties.csv", *images]
    # It goes first and comes back last, so it never vouches for a mixed set.
    write_json(folder / "registration.json", _summary(pictures, found) | {"files": written})


def _remove_earlier_results(folder: Path) -> None:
    """Only what the last run lists as its own: a file that merely has such a name is the user's."""
    summary = folder / "registration.json"
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        listed = set(json.loads(summary.read_bytes())["files"])
        summary.unlink()
        for name in listed.intersection(FILES):
            (folder / name).unlink(missing_ok=True)


def _as_picture(image: Raster | Swath) -> Picture:
    return Picture(image if isinstance(image, Raster) else Raster(image.samples, name=image.name))


def _aligned(a: Raster, b: Raster, found: Registration) -> Raster:
    nodata = found.nodata if b.nodata is None else b.nodata
    return replace(a, values=found.warp(b), dtype=b.dtype, nodata=nodata, name=b.name)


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
