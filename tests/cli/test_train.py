import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

from sonarkit import write
from sonarkit.nets import load_network
from sonarkit.simulation import speckle


def test_without_torch_there_is_one_line(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from sonarkit.cli import main; main()"
    command = [sys.executable, "-c", script, "train", "-o", tmp_path / "new/a.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "[train]" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("sonarkit.training.loop.thread_count", lambda: 1)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_plain_train_makes_a_despeckler_and_resumes(run, folder):
    options = ["--steps", 3, "--checkpoint", "progress.npz"]
    assert run("train", "-o", "a.onnx", *options).out == "a.onnx\n"
    assert load_network("despeckler", "a.onnx")
    assert run("train", "despeckler", "-o", "b.onnx", *options).code == 0
    assert (folder / "a.onnx").read_bytes() == (folder / "b.onnx").read_bytes()
    assert "other settings" in run("train", "-o", "c.onnx", "--seed", 1, *options).err


@pytest.mark.parametrize("kind", ["dense", "patches", "segmenter"])
def test_each_command_runs_its_recipe_at_the_defaults(run, folder, monkeypatch, kind):
    calls = []
    recipe = import_module(f"sonarkit.training.{kind}")
    monkeypatch.setattr(recipe, "train", lambda path, **options: calls.append((str(path), options)))
    assert run("train", kind, "-o", "a.onnx").code == 0
    assert calls == [("a.onnx", {"seed": 0, "checkpoint": None})]


def test_adapt_takes_a_folder_and_reports(run, folder):
    for seed in range(3):
        write(speckle((140, 140), rng=seed), folder / "in" / f"{seed}.npy")
    outcome = run("train", "adapt", "in", "-o", "a.onnx", "--steps", 2)
    assert outcome.code == 0
    assert "held-out pings: 0.6" in outcome.out
    assert load_network("despeckler", "a.onnx")


def test_fit_pairs_reports(run, folder):
    for name, seed in [("a.npy", 0), ("b.npy", 1)]:
        write(speckle((400, 200), 1, (0.8, 0.8), 9) * speckle((400, 200), 4, rng=seed), name)
    outcome = run("train", "fit-pairs", "a.npy", "b.npy", "-o", "a.onnx", "--steps", 2)
    assert outcome.code == 0
    assert "validation" in outcome.out
    assert load_network("patches", "a.onnx")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("--steps 2", 2, "name one with -o"),
        ("--steps 2 dense -o a.onnx", 2, "put them after it"),
        ("-o small.npy", 2, "no .onnx file"),
        ("-o a.onnx --checkpoint small.npy", 2, "no .npz file"),
        ("-o small.npy/a.onnx", 1, "small.npy"),
        ("adapt small.npy -o a.onnx", 1, "more or larger images"),
        ("adapt missing.png -o a.onnx", 1, "missing.png does not exist"),
        ("fit-pairs small.npy -o a.onnx", 2, "no partner"),
    ],
)
def test_refusals_are_one_line_and_write_nothing(run, folder, arguments, code, cause):
    np.save("small.npy", speckle((100, 100), rng=0))
    outcome = run("train", *arguments.split())
    assert (outcome.code, len(outcome.err.splitlines())) == (code, 1)
    assert cause in outcome.err
    assert [path.name for path in folder.iterdir()] == ["small.npy"]
