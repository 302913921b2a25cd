"""Telling formats apart, and what `read` and `open_log` promise for all of them."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sonarkit
from sonarkit.errors import InputError, OptionError, SonarkitWarning
from sonarkit.io import detect_format, find_logs, open_log
from tests.io.builders import FORMATS, expected, make_pings, save, save_log, xtf_parts

NAMES = {"xtf": "XTF", "jsf": "JSF", "sl2": "Lowrance SL2", "sl3": "Lowrance SL3"}


@pytest.mark.parametrize("suffix", NAMES)
@pytest.mark.parametrize("name", ["a.XTF", "b.jsf", "c.png", "d.DAT", "no suffix"])
def test_content_decides(tmp_path, suffix, name):
    pings = make_pings(dtype=FORMATS[suffix][1])
    path = save_log(tmp_path, suffix, pings).rename(tmp_path / name)
    assert detect_format(path) == NAMES[suffix]
    assert_array_equal(sonarkit.read(path).samples, expected(pings))


@pytest.mark.parametrize("suffix", FORMATS)
def test_awkward_read_only_folder(tmp_path, suffix):
    folder, pings = tmp_path / "Baie [é] d'Å 海", make_pings(dtype=FORMATS[suffix][1])
    path = save_log(folder, suffix, pings)
    before = sorted(folder.rglob("*"))
    for entry in (*before, folder):
        entry.chmod(0o555)
    assert_array_equal(sonarkit.read(str(path), pings=slice(3, 9)).samples, expected(pings)[3:9])
    assert sorted(folder.rglob("*")) == before
    assert find_logs([folder]) == [path]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xtf", b"", "is empty"),
        ("a.xtf", b'{"json": true}' * 99, "is not XTF, despite its name: it holds text"),
        ("a.JSF", bytes(5000), "is not JSF.*only zeros"),
        ("a.sl2", np.random.default_rng(0).bytes(5000), "is not Lowrance SL2.*unknown kind"),
        ("a.xtf", b"PK\x03\x04" + bytes(99), "compressed archive; unpack it"),
        ("a.sl3", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("a.dat", b"1 2 3\n", "in no format that sonarkit reads"),
        ("a.png", b"words", "is not a PNG"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_what_is_not_a_log_gets_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        sonarkit.read(save(tmp_path / name, content))


def test_missing_file_and_plain_folder(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        sonarkit.read(tmp_path / "nowhere" / "a.DAT")
    with pytest.raises(InputError, match="is a folder"):
        sonarkit.read(tmp_path)


def test_images_pass_through(tmp_path):
    values = np.arange(12, dtype=np.uint8).reshape(3, 4)
    sonarkit.write(values, tmp_path / "a.png")
    assert_array_equal(sonarkit.read(tmp_path / "a.png").values, values)
    with pytest.raises(OptionError, match="is an image"):
        sonarkit.read(tmp_path / "a.png", layback_m=3)
    with pytest.raises(OptionError, match="only a Swath"):
        sonarkit.write(values, tmp_path / "a.xtf")
    misnamed = (tmp_path / "a.png").rename(tmp_path / "a.xtf")
    with pytest.warns(SonarkitWarning, match="is an image and not a log"):
        assert_array_equal(sonarkit.read(misnamed).values, values)
    with pytest.raises(InputError, match="is an image and not a log"):
        open_log(misnamed)


@pytest.mark.parametrize(
    "options",
    [
        {"laybak_m": 3},
        {"port_order": "left"},
        {"spacing_m": 0},
        {"layback_m": np.nan},
        {"lever_arm_m": (1, 2, 3)},
        {"band": 0, "frequency_khz": 400},
        {"pings": 5},
    ],
)
def test_bad_options_are_named(tmp_path, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        sonarkit.read(save_log(tmp_path, "xtf", make_pings()), **options)


def test_pings_past_the_end(tmp_path):
    with pytest.raises(InputError, match="has 20 pings"):
        sonarkit.read(save_log(tmp_path, "xtf", make_pings()), pings=slice(50, 60))


def test_find_logs_passes_over_stray_files_but_not_broken_logs(tmp_path):
    content = xtf_parts(make_pings())
    logs = [save(tmp_path / "a.XTF", *content), save(tmp_path / "b.xtf", b"broken")]
    logs.append(save(tmp_path / "day 2" / "line.001", *content))
    for stray in ("notes.txt", "._a.XTF", ".trash/old.xtf", "tides.dat"):
        save(tmp_path / stray, b"stray")
    assert find_logs([tmp_path, logs[0]]) == logs


def test_log_travels_to_another_process_and_folder(tmp_path, monkeypatch):
    pings = make_pings()
    monkeypatch.chdir(save_log(tmp_path / "in", "xtf", pings).parent)
    log = pickle.loads(pickle.dumps(open_log("line.xtf")))
    monkeypatch.chdir(tmp_path)
    assert_array_equal(log.read(5).samples, expected(pings)[5:])


def test_log_that_shrinks_while_open(tmp_path):
    path = save_log(tmp_path, "xtf", make_pings())
    log = open_log(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="has shrunk"):
        log.read()


def test_reading_a_log_loads_no_heavy_library(tmp_path):
    script = "import sys, sonarkit; sonarkit.read(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, save_log(tmp_path, "xtf", make_pings())]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy", "numba", "rasterio", "pyproj", "cv2"} & set(loaded)
