"""Simulate a small survey with faulty navigation, and run everything on it."""

from pathlib import Path

import numpy as np

from sonarkit.despeckling import despeckle
from sonarkit.io.output import PathLike
from sonarkit.matching import match
from sonarkit.model import Raster
from sonarkit.pipeline.run import SurveyResult, survey
from sonarkit.report import pictures
from sonarkit.report.matches import write_matches
from sonarkit.simulation import Target, make_pair, make_seabed, pair_seabed_shape
from sonarkit.simulation.survey import NavigationErrors, lay_lines, simulate_survey

ERRORS = NavigationErrors(layback_m=7.0, latency_s=0.5, heading_bias_deg=1.5, drift_m=1.5)
PICTURES = ("before-after.png", "despeckled.png", "matches.png")

_SEABED = ("boulders", "ripples", "patches")
# The wreck and the pipeline lie across the seams, where an error of navigation shows.
_OBJECTS = (
    Target("wreck", -18.0, 14.0, 16.0, 4.6, 1.0, heading_deg=65),
    Target("pipe", 0.0, -24.0, 90.0, 0.7, 0.5, heading_deg=78),
    Target("box", 18.0, 26.0, 4.0, 2.4, 1.2, heading_deg=20),
    Target("cylinder", 24.0, 4.0, 2.4, 0.6, 0.6, heading_deg=140),
)
_PANEL_PX = 700


def run_demo(output: PathLike) -> SurveyResult:
    """Write the logs to `output/logs`, and the survey's results and `PICTURES` to `output`."""
    output = Path(output)
    truth = simulate_survey(
        output / "logs",
        lay_lines("reciprocal", lines=3, length_m=110.0, spacing_m=36.0),
        errors=ERRORS,
        seabed=_SEABED,
        objects=_OBJECTS,
        seed=7,
    )
    result = survey(truth.logs, output)
    survey_path, despeckled_path, matches_path = (output / name for name in PICTURES)
    pictures.save_picture(_before_and_after(result.before, result.after), survey_path)

    shift_px = (40.0, -25.0)
    seabed = make_seabed(_SEABED, pair_seabed_shape((512, 512), shift_px), objects=3, seed=7)
    pair = make_pair(seabed, shift_px=shift_px, rotation_deg=30, seed=7)
    a, b = pair.a.image, pair.b.image
    pictures.save_picture(pictures.before_and_after(a, despeckle(a)), despeckled_path)
    write_matches(a, b, match(a, b), matches_path)
    return result


def _before_and_after(before: Raster, after: Raster) -> np.ndarray:
    """The middle of the survey, where the lines overlap."""
    top, left = (np.array(after.values.shape) - _PANEL_PX) // 2
    middle = np.s_[top : top + _PANEL_PX, left : left + _PANEL_PX]
    limits = pictures.display_range(after.values)
    panels = [pictures.to_display(raster.values[middle], limits) for raster in (before, after)]
    return pictures.side_by_side(panels, ["Logged navigation", "After sonarkit survey"])
