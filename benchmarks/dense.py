"""The dense matcher alone: another simulator, large images, and the fit of its confidence."""

from dataclasses import replace

import numpy as np

from benchmarks._pairs import FEATURED, TO_DECLINE, simulated_case
from benchmarks._plain_renderer import plain_case
from sonarkit.matching.registration import Search

_CALIBRATION_SEED = 7


def calibration_case(index):
    """A pair from either simulator, of any size and look. Without points, nothing is right."""
    rng = np.random.default_rng([_CALIBRATION_SEED, index, 5])
    ours = rng.random() < 0.7
    kinds = [*FEATURED, "ripples", "stones", *(["mottled", "seagrass"] if ours else [])]
    kind = str(rng.choice(TO_DECLINE if rng.random() < 0.1 else kinds))
    options = {
        "turned": bool(rng.random() < 0.4),
        "look": "same" if rng.random() < 0.35 else "opposite",
        "kinds": [kind],
        "side": int(rng.choice([192, 256, 320, 384, 448])),
        "seed": _CALIBRATION_SEED,
    }
    make = simulated_case if ours else plain_case
    case = make(index, **options)
    if kind in TO_DECLINE:
        case = replace(case, points_a=np.empty((0, 2)))
    elif rng.random() < 0.35:
        other = make(index + 10**6, **options).b
        case = replace(case, name=f"unrelated {kind}", b=other, points_a=np.empty((0, 2)))
    return case, Search(180 if options["turned"] or rng.random() < 0.2 else 5)
