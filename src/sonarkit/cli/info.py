"""`sonarkit info`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from sonarkit.cli._terminal import describe_fault, printable, tell
from sonarkit.errors import InputError

_UNITS = {"_m": " m", "_s": " s", "_khz": " kHz"}
_LABELS = {"crs": "CRS", "first_xy": "first position", "last_xy": "last position"}


def info(
    files: Annotated[list[Path], typer.Argument(help="Logs, images, or folders of logs.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    frequency: Annotated[
        float | None,
        typer.Option(metavar="KHZ", help="Which of two frequencies. Default: the higher."),
    ] = None,
) -> None:
    """Say what logs and images hold. A bad file is reported, and the rest go on."""
    from sonarkit.io import find_logs
    from sonarkit.io.summary import summarise

    failed = False
    for given in files:
        # A folder without logs is tried as it is, so that the user hears why it gave nothing.
        for path in (given.is_dir() and find_logs([given])) or [given]:
            try:
                facts = summarise(path, frequency_khz=frequency)
            except InputError as error:
                tell(f"error: {error}")
                failed = True
            except OSError as error:
                tell(f"error: {describe_fault(error, path)}")
                failed = True
            else:
                print(
                    json.dumps(facts, allow_nan=False) if as_json else _as_text(facts), flush=True
                )
    if failed:
        raise typer.Exit(1)


def _as_text(facts: dict[str, Any]) -> str:
    lines = [facts.pop("file")]
    notes = facts.pop("notes", [])
    facts.pop("frequencies_khz", None)  # A note names them when there are several.
    for key, value in facts.items():
        if value is None or value is False:
            continue
        suffix = next((suffix for suffix in _UNITS if key.endswith(suffix)), "")
        label = _LABELS.get(key, key.removesuffix(suffix).replace("_", " "))
        parts = value if isinstance(value, list) else [value]
        text = (" to " if suffix else ", ").join(map(_as_word, parts))
        lines.append(f"  {label:<18}{text}{_UNITS.get(suffix, '')}")
    if facts["pings"] and facts["first_xy"] is None:
        notes.append("the log has no positions, so it gives a waterfall but no map")
    lines += [f"  note: {note}" for note in notes]
    return "\n".join(map(printable, lines))


def _as_word(value: Any) -> str:
    return "yes" if value is True else f"{value:.10g}" if isinstance(value, float) else str(value)
