import subprocess
import sys

import numpy as np
import pytest
from affine import Affine
from PIL import Image

from sonarkit import Raster, despeckle, read, write
from sonarkit.simulation import cylinder_scene

UTM = Affine(0.5, 0, 500_000, 0, -0.5, 6_000_000)


@pytest.fixture(scope="module")
def grey():
    return np.rint(cylinder_scene(seed=7).image * 50).clip(0, 255).astype(np.uint8)[60:160, 30:150]


@pytest.fixture
def source(tmp_path, grey):
    Image.fromarray(grey).save(tmp_path / "in.png")
    return tmp_path / "in.png"


def test_one_image_with_picture_and_map(run, tmp_path, source, grey):
    out, picture, decisions = (tmp_path / "new" / name for name in ("a.png", "b.png", "c.png"))
    options = ["--method", "abu-diamant", "--gamma", 0.3, "--mu-1", 0.7, "--block-size", 12]
    outputs = ["-o", out, "--picture", picture, "--decision-map", decisions]
    assert run("despeckle", source, *options, *outputs).code == 0
    expected = despeckle(grey, method="abu-diamant", gamma=0.3, mu_1=0.7, block_px=12)
    np.testing.assert_array_equal(np.array(Image.open(out)), np.rint(expected))
    assert Image.open(picture).width > 2 * grey.shape[1]
    assert set(np.array(Image.open(decisions)).flat) == {0, 255}
    assert len(list(out.parent.iterdir())) == 3


def test_a_geotiff_keeps_its_place_depth_and_gaps(run, tmp_path, grey):
    values = np.where(grey > 200, np.nan, grey * 100.0 + 1)
    write(Raster(values, UTM, "EPSG:32633", dtype="uint16", nodata=0), tmp_path / "a.tif")
    assert (
        run("despeckle", tmp_path / "a.tif", "-o", tmp_path / "b.tif", "--strength", 0.5).code == 0
    )
    out = read(tmp_path / "b.tif")
    assert (out.transform, out.crs, out.dtype, out.nodata) == (UTM, "EPSG:32633", "uint16", 0)
    np.testing.assert_allclose(out.values, despeckle(values, strength=0.5), atol=0.51)


def test_folders_as_people_keep_them(run, tmp_path, grey):
    first, second, out = tmp_path / "jour é", tmp_path / "day 2", tmp_path / "out"
    for number, path in enumerate([first / "A.PNG", first / "a.jpg", second / "a.png"]):
        write(grey // (number + 1), path)
    write(grey, second / "map.bmp")
    (second / "map.bpw").write_text("0.5 0 0 -0.5 500000.25 5999999.75")
    (first / "0 broken.tif").write_bytes(b"II*\0 cut")
    for stray in ("notes.txt", "Thumbs.db", "._A.PNG", "A.PNG.ovr"):
        (first / stray).write_bytes(b"II*\0")
    outcome = run(
        "despeckle", first, second, second / "a.png", "-o", out, "--picture", out / "seen"
    )
    assert outcome.code == 1
    assert [line for line in outcome.err.splitlines() if line.startswith(("error", "warning"))] == [
        f"error: {first / '0 broken.tif'} is damaged or cut short; copy or export it again"
    ]
    names = ["A.png", "a-2.png", "a-3.png"]
    assert {path.name for path in out.iterdir()} == {*names, "map.tif", "seen"}
    for number, name in enumerate(names):
        assert read(out / name).values.mean() == pytest.approx(grey.mean() / (number + 1), rel=0.05)
    assert read(out / "map.tif").transform == UTM
    assert len(list((out / "seen").iterdir())) == len(outcome.out.splitlines()) == 4


def test_format_of_a_folder(run, tmp_path, source):
    assert run("despeckle", source, "-o", tmp_path / "out", "--format", "npy").code == 0
    assert np.load(tmp_path / "out/in.npy").dtype == np.float32


@pytest.mark.parametrize("values", [np.full((30, 30), 5.0), np.full((9, 9), np.nan), [[3.0]]])
def test_images_without_speckle_come_back(run, tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    outputs = ["-o", tmp_path / "b.tif", "--picture", tmp_path / "c.png"]
    assert run("despeckle", tmp_path / "a.npy", *outputs).code == 0
    np.testing.assert_array_equal(read(tmp_path / "b.tif").values, values)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("missing.png -o out.png", 1, "missing.png does not exist"),
        ("empty.png -o out.png", 1, "empty.png is empty"),
        ("bare -o out", 1, "no images or logs"),
        ("in.png -o in.png", 1, "is an input"),
        ("in.png -o bare/../in.png", 1, "is an input"),
        (". -o .", 1, "is an input"),
        ("in.png -o out.png --picture in.png", 1, "is an input"),
        ("in.png -o out.png --weights empty.png", 1, "not an ONNX"),
        ("in.png -o out.png --picture out.png", 2, "two results"),
        ("in.png -o out.png --picture a.gif", 2, "no picture suffix"),
        ("in.png -o out.gif", 2, "no image suffix"),
        ("in.png -o out.png --format tif", 2, "is not .tif"),
        ("in.png empty.png -o out.png", 2, "name a folder"),
        ("in.png -o out.png --gamma 1", 2, "no option gamma"),
        ("in.png -o out.png --strength 9", 2, "strength must"),
        ("in.png -o out.png --decision-map map.png", 2, "abu-diamant"),
    ],
)
def test_refusals_are_one_line_and_write_nothing(run, source, monkeypatch, arguments, code, cause):
    folder, content = source.parent, source.read_bytes()
    monkeypatch.chdir(folder)
    (folder / "empty.png").touch()
    (folder / "bare").mkdir()
    outcome = run("despeckle", *arguments.split())
    assert (outcome.code, len(outcome.err.splitlines())) == (code, 1)
    assert cause in outcome.err
    assert {path.name for path in folder.rglob("*")} == {"in.png", "empty.png", "bare"}
    assert source.read_bytes() == content


def test_a_real_log(run, tmp_path, data):
    log = data / "logs/projected.xtf"
    assert run("despeckle", log, "-o", tmp_path, "--method", "nlmsf").code == 0
    expected = despeckle(read(log), method="nlmsf").samples
    np.testing.assert_array_equal(read(tmp_path / "projected.tif").values, expected)


def test_the_default_does_not_load_numba(tmp_path, source):
    script = (
        "import atexit, sys; from sonarkit.cli import main;"
        "atexit.register(lambda: print({'numba', 'matplotlib'} & set(sys.modules))); main()"
    )
    command = [sys.executable, "-c", script, "despeckle", source, "-o", tmp_path / "out.png"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "set()"
