"""Repeat the comparisons of Abu and Diamant, and of Zhou et al., on your own images.

    python examples/compare_methods.py a.png labels.png b.png out/

`labels.png` gives the region of each pixel of `a.png`: 0 shadow, 1 background, 2 highlight and 255
unknown. `b.png` is another pass over the same ground. `out/` gets a picture from every method.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import sonarkit
from sonarkit import despeckling, matching
from sonarkit.report.matches import write_matches
from sonarkit.report.pictures import before_and_after, save_picture


def compare_filters(image, labels, output):
    """Abu and Diamant's Table I. Q rewards plain blur too, so an error stands beside it."""
    print(f"{'Filter':<12} {'Q':>8} {'Held-out error':>15}")
    print(f"{'none':<12} {sonarkit.q_index(image, labels):8.2f} {1:15.3f}")
    for method in despeckling.METHODS:
        despeckle = partial(sonarkit.despeckle, method=method)
        clean, error = despeckle(image), despeckling.held_out_error(despeckle, image)
        print(f"{method:<12} {sonarkit.q_index(clean, labels):8.2f} {error:15.3f}")
        save_picture(before_and_after(image.values, clean.values), output / f"{method}.png")


def compare_matchers(a, b, output):
    """A residual shows only that ties agree with their own fit, so look at the pictures too."""
    print(f"{'Matcher':<12} {'Ties':>8} {'Residual, px':>15}")
    for method in matching.METHODS:
        found = sonarkit.match(a, b, method=method)
        if found.ok:
            print(f"{method:<12} {len(found.points_a):8} {np.median(found.residuals_px):15.2f}")
        else:
            print(f"{method:<12} declined: {found.reason}")
        write_matches(a, b, found, output / f"{method}.png")


def main(a_path, labels_path, b_path, output):
    a, labels, b = map(sonarkit.read, (a_path, labels_path, b_path))
    compare_filters(a, labels, Path(output))
    print()
    compare_matchers(a, b, Path(output))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
