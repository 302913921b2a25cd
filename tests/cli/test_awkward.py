"""Awkward names, files and consoles, through the commands."""

import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sonarkit
from sonarkit.cli import main
from sonarkit.report.pictures import to_display
from sonarkit.simulation import make_pair, make_seabed, pair_seabed_shape
from tests.pipeline.truth import write_beacon_log

# Whatever a URL, a glob, an archive's path or a code page could trip over, and Windows allows.
NAME = "Día #1 [a] 5%20 {b}; R&D's ! 北"
SHIFT_PX = (14, -9)


@pytest.fixture(scope="module")
def pair():
    seabed = make_seabed(("boulders", "rock"), pair_seabed_shape((256, 256), SHIFT_PX), seed=12)
    return make_pair(seabed, shape=(256, 256), shift_px=SHIFT_PX, seed=12)


def save_palette(grey, path):
    """Indices that say nothing of the level."""
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    picture = Image.fromarray(order[grey])
    picture.putpalette(np.argsort(order).repeat(3).tolist())
    picture.save(path, "PNG")


def save_fan(grey, path):
    rows, columns = np.indices(grey.shape)
    Image.fromarray(grey * (np.abs(columns - 128) < 1.2 * (256 - rows))).save(path, "PNG")


FORMS = {
    "palette.PNG": save_palette,
    "16 bits.Png": lambda grey, path: Image.fromarray(grey * np.uint16(257)).save(path),
    "lzw.TIF": lambda grey, path: Image.fromarray(grey).save(path, compression="tiff_lzw"),
    "white shadows.png": lambda grey, path: Image.fromarray(255 - grey).save(path),
    "fan.png": save_fan,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_an_image_is_matched_and_segmented(run, tmp_path, pair, form):
    folder = tmp_path / NAME
    folder.mkdir()
    a, b = (folder / f"{letter} {NAME} {form}" for letter in "ab")
    for scene, path in ((pair.a, a), (pair.b, b)):
        FORMS[form](to_display(scene.image, (0, 4)), path)

    assert run("match", a, b, "-o", folder / "matched").code == 0
    ties = np.loadtxt(folder / "matched" / "ties.csv", delimiter=",", skiprows=1)
    assert np.median(np.hypot(*(pair.a_to_b(ties[:, :2]) - ties[:, 2:4]).T)) < 3

    assert run("segment", a, "-o", folder / "segmented").code == 0
    labels = np.array(Image.open(folder / "segmented" / "labels.png"))
    plain = sonarkit.segment(to_display(pair.a.image, (0, 4)))
    assert np.mean(labels[(plain == 0) & (labels != 255)] == 0) > 0.9


def test_a_log_and_its_outputs_may_have_any_name(run, tmp_path):
    log, out = tmp_path / NAME / f"{NAME}.XTF", tmp_path / f"{NAME} out"
    write_beacon_log(log, 11.45, 58.25, 0)
    shutil.copy(log, tmp_path / "plain.xtf")
    options = ["--despeckle", "none", "--resolution", 0.5, "--kmz", "--mbtiles", "--png", "--kml"]
    for source, output in ((log.parent, out), (tmp_path / "plain.xtf", tmp_path / "plain")):
        assert run("survey", source, "-o", output, *options).code == 0
        assert run("waterfall", log, "-o", output / f"{NAME}.PNG").code == 0
    for name in ("mosaic.tif", "mosaic.png", f"{NAME}.PNG"):
        assert (out / name).read_bytes() == (tmp_path / "plain" / name).read_bytes()
    assert len(list(out.iterdir())) == len(list((tmp_path / "plain").iterdir()))
    assert json.loads((out / "run.json").read_bytes())["inputs"][0]["file"] == log.name


def test_a_name_is_printed_in_a_code_page_that_lacks_its_letters(tmp_path, monkeypatch):
    sonarkit.write(np.eye(4), tmp_path / "é北.npy")
    console = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    with pytest.raises(SystemExit, match="0"):
        main(["info", str(tmp_path / "é北.npy")])
    assert "é\\u5317.npy" in console.buffer.getvalue().decode("cp1252")


def test_an_output_that_another_program_holds_open_is_named(run, tmp_path, monkeypatch):
    def refuse_as_windows_does(source, target):
        raise PermissionError(13, "Access is denied", str(source), None, str(target))

    write_beacon_log(tmp_path / "a.xtf", 11.45, 58.25, 0)
    monkeypatch.setattr(Path, "replace", refuse_as_windows_does)
    outcome = run("waterfall", tmp_path / "a.xtf", "-o", tmp_path / "a.png")
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert f"{tmp_path / 'a.png'}: Access is denied" in outcome.err and "close" in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["a.xtf"]
