"""`sonarkit simulate`."""

from pathlib import Path
from typing import Annotated

import typer


def simulate(
    output: Annotated[Path, typer.Option("-o", "--output", help="Folder for the logs and truth.")],
    pattern: Annotated[
        str,
        typer.Option(
            help="reciprocal, parallel, uneven, curved, crossing, loop, lawnmower or diagonal."
        ),
    ] = "reciprocal",
    lines: Annotated[int, typer.Option(help="How many lines.")] = 3,
    length: Annotated[float, typer.Option(help="Metres of each line.")] = 120.0,
    line_spacing: Annotated[float, typer.Option(help="Metres between lines.")] = 35.0,
    layback: Annotated[float, typer.Option(help="Unrecorded metres astern of the fix.")] = 0.0,
    latency: Annotated[float, typer.Option(help="Unrecorded age of each fix, seconds.")] = 0.0,
    heading_bias: Annotated[float, typer.Option(help="Degrees added to the heading.")] = 0.0,
    drift: Annotated[float, typer.Option(help="RMS metres of each line's own error.")] = 0.0,
    origin: Annotated[
        tuple[float, float], typer.Option(metavar="LON LAT", help="The survey's centre.")
    ] = (11.45, 58.25),
    seabed: Annotated[
        str, typer.Option(help="Kinds, with commas between. 'flat' alone is featureless.")
    ] = "boulders,ripples,patches",
    objects: Annotated[int, typer.Option(min=0, help="Objects to place within view.")] = 6,
    range_m: Annotated[float, typer.Option("--range", help="Slant metres a side.")] = 40.0,
    samples: Annotated[int, typer.Option(help="Samples a side.")] = 512,
    altitude: Annotated[float, typer.Option(help="Metres above the bed.")] = 6.0,
    speed: Annotated[float, typer.Option(help="Metres a second.")] = 1.5,
    ping_rate: Annotated[float, typer.Option(help="Pings a second.")] = 15.0,
    looks: Annotated[float, typer.Option(help="Of the speckle; more is smoother.")] = 1.5,
    flaw: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Set a flaw, such as slope_deg=8. Repeatable."),
    ] = None,
    flawless: Annotated[
        bool, typer.Option("--flawless", help="Leave out every flaw that --flaw does not name.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another seabed.")] = 0,
) -> None:
    """Write a simulated survey as XTF logs, with the truth beside them."""
    from sonarkit.errors import OptionError
    from sonarkit.simulation.survey import Flaws, NavigationErrors, lay_lines, simulate_survey

    try:
        chosen = {name: float(value) for name, value in (text.split("=") for text in flaw or [])}
    except ValueError:
        raise OptionError("--flaw takes NAME=NUMBER, such as slope_deg=8") from None
    if unknown := set(chosen) - set(names := vars(Flaws())):
        raise OptionError(f"no flaw is called {min(unknown)!r}; choose from {', '.join(names)}")
    truth = simulate_survey(
        output,
        lay_lines(pattern, lines=lines, length_m=length, spacing_m=line_spacing, seed=seed),
        errors=NavigationErrors(layback, latency, heading_bias, drift),
        origin=origin,
        seabed=[kind.strip() for kind in seabed.split(",")],
        objects=objects,
        range_m=range_m,
        samples=samples,
        altitude_m=altitude,
        speed_m_s=speed,
        ping_rate_hz=ping_rate,
        looks=looks,
        flaws=Flaws.none(**chosen) if flawless else Flaws(**chosen),
        seed=seed,
    )
    for log in truth.logs:
        print(log)
