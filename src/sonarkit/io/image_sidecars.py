"""Georeferencing and no-data values that other programs leave beside an image."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from affine import Affine
from rasterio.crs import CRS

from sonarkit.errors import InputError
from sonarkit.model import Raster

_MAX_BYTES = 16 << 20


def with_sidecars(header: Raster, path: Path) -> Raster:
    """Fill in what the image itself does not say, from a world file, a .prj and an .aux.xml."""
    for sidecar, parse in find_descriptions(path):
        try:
            with sidecar.open(encoding="utf-8-sig", errors="replace") as file:
                found = parse(file.read(_MAX_BYTES))
        except (ValueError, TypeError, ElementTree.ParseError) as error:
            raise InputError(
                f"{sidecar} should describe {path.name} but cannot be read; mend it or move it away"
            ) from error
        header = replace(header, **{k: v for k, v in found.items() if getattr(header, k) is None})
    return header


def find_descriptions(path: Path) -> list[tuple[Path, Callable[[str], dict]]]:
    """The sidecars that describe the image, each with its parser."""
    letters = path.suffix[1:].lower()
    world_suffixes = (f".{letters[:1]}{letters[-1:]}w", f".{letters}w", ".wld")
    candidates = (
        (find_sidecar(path.with_suffix(""), *world_suffixes), _parse_world_file),
        (find_sidecar(path.with_suffix(""), ".prj"), _parse_prj),
        (find_sidecar(path, ".aux.xml"), _parse_aux),
    )
    return [(sidecar, parse) for sidecar, parse in candidates if sidecar]


def find_sidecar(base: Path, *suffixes: str) -> Path | None:
    names = (base.name + cased for suffix in suffixes for cased in (suffix, suffix.upper()))
    return next((path for path in map(base.with_name, names) if path.is_file()), None)


def name_crs(crs: CRS) -> str:
    """The authority's code where it means exactly this system, or else the whole definition."""
    authority = crs.to_authority(confidence_threshold=100)
    return ":".join(authority) if authority else crs.to_wkt()


def _parse_world_file(text: str) -> dict:
    # Programs on many European machines write decimal commas.
    a, d, b, e, x, y = map(float, text.replace(",", ".").split()[:6])
    # (x, y) is the centre of the first pixel, not its corner.
    return {"transform": Affine(a, b, x - (a + b) / 2, d, e, y - (d + e) / 2)}


def _parse_prj(text: str) -> dict:
    return {"crs": name_crs(CRS.from_wkt(text.strip()))}


def _parse_aux(text: str) -> dict:
    root = ElementTree.fromstring(text)
    found: dict = {}
    if numbers := root.findtext("GeoTransform"):
        found["transform"] = Affine.from_gdal(*map(float, numbers.split(",")))
    if wkt := root.findtext("SRS") or root.findtext(".//WKT"):
        found |= _parse_prj(wkt)
    if nodata := root.findtext("PAMRasterBand/NoDataValue"):
        found["nodata"] = float(nodata)
    return found
