"""`sonarkit demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    output: Annotated[Path, typer.Option("-o", "--output", help="Folder for the results.")] = Path(
        "sonarkit-demo"
    ),
) -> None:
    """Simulate a survey with faulty navigation, and process it. Needs no data and no network."""
    from sonarkit.pipeline.demo import ERRORS, PICTURES, run_demo

    result = run_demo(output)
    print(
        f"Simulated 3 lines with an unrecorded layback of {ERRORS.layback_m:g} m, a latency of "
        f"{ERRORS.latency_s:g} s, a heading bias of {ERRORS.heading_bias_deg:g} deg and "
        f"{ERRORS.drift_m:g} m of drift."
    )
    print(result, *(output / name for name in PICTURES), sep="\n")
