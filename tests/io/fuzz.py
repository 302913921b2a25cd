"""Corrupt a log at random, and check what every reader promises whatever the bytes."""

import json
import warnings

import numpy as np

from sonarkit.errors import InputError, SonarkitWarning
from sonarkit.io import open_log
from sonarkit.io.summary import summarise

_EXTREMES = (b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\x80\x7f", b"\1\0\0\0")


def mutated(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 3, 30, 300])):
        # Half of the harm goes to the first records, on which most decisions rest.
        at = rng.integers(1 + min(len(data), rng.choice([2000, len(data)])))
        size, elsewhere = int(rng.choice([1, 4, 40, 900])), rng.integers(len(data) + 1)
        match rng.choice(7, p=[0.4, 0.4, 0.06, 0.05, 0.04, 0.04, 0.01]):
            case 0:
                data[at : at + 1] = rng.bytes(1)
            case 1:
                data[at : at + 4] = _EXTREMES[rng.integers(len(_EXTREMES))]
            case 2:
                data[at : at + size] = rng.bytes(size)
            case 3:
                data[at : at + size] = bytes(size)
            case 4:
                del data[at : at + size]
            case 5:
                data[at:at] = data[elsewhere : elsewhere + size]
            case 6:
                del data[at:]
    return bytes(data)


def check_survives(path):
    """The number of pings read, or 0 if the log was refused in one line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", SonarkitWarning)
        try:
            log = open_log(path)
        except InputError as error:
            assert "\n" not in str(error) and path.stem in str(error)
            return 0
        swath, track = log.read(), log.track
        assert sum("is damaged" in str(warning.message) for warning in caught) <= 1
        json.dumps(summarise(path), allow_nan=False)
    assert swath.samples.shape == (len(track), 2 * log.samples_per_side)
    assert swath.samples.nbytes <= 100 * sum(file.stat().st_size for file in log.files)
    assert not np.isinf(swath.samples).any()
    assert np.isfinite([track.time, log.spacing_m]).all() and (log.spacing_m > 0).all()
    assert not np.isinf([track.x, track.y, track.heading_deg, track.altitude_m]).any()
    assert (np.isnan(track.x) == np.isnan(track.y)).all()
    assert not ((track.heading_deg < 0) | (track.heading_deg >= 360)).any()
    return len(log)
