import pytest

import sonarkit
from sonarkit.simulation.survey import NavigationErrors
from tests.pipeline.truth import small_survey


@pytest.fixture(scope="session")
def truth(tmp_path_factory):
    """Three short reciprocal lines that disagree by about 12 m."""
    errors = NavigationErrors(layback_m=7, heading_bias_deg=1, drift_m=1)
    return small_survey(tmp_path_factory.mktemp("logs"), errors=errors)


@pytest.fixture(scope="session")
def result(truth, tmp_path_factory):
    """That survey with no settings. Tests must not change its folder."""
    return sonarkit.survey(truth.logs[0].parent, tmp_path_factory.mktemp("out"))
