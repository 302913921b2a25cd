"""The options by which several commands are told how to read a log."""

from typing import Annotated

import typer

Frequency = Annotated[
    float | None,
    typer.Option(metavar="KHZ", help="Which of a log's frequencies. Default: the highest."),
]
Band = Annotated[int | None, typer.Option(help="The same choice by place, from 0 for the lowest.")]
PortOrder = Annotated[
    str | None, typer.Option(help="How port samples are stored: far-first or near-first.")
]
SwapSides = Annotated[bool, typer.Option("--swap-sides", help="Exchange port and starboard.")]
SampleSpacing = Annotated[
    float | None,
    typer.Option(metavar="M", help="Range of one sample, if the log's is missing or wrong."),
]
Layback = Annotated[
    float | None, typer.Option(metavar="M", help="Distance astern, in place of the logged one.")
]
