"""The parts of run.json: what went in, what was done, and how well."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from sonarkit.mosaicking.grid import Grid
from sonarkit.navigation.control import ControlPoint
from sonarkit.navigation.solve import Correction
from sonarkit.pipeline.alignment import Alignment
from sonarkit.pipeline.cleaning import Strip
from sonarkit.pipeline.sources import Source

FORMAT_VERSION = 1


def describe_input(source: Source) -> dict[str, Any]:
    return {
        "file": source.name,
        "sha256": source.digest,
        "format": source.format,
        "pings": source.pings,
        "samples": source.pings * source.samples_per_ping,
        "used": not source.fault,
        "reason": source.fault,
        "notes": list(source.notes),
    }


def describe_mosaic(grid: Grid, covered_m2: float) -> dict[str, Any]:
    return {
        "crs": grid.crs,
        "resolution_m": grid.pixel_m,
        "width_px": grid.shape[1],
        "height_px": grid.shape[0],
        "bounds": list(grid.bounds),
        "covered_ha": round(covered_m2 / 10_000, 3),
    }


def describe_lines(
    strips: Sequence[Strip], corrections: Sequence[Correction], alignment: Alignment
) -> list[dict[str, Any]]:
    solution = alignment.solution
    used = solution.used[: len(alignment.ties)]
    ends, count = solution.tie_lines[used].ravel(), len(solution.held)
    ties = np.bincount(ends, minlength=count)
    squares = np.bincount(ends, np.repeat(solution.held_out_m[used] ** 2, 2), count)
    in_file = Counter(strip.source.name for strip in strips for _ in strip.stretch.lines)
    numbers: Counter[str] = Counter()
    lines: list[dict[str, Any]] = []
    for strip, correction in zip(strips, corrections, strict=True):
        file = strip.source.name
        for start, stop in strip.stretch.lines:
            line = len(lines)
            numbers[file] += 1
            lines.append(
                {
                    "name": file if in_file[file] == 1 else f"{file} #{numbers[file]}",
                    "file": file,
                    "first_ping": strip.stretch.first_ping + start,
                    "last_ping": strip.stretch.first_ping + stop - 1,
                    "length_m": _rounded(solution.model.line_length_m[line]),
                    "ties": int(ties[line]),
                    "mean_shift_m": _rounded(correction.shift_m[start:stop].mean()),
                    "max_shift_m": _rounded(correction.shift_m[start:stop].max()),
                    "sigma_m": _rounded(correction.sigma_m[start:stop].mean()),
                    "held_out_rms_m": _rounded(np.sqrt(squares[line] / ties[line]))
                    if ties[line]
                    else None,
                    "flagged": bool(alignment.reasons[line]),
                    "reason": alignment.reasons[line],
                }
            )
    return lines


def describe_alignment(
    alignment: Alignment, control: Sequence[ControlPoint], asked: bool
) -> dict[str, Any]:
    solution, count = alignment.solution, len(alignment.ties)
    used = solution.used[:count]
    before_m, held_out_m = solution.before_m[:count][used], solution.held_out_m[used]
    figures: dict[str, Any] = {
        "ties": int(used.sum()),
        "ties_rejected": int((~used).sum()),
        "before_rms_m": _rounded(np.sqrt(np.mean(before_m**2))) if used.any() else None,
        "held_out_rms_m": _rounded(np.sqrt(np.mean(held_out_m**2))) if used.any() else None,
        "held_out_median_m": _rounded(np.median(held_out_m)) if used.any() else None,
        "held_out_95_m": _rounded(np.quantile(held_out_m, 0.95)) if used.any() else None,
    }
    return {
        "aligned": solution.moves,
        "summary": _summary(alignment, figures)
        if asked
        else "Alignment was turned off, so nothing moved.",
        **figures,
        "common_errors": [
            asdict(error) | {"value": _rounded(error.value), "sigma": _rounded(error.sigma)}
            for error in solution.common_errors
        ],
        "control_points": [
            {
                "name": point.name,
                "before_m": _rounded(solution.before_m[index]),
                "residual_m": _rounded(solution.after_m[index]),
                "used": bool(solution.used[index]),
            }
            for index, point in enumerate(control, count)
        ],
    }


def _summary(alignment: Alignment, figures: dict[str, Any]) -> str:
    solution = alignment.solution
    if not figures["ties"]:
        if solution.moves:
            return "No ties were found, so only the control points moved the navigation."
        reason = Counter(alignment.reasons).most_common(1)[0][0]
        return f"Nothing moved, because no line has a trustworthy tie: {reason}."
    if not solution.moves:
        return f"Nothing moved: the lines already agree to {figures['before_rms_m']:.2f} m RMS."
    return (
        f"{solution.held.sum()} of {len(solution.held)} lines were aligned on {figures['ties']:,} "
        f"ties. They disagreed by {figures['before_rms_m']:.2f} m RMS, and now by "
        f"{figures['held_out_rms_m']:.2f} m on ties held out of the solve."
    )


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)
