"""Write every output beside the work, and move them into place once all are whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import sonarkit
from sonarkit.contacts import Contact, write_contacts
from sonarkit.errors import collecting_warnings
from sonarkit.geometry import Poses, transform_points
from sonarkit.io.output import write_json
from sonarkit.model import LONGITUDE_LATITUDE, Raster
from sonarkit.mosaicking.cog import write_cog
from sonarkit.mosaicking.pyramid import Pyramid
from sonarkit.navigation.control import ControlPoint
from sonarkit.navigation.solve import Correction
from sonarkit.pipeline import record, tables
from sonarkit.pipeline.alignment import Alignment
from sonarkit.pipeline.cleaning import Strip
from sonarkit.pipeline.exports import export
from sonarkit.pipeline.settings import CONTACT_FORMATS, MOSAIC_FORMATS, Settings
from sonarkit.pipeline.sources import Source
from sonarkit.pipeline.work import Work
from sonarkit.report.page import write_page
from sonarkit.report.page_content import LinePoses, MappedTies, PageContent
from sonarkit.report.pictures import display_range

NAMES = (
    *(f"mosaic.{suffix}" for suffix in ("tif", "pgw", *MOSAIC_FORMATS)),
    *(f"contacts.{suffix}" for suffix in ("geojson", "csv", *CONTACT_FORMATS)),
    "navigation.csv",
    "ties.geojson",
    "report.html",
    "run.json",
)


@dataclass(frozen=True, eq=False)
class Findings:
    """All that the stages found. `logged` and `corrected` are on the mosaic's map."""

    sources: Sequence[Source]
    strips: Sequence[Strip]
    alignment: Alignment
    control: Sequence[ControlPoint]
    corrections: Sequence[Correction]
    logged: Sequence[Poses]
    corrected: Sequence[Poses]
    pyramid: Pyramid
    before: Raster
    after: Raster
    contacts: list[Contact]


def write_outputs(found: Findings, settings: Settings, work: Work) -> dict[str, Any]:
    """Write the output folder, and return the content of run.json."""
    folder, grid = work.staging, found.pyramid.grid
    lines = record.describe_lines(found.strips, found.corrections, found.alignment)
    flagged = [line for line in lines if line["flagged"]]
    if len(lines) > 1 and len(flagged) == len(lines):
        work.warn("no line has a trustworthy tie, so all keep their logged navigation")
    elif len(lines) > 1:
        work.warn(
            *(f"{line['name']} keeps its own navigation: {line['reason']}" for line in flagged)
        )

    write_cog(found.pyramid, folder / "mosaic.tif")
    tables.write_navigation(folder / "navigation.csv", found.strips, found.corrections)
    ties = _ties(found)
    tables.write_ties(folder / "ties.geojson", ties["xy"], grid.crs, _tie_properties(found, ties))
    names = ["mosaic.tif", "navigation.csv", "ties.geojson"]
    for format in [*("geojson", "csv") * settings.contacts, *settings.formats]:
        if grid.crs is None and format in ("kmz", "mbtiles", *CONTACT_FORMATS):
            work.warn(f"{format} needs positions on the Earth, so it was not written; give --crs")
        elif format in MOSAIC_FORMATS:
            with collecting_warnings() as messages:
                names += export(found.pyramid, format, display_range(found.after.values), folder)
            work.warn(*messages)
        else:
            names.append(f"contacts.{format}")
            write_contacts(found.contacts, folder / names[-1], crs=grid.crs)
    names += ["report.html", "run.json"]
    if stale := [n for n in NAMES if n not in names and (work.folder.parent / n).exists()]:
        work.warn(f"left from an earlier run, and not updated: {', '.join(stale)}")

    inputs = [record.describe_input(source) for source in found.sources]
    covered_m2 = np.isfinite(found.after.values).sum() * (found.after.pixel_m or 0) ** 2
    run = {
        "format_version": record.FORMAT_VERSION,
        "sonarkit_version": sonarkit.__version__,
        "settings": settings.describe(),
        "inputs": inputs,
        "outputs": names,
        "warnings": work.warnings,
        "mosaic": record.describe_mosaic(grid, float(covered_m2)),
        "alignment": record.describe_alignment(found.alignment, found.control, settings.align),
        "lines": lines,
        "contacts": len(found.contacts),
        "figures": {
            name: sum(entry[name] for entry in inputs if entry["used"])
            for name in ("pings", "samples")
        },
    }
    write_page(_page_content(found, ties, run), folder / "report.html")
    write_json(folder / "run.json", run)
    work.publish(names)
    return run


def _ties(found: Findings) -> dict[str, np.ndarray]:
    ties, solution = found.alignment.ties, found.alignment.solution
    xy = np.zeros((len(ties), 2))
    for index in np.unique(ties.stretch[:, 0]):
        own = np.flatnonzero(ties.stretch[:, 0] == index)
        xy[own] = found.corrected[index].to_map(ties.ping[own, 0], ties.across_m[own, 0])
    return {
        "xy": xy,
        "line_a": solution.tie_lines[:, 0],
        "line_b": solution.tie_lines[:, 1],
        "before_m": solution.before_m[: len(ties)],
        "residual_m": solution.after_m[: len(ties)],
        "held_out_m": solution.held_out_m,
        "sigma_m": ties.sigma_m,
        "used": solution.used[: len(ties)],
    }


def _tie_properties(found: Findings, figures: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    ties = found.alignment.ties
    files = np.array([strip.source.name for strip in found.strips])[ties.stretch]
    pings = np.array([strip.stretch.first_ping for strip in found.strips])[ties.stretch] + ties.ping
    properties = {}
    for end, letter in enumerate("ab"):
        properties[f"file_{letter}"] = files[:, end]
        properties[f"ping_{letter}"] = pings[:, end]
        properties[f"across_{letter}_m"] = ties.across_m[:, end]
    return properties | {name: values for name, values in figures.items() if name != "xy"}


def _page_content(found: Findings, ties: dict[str, np.ndarray], run: dict[str, Any]) -> PageContent:
    stretches, crs = [strip.stretch for strip in found.strips], found.pyramid.grid.crs
    lines = [
        LinePoses(logged[start:stop], corrected[start:stop], stretch.from_sonar)
        for stretch, logged, corrected in zip(stretches, found.logged, found.corrected, strict=True)
        for start, stop in stretch.lines
    ]
    control_xy = [
        transform_points(
            np.array([[at.x, at.y]]), LONGITUDE_LATITUDE if at.in_degrees else crs, crs
        )
        for at in (point.true for point in found.control)
    ]
    tie_lines = found.alignment.solution.tie_lines
    return PageContent(
        run,
        found.before,
        found.after,
        found.pyramid,
        lines,
        MappedTies(ties["xy"], tie_lines, ties["before_m"], ties["held_out_m"], ties["used"]),
        np.reshape(control_xy, (-1, 2)),
        found.contacts,
        [time for s in stretches if s.track.dated for time in s.track.time[[0, -1]]],
    )
