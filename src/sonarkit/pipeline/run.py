"""The stages of a survey, in order."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sonarkit.contacts import Contact
from sonarkit.errors import InputError, OptionError
from sonarkit.geometry import project, utm_zone
from sonarkit.io.output import PathLike, refuse_overwrite
from sonarkit.model import Raster
from sonarkit.mosaicking.cog import BLOCK_PX
from sonarkit.navigation.control import ControlPoint, read_control
from sonarkit.nets import release_networks
from sonarkit.pipeline import mosaic, outputs
from sonarkit.pipeline.alignment import align, hold_to_control
from sonarkit.pipeline.cleaning import Strip, clean_strips, plan_strips, scan_logs
from sonarkit.pipeline.objects import find_contacts
from sonarkit.pipeline.settings import Settings
from sonarkit.pipeline.sources import find_inputs, open_sources
from sonarkit.pipeline.storage import key_of
from sonarkit.pipeline.work import Work, working_in


@dataclass(frozen=True, eq=False)
class SurveyResult:
    """What a survey wrote and found.

    Attributes:
        run: The content of run.json.
        before, after: The whole mosaic as logged and as corrected, at up to 8 megapixels.
        seconds: Wall time by stage.
        made, reused: By stage, the tasks that ran and those found in the work folder.
    """

    folder: Path
    run: dict[str, Any]
    contacts: list[Contact]
    before: Raster
    after: Raster
    seconds: dict[str, float]
    made: dict[str, int]
    reused: dict[str, int]

    @property
    def mosaic(self) -> Path:
        return self.folder / "mosaic.tif"

    @property
    def warnings(self) -> list[str]:
        return self.run["warnings"]

    def __str__(self) -> str:
        alignment, grid = self.run["alignment"], self.run["mosaic"]
        lines = [alignment["summary"]]
        lines += [
            "Found a {name} of {value:.2f} +/- {sigma:.2f} {unit}.".format(**error)
            for error in alignment["common_errors"]
            if error["solved"]
        ]
        lines.append(
            f"The mosaic covers {grid['covered_ha']:g} ha at {grid['resolution_m']:.3g} m, in "
            f"{grid['crs'] or 'metres with no CRS'}."
        )
        if self.run["settings"]["contacts"]:
            lines.append(f"Contacts: {len(self.contacts):,}.")
        if reused := sum(self.reused.values()):
            lines.append(f"Reused {reused:,} of {reused + sum(self.made.values()):,} tasks.")
        return "\n".join([*lines, *(str(self.folder / name) for name in self.run["outputs"])])


def survey(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    scheduler: str | None = None,
    **settings: Any,
) -> SurveyResult:
    """Turn logs into an aligned mosaic, corrected navigation, contacts and a report.

    An input that cannot be used is reported and the rest go on. Running it again resumes, and
    reuses whatever is unchanged.

    Args:
        inputs: Logs, GeoTIFF strips, or folders of either.
        output: The folder to write.
        scheduler: A Dask scheduler, as "tcp://HOST:PORT", whose workers see the same paths.
        settings: The fields of `Settings` and of `sonarkit.io.LogOptions`.

    Example:
        result = survey(["day1/"], "out/", resolution_m=0.1, formats=["kmz"])
        print(result.run["alignment"]["summary"])
    """
    chosen, output = Settings.from_keywords(settings), Path(output)
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not given:
        raise OptionError("a survey needs inputs; name logs, GeoTIFFs or a folder")
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file; name a folder to write to")
    paths = find_inputs(list(map(Path, given)))
    control = read_control(Path(chosen.control)) if chosen.control else []
    refuse_overwrite(
        (output / name for name in outputs.NAMES), [*paths, *filter(None, [chosen.control])]
    )
    # Tasks bring their own parallelism, and a threaded BLAS would vary the last digits.
    with working_in(output, scheduler) as work, threadpool_limits(1):
        return replace(_run(paths, control, chosen, work), folder=output)


def _run(
    paths: Sequence[Path], control: Sequence[ControlPoint], settings: Settings, work: Work
) -> SurveyResult:
    with work.timing("index"):
        sources = open_sources(paths, settings, work)
        strips = plan_strips(sources, settings, work)
        crs = _metric_crs(strips)
        map_crs = settings.crs or crs
        if crs is None:
            work.warn(
                "the positions are metres with no CRS, so the outputs are in those coordinates "
                "too; give --crs to put them on the Earth"
            )
        logged = [project(strip.stretch.track, map_crs) for strip in strips]
        mosaic.plan_grid(strips, logged, map_crs, settings)
    with work.timing("bottom and gain"):
        scans = scan_logs(sources, work)
    with work.timing("correct, despeckle, detect"):
        strips = clean_strips(strips, scans, settings, work)
        release_networks()

    alignment = align(strips, crs, settings, work)
    with work.timing("solve"):
        if control:
            alignment = hold_to_control(alignment, control, strips, map_crs, work)
        solution = alignment.solution
        corrections = [solution.correct(index) for index in range(len(strips))]
        metric = [project(correction.track, crs) for correction in corrections]
        poses = metric if map_crs == crs else [project(c.track, map_crs) for c in corrections]

    with work.timing("mosaic"):
        grid = mosaic.plan_grid(strips, poses, map_crs, settings)
        layers = mosaic.make_layers(strips, scans, metric, settings.look)
        key = key_of(
            [strip.key for strip in strips], solution.unknowns, settings.look, map_crs, grid.pixel_m
        )
        mosaic.discard_tiles(work, keep=key)
        pyramid = mosaic.draw_mosaic(layers, poses, grid, key, work)
        pyramid.build_overviews(grid.halvings_to_fit(BLOCK_PX), work.execute)
        before, after = mosaic.overviews(
            pyramid, strips, layers, logged if solution.moves else None, key, work
        )
    with work.timing("contacts"):
        contacts = find_contacts(strips, corrections, metric, crs, map_crs, work)
    with work.timing("write"):
        found = outputs.Findings(
            sources,
            strips,
            alignment,
            control,
            corrections,
            logged,
            poses,
            pyramid,
            before,
            after,
            contacts,
        )
        run = outputs.write_outputs(found, settings, work)
        mosaic.discard_tiles(work)
    return SurveyResult(
        work.folder.parent, run, contacts, before, after, dict(work.seconds), work.made, work.reused
    )


def _metric_crs(strips: Sequence[Strip]) -> str | None:
    tracks = [strip.stretch.track[::64] for strip in strips]
    if tracks[0].crs is None:
        return None
    return utm_zone(np.concatenate([t.x for t in tracks]), np.concatenate([t.y for t in tracks]))
