"""From raw pings to an even, true-to-scale picture: bottom, stripes, gain and ground range."""

from sonarkit.correction.blocks import (
    MARGIN_PINGS,
    LogScan,
    clean_pings,
    correct,
    read_clean,
    scan_log,
)
from sonarkit.correction.bottom import fill_altitude, track_bottom
from sonarkit.correction.feed import correct_feed
from sonarkit.correction.gain import (
    GainModel,
    GainStatistics,
    fit_gain,
    measure_gain,
    normalise_gain,
)
from sonarkit.correction.ground import distance_run, to_ground_range
from sonarkit.correction.stripes import remove_stripes
from sonarkit.correction.waterfall import Waterfall, lay_waterfall, make_waterfall

__all__ = [
    "MARGIN_PINGS",
    "GainModel",
    "GainStatistics",
    "LogScan",
    "Waterfall",
    "clean_pings",
    "correct",
    "correct_feed",
    "distance_run",
    "fill_altitude",
    "fit_gain",
    "lay_waterfall",
    "make_waterfall",
    "measure_gain",
    "normalise_gain",
    "read_clean",
    "remove_stripes",
    "scan_log",
    "to_ground_range",
    "track_bottom",
]
