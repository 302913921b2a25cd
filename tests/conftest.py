import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from sonarkit.cli import main

# No deadline: the first example of a test may pay for Numba's compilation.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real logs and images."""
    folder = os.environ.get("SONARKIT_TEST_DATA")
    if not folder:
        pytest.skip("SONARKIT_TEST_DATA does not name the folder of real data")
    return Path(folder)


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run the command in this process: `run("info", path)`."""

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run_command
