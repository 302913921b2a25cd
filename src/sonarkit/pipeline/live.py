"""Correct, despeckle and segment pings as they arrive. docs/live.md shows how to use it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from sonarkit.correction import MARGIN_PINGS, GainModel, correct_feed
from sonarkit.despeckling import despeckle
from sonarkit.model import Swath
from sonarkit.segmentation import segment_despeckled

# The corrections hold back a step and their margin. The networks look one more step ahead.
DELAY_PINGS = 3 * MARGIN_PINGS


@dataclass(frozen=True, eq=False)
class LiveRows:
    """Consecutive pings in ground range, with plain seabed at 1.

    Attributes:
        first_ping: How many pings the feed gave before these.
        labels: uint8, like the samples: 0 shadow, 1 background, 2 highlight, 255 no data.
    """

    first_ping: int
    corrected: Swath
    despeckled: Swath
    labels: np.ndarray


def process_feed(
    blocks: Iterable[Swath],
    *,
    pixel_m: float,
    reach_m: float,
    gain: GainModel | None = None,
    despeckler: str = "learned",
) -> Iterator[LiveRows]:
    """Yield every ping of `blocks`, processed, 64 at a time and in constant memory.

    A ping comes out before the feed is asked for more than `DELAY_PINGS` further ones, and the
    rest come out when it ends. The result does not depend on the sizes of the blocks.

    Args:
        blocks: Raw pings in order. It may wait for the sonar, and may reuse its buffers.
        pixel_m, reach_m: The spacing of the columns, and how far each side extends.
        gain: From an earlier survey. By default it is learnt from the pings so far.
        despeckler: A method of `sonarkit.despeckle`, or "none".

    Example:
        >>> for rows in process_feed(sonar.blocks(), pixel_m=0.05, reach_m=50):
        ...     display.append(rows.despeckled.samples, rows.labels)
    """
    steps = correct_feed(blocks, pixel_m=pixel_m, reach_m=reach_m, gain=gain)
    current = next(steps, None)
    if current is None:
        return
    before, first_ping = current.samples[:0], 0
    for after in chain(steps, [current[:0]]):
        raw = np.concatenate([before, current.samples, after.samples])
        smooth = raw if despeckler == "none" else despeckle(raw, method=despeckler, inverted=False)
        own = slice(len(before), len(before) + len(current))
        labels = segment_despeckled(raw, smooth, scale=current.scale).labels[own]
        # The caller may draw on what it is given, so the context is a copy.
        before = raw[own].copy()
        yield LiveRows(first_ping, current, replace(current, samples=smooth[own]), labels)
        current, first_ping = after, first_ping + len(current)
