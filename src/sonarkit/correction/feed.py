"""Correct pings as they arrive."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sonarkit.correction.blocks import MARGIN_PINGS, read_clean, with_altitude
from sonarkit.correction.bottom import fill_altitude
from sonarkit.correction.gain import (
    GainModel,
    GainStatistics,
    fit_gain,
    measure_gain,
    normalise_gain,
)
from sonarkit.correction.ground import to_ground_range
from sonarkit.model import Swath

_STEP_PINGS = 64
_REFIT_STEPS = 4


def correct_feed(
    blocks: Iterable[Swath], *, pixel_m: float, reach_m: float, gain: GainModel | None = None
) -> Iterator[Swath]:
    """Yield what `correct` would, 64 pings at a time, in constant memory.

    A ping comes out at most 128 pings after it went in. The result does not depend on how the
    input is cut into blocks.

    Args:
        pixel_m, reach_m: The spacing and extent of each side, the same for every row.
        gain: By default it is learnt from all the pings so far, so the first rows are less even.
    """
    statistics, last_altitude_m = GainStatistics.empty(), np.nan
    model = gain
    for step, clean in enumerate(_clean_steps(blocks)):
        drawn_m = fill_altitude(np.append(last_altitude_m, clean.track.altitude_m))[1:]
        last_altitude_m = drawn_m[-1] or np.nan
        if gain is None:
            statistics += measure_gain(clean)
            due = model is None or step < _REFIT_STEPS or step % _REFIT_STEPS == 0
            if due and len(statistics.keys):
                model = fit_gain(statistics)
        level = normalise_gain(with_altitude(clean, drawn_m), model)
        yield replace(to_ground_range(level, pixel_m=pixel_m, reach_m=reach_m), track=clean.track)


def _clean_steps(blocks: Iterable[Swath]) -> Iterator[Swath]:
    held: list[Swath] = []
    done = 0
    for block in blocks:
        if len(block):
            # The caller may fill the same buffer again before these pings are used.
            held.append(_join([block]))
        while sum(map(len, held)) >= done + _STEP_PINGS + MARGIN_PINGS:
            pings = held[0] if len(held) == 1 else _join(held)
            yield read_clean(pings, done, done + _STEP_PINGS)
            dropped = max(done + _STEP_PINGS - MARGIN_PINGS, 0)
            held, done = [pings[dropped:]], done + _STEP_PINGS - dropped
    if held:
        pings = _join(held)
        yield read_clean(pings, done, len(pings))


def _join(swaths: list[Swath]) -> Swath:
    """One copy of them all, as wide as the widest."""
    width = max(swath.samples_per_side for swath in swaths)
    samples = [
        np.pad(
            swath.samples, ((0, 0), (width - swath.samples_per_side,) * 2), constant_values=np.nan
        )
        for swath in swaths
    ]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(swath.track, name) for swath in swaths])
        for name, value in vars(swaths[0].track).items()
        if isinstance(value, np.ndarray)
    }
    return replace(
        swaths[0],
        samples=np.concatenate(samples),
        spacing_m=np.concatenate([swath.spacing_m for swath in swaths]),
        track=replace(swaths[0].track, **columns),
    )
