"""The whole job: from a folder of logs to an aligned mosaic, its navigation and its contacts."""

from sonarkit.pipeline.run import SurveyResult, survey
from sonarkit.pipeline.settings import Settings

__all__ = ["Settings", "SurveyResult", "survey"]
