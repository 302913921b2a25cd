import re
import runpy
from pathlib import Path

import numpy as np

import sonarkit
from sonarkit.geometry import project
from sonarkit.simulation.survey import NavigationErrors, lay_lines, simulate_survey

EXAMPLE = Path(__file__).parents[2] / "examples" / "live_fix.py"


def test_fixes_put_a_drifting_vehicle_back_on_the_earlier_mosaic(tmp_path, capsys):
    # One seed and one layout give one seabed. Today's pass is the second line, sailed back.
    lines = lay_lines(lines=2, length_m=60, spacing_m=8)
    sonar = {"range_m": 25, "samples": 256, "altitude_m": 4, "seed": 3}
    earlier = simulate_survey(tmp_path / "earlier", lines, **sonar)
    today = simulate_survey(tmp_path / "today", lines, errors=NavigationErrors(9), **sonar)
    mosaic = sonarkit.survey(earlier.logs[:1], tmp_path / "map", contacts=False).mosaic

    runpy.run_path(str(EXAMPLE))["main"](today.logs[1], mosaic)

    fixes = np.array(re.findall(r"ping (\d+): (\S+) E (\S+) N", capsys.readouterr().out), float)
    crs = sonarkit.read(mosaic).crs
    true, logged = (
        project(track, crs).xy[fixes[:, 0].astype(int)]
        for track in (today.tracks[1], sonarkit.read(today.logs[1]).track)
    )
    assert len(fixes) == 2
    assert np.hypot(*(logged - true).T).min() > 8
    assert np.hypot(*(fixes[:, 1:] - true).T).max() < 0.7
