import os
import subprocess
import sys

SCRIPT = """
import importlib, pathlib, numba.core.caching, sonarkit

def read_only(locator):
    raise PermissionError

numba.core.caching._CacheLocator.ensure_cache_path = read_only
home = pathlib.Path(sonarkit.__file__).parent
for path in home.rglob("*.py"):
    parts = path.relative_to(home).with_suffix("").parts
    if parts[0] not in ("training", "__main__"):
        importlib.import_module(".".join(["sonarkit", *parts]))
print(sonarkit.simulation.cylinder_scene().image.shape)
"""


def test_kernels_run_where_no_cache_can_be_written():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout.strip() == "(201, 201)", done.stderr


def test_a_network_leaves_no_telemetry_in_the_home(tmp_path):
    unset = ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    script = "import numpy, sonarkit; sonarkit.despeckle(numpy.eye(32))"
    subprocess.run(
        [sys.executable, "-c", script], env=environment | {"HOME": str(tmp_path)}, check=True
    )
    assert not list(tmp_path.iterdir())
