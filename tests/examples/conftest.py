import runpy
import sys
from pathlib import Path

import pytest

from tests.pipeline.conftest import result, truth  # noqa: F401

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(capsys, monkeypatch):
    """Run an example as a script, and give what it printed."""

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run_script
