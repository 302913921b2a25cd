import json

import numpy as np
import pytest
from PIL import Image

import sonarkit
from sonarkit.report.matches import draw_matches
from sonarkit.report.pictures import to_display
from tests.matching.passes import mapped, passes


@pytest.fixture
def pngs(tmp_path):
    paths = tmp_path / "a.png", tmp_path / "b é.png"
    for path, scene in zip(paths, (passes().a, passes().b), strict=True):
        Image.fromarray(to_display(scene.image)).save(path)
    return paths


def test_writes_ties_transform_aligned_image_and_picture(run, pngs, tmp_path):
    out = tmp_path / "out"
    outcome = run("match", *pngs, "-o", out)
    assert (outcome.code, "ties" in outcome.out) == (0, True)
    ties = np.genfromtxt(out / "ties.csv", delimiter=",", names=True)
    points_a, points_b = (np.stack([ties[f"x_{s}"], ties[f"y_{s}"]], 1) for s in "ab")
    assert np.median(np.abs(passes().a_to_b(points_a) - points_b)) < 1
    assert (ties["sigma_px"] > 0).all()
    summary = json.loads((out / "registration.json").read_text())
    assert (summary["format_version"], summary["ok"], summary["method"]) == (1, True, "dense")
    centre = np.array(summary["matrix"]) @ [128, 128, 1]
    assert centre[:2] == pytest.approx(passes().a_to_b(np.array([128, 128])), abs=1)
    aligned = sonarkit.read(out / "aligned.tif").values
    shared = np.isfinite(aligned)
    assert 0.6 < shared.mean() < 0.85
    assert np.corrcoef(aligned[shared], passes().a.clean[shared])[0, 1] > 0.7
    assert Image.open(out / "matches.png").width > 3 * 256


def test_the_overlay_is_grey_where_the_images_agree_whatever_their_gain():
    a = passes().a.image
    found = sonarkit.match(a, a, method="orb")
    overlay = draw_matches(a, a**2 * np.linspace(1, 3, 256), found)[-256:, -256:].astype(int)
    assert np.abs(overlay[..., 0] - overlay[..., 1]).mean() < 8
    assert overlay.std() > 30


def test_aligned_image_takes_the_georeferencing_of_a(run, tmp_path):
    a, b = mapped((30, 30), 256, 0.1)[0], mapped((33, 29), 200, 0.125, error_m=(4, 1), seed=1)[0]
    paths = tmp_path / "a.tif", tmp_path / "b.tif"
    sonarkit.write(a, paths[0])
    sonarkit.write(b, paths[1])
    assert run("match", *paths, "-o", tmp_path, "--method", "sift").code == 0
    aligned = sonarkit.read(tmp_path / "aligned.tif")
    assert (aligned.transform, aligned.crs) == (a.transform, a.crs)
    ties = np.genfromtxt(tmp_path / "ties.csv", delimiter=",", names=True)
    offset = [np.median(ties[f"map_{axis}_b"] - ties[f"map_{axis}_a"]) for axis in "xy"]
    assert offset == pytest.approx([4, 1], abs=0.1)


def test_no_match_exits_3_and_leaves_nothing_stale(run, pngs, tmp_path):
    out = tmp_path / "out"
    assert run("match", *pngs, "-o", out, "--method", "orb").code == 0
    (out / "waterfall-a.tif").write_text("the user's own")
    Image.new("L", (80, 80), 50).save(pngs[1])
    outcome = run("match", *pngs, "-o", out, "--method", "orb")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (3, "", 1)
    assert "b é.png is blank" in outcome.err
    assert {path.name for path in out.iterdir()} == {
        "matches.png",
        "waterfall-a.tif",
        "registration.json",
    }
    assert json.loads((out / "registration.json").read_text())["ok"] is False


def test_aligned_image_keeps_the_depth_and_the_no_data_of_b(run, pngs, tmp_path):
    b = to_display(passes().b.image).astype(np.uint16) * 200 + 1
    b[100:140, 100:140] = 0
    Image.fromarray(b).save(pngs[1])
    assert run("match", *pngs, "-o", tmp_path, "--method", "sift", "--nodata", "0").code == 0
    aligned = sonarkit.read(tmp_path / "aligned.tif")
    assert (aligned.dtype, aligned.nodata) == ("uint16", 0)
    x, y = np.rint(passes().a.view.from_seabed(passes().b.view.to_seabed([120, 120]))).astype(int)
    assert np.isnan(aligned.values[y - 15 : y + 15, x - 15 : x + 15]).all()


@pytest.mark.parametrize(
    "values", [np.ones((1, 1)), np.full((50, 50), np.nan), np.arange(9000.0).reshape(3000, 3)]
)
def test_useless_images_get_one_line(run, pngs, tmp_path, values):
    np.save(tmp_path / "odd.npy", values)
    outcome = run("match", tmp_path / "odd.npy", pngs[1], "-o", tmp_path / "out")
    assert (outcome.code, outcome.err.count("\n"), "odd.npy" in outcome.err) == (3, 1, True)


def test_an_image_past_the_limit_is_refused_unread(run, pngs, tmp_path, monkeypatch):
    monkeypatch.setattr("sonarkit.matching.dispatch.MAX_PIXELS", 1000)
    monkeypatch.delattr("sonarkit.io.read")
    outcome = run("match", *pngs, "-o", tmp_path / "out")
    assert (outcome.code, "at most 1,000" in outcome.err) == (1, True)


def test_never_overwrites_an_input(run, pngs, tmp_path):
    b = pngs[1].rename(tmp_path / "matches.png")
    before = b.read_bytes()
    outcome = run("match", pngs[0], b, "-o", tmp_path, "--method", "orb")
    assert (outcome.code, "overwritten" in outcome.err, b.read_bytes()) == (1, True, before)


@pytest.mark.parametrize(
    ("more", "code"),
    [
        (["--method", "surf"], 2),
        (["--max-rotation-deg", "400"], 2),
        (["--method", "phase-cnn", "--weights", "none.onnx"], 1),
    ],
)
def test_bad_options_get_one_line(run, pngs, tmp_path, more, code):
    outcome = run("match", *pngs, "-o", tmp_path / "out", *more)
    assert (outcome.code, outcome.err.count("\n")) == (code, 1)
    assert not (tmp_path / "out").exists()


def test_a_missing_image_gets_one_line(run, pngs, tmp_path):
    outcome = run("match", pngs[0], tmp_path / "lost.png", "-o", tmp_path / "out")
    assert (outcome.code, outcome.err.count("\n"), "lost.png" in outcome.err) == (1, 1, True)
