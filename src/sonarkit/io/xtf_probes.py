"""Settle, from a few pings, what XTF headers leave open or get wrong."""

from pathlib import Path

import numpy as np

from sonarkit.io.echoes import read_samples

_PROBED_PINGS = 24
_PROFILE_BINS = 64


def looks_signed(table: np.ndarray, path: Path, sample_bytes: int) -> bool:
    """Whether integers declared as signed are so.

    Read as unsigned, real negative values crowd the top of the range, while the bright tail of
    unsigned echoes thins out towards it. In doubt, only single bytes are taken to be unsigned.
    """
    values = _probe(table, path)
    top = 256.0**sample_bytes
    # The very top is left out: it is -1, but also where unsigned echoes saturate.
    quarters, _ = np.histogram(values[values < top - 1], 4, (0, top))
    if sample_bytes == 1:
        return bool(min(quarters[0], quarters[3]) > 2 * max(quarters[1], quarters[2]))
    return bool(quarters[2] <= 1.5 * quarters[3])


def port_looks_near_first(table: np.ndarray, path: Path) -> bool:
    """Whether port echoes follow starboard's with range only when they are turned round."""
    both = table[(table["count"][:, 0] == table["count"][:, 1])]
    if len(both) < 8 or both["count"].max() < 2 * _PROFILE_BINS:
        return False
    counts = np.sort(both["count"][:, 0])
    samples = _probe(both[both["count"][:, 0] == counts[len(counts) // 2]], path)
    if not np.isfinite(samples).all():
        return False
    sides = samples.reshape(len(samples), 2, -1)
    sides = np.abs(sides[:, :, :: max(sides.shape[2] // 512, 1)], dtype=np.float64)
    # Test patterns have no speckle, and their shape says nothing about range.
    if np.abs(np.diff(sides, n=2)).mean() <= 0.05 * sides.mean():
        return False
    edges = np.linspace(0, sides.shape[2], _PROFILE_BINS, endpoint=False).astype(int)
    profiles = np.add.reduceat(sides.mean(axis=0), edges, axis=1)
    profiles /= np.diff(edges, append=sides.shape[2])
    if (profiles.std(axis=1) <= 0.1 * profiles.mean(axis=1)).any():
        return False
    stored_port, starboard = np.log(profiles + 0.01 * profiles.mean())
    as_stored, turned = np.corrcoef([starboard, stored_port, stored_port[::-1]])[0, 1:]
    return bool(as_stored > 0.7 and as_stored > turned + 0.4)


def _probe(table: np.ndarray, path: Path) -> np.ndarray:
    """The stored values of pings from all along the log."""
    probed = table[:: -(-len(table) // _PROBED_PINGS)].copy()
    probed["gain"], probed["spacing_m"], probed["start_m"] = 1, 1, 0
    return read_samples(probed, (path, path), int(probed["count"].max()))
