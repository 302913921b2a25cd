import numpy as np
import pytest

import sonarkit
from sonarkit.simulation.survey import NavigationErrors, load_truth

SMALL = ("--length", 10, "--range", 12, "--samples", 100, "--altitude", 3, "--objects", 0)


def test_writes_logs_and_their_truth(run, tmp_path):
    options = ("--layback", 9, "--origin", -70.5, -33, "--flawless", "--flaw", "altitude_error=-1")
    outcome = run("simulate", "-o", tmp_path, "--lines", 2, *SMALL, *options)
    truth = load_truth(tmp_path)
    assert outcome.out.splitlines() == [str(log) for log in truth.logs]
    assert (truth.errors, truth.origin) == (NavigationErrors(layback_m=9), (-70.5, -33))
    assert np.isnan(sonarkit.read(truth.logs[1]).track.altitude_m).all()


@pytest.mark.parametrize(
    "option",
    [
        ("--flaw", "whales=1"),
        ("--flaw", "fish"),
        ("--pattern", "spiral"),
        ("--seabed", "lava"),
        ("--drift", "nan"),
        ("--length", 1e6),
    ],
)
def test_wrong_usage_is_one_line(run, tmp_path, option):
    outcome = run("simulate", "-o", tmp_path, *SMALL, *option)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
