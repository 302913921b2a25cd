"""The same result after a kill, a full disk, another thread count, or on a cluster."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

import sonarkit
from sonarkit import threads
from sonarkit.navigation.observations import Ties
from sonarkit.pipeline import outputs, storage
from sonarkit.pipeline.work import FOLDER_NAME, working_in
from sonarkit.progress import reporting
from tests.pipeline.truth import output_bytes


@contextmanager
def started(*arguments):
    """A Python module as a process of its own, which is killed at the end."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("count", [1, 3])
def test_threads_do_not_change_a_byte(truth, result, tmp_path, monkeypatch, count):
    monkeypatch.setattr(threads, "_chosen_count", count)
    assert output_bytes(sonarkit.survey(truth.logs, tmp_path).folder) == output_bytes(result.folder)


def test_adding_a_line_reuses_the_other_lines_and_their_ties(truth, result, tmp_path):
    first = sonarkit.survey(truth.logs[:2], tmp_path)
    second = sonarkit.survey(truth.logs, tmp_path)
    assert second.reused == first.made == {"scan": 2, "clean": 2, "match": 1}
    assert output_bytes(tmp_path) == output_bytes(result.folder)


def test_reuse_goes_by_content_settings_and_program(truth, tmp_path, monkeypatch):
    def cleaned(log, **settings):
        return sonarkit.survey(log, tmp_path / "out", contacts=False, **settings).made["clean"]

    log, renamed = (Path(shutil.copy(truth.logs[0], tmp_path / n)) for n in ("a.xtf", "b.xtf"))
    assert [cleaned(log), cleaned(renamed), cleaned(log, crs="EPSG:3006", look="port")] == [1, 0, 0]
    assert cleaned(log, despeckle="none") == 1
    log.write_bytes(log.read_bytes()[:-70] + b"\1" * 70)
    assert cleaned(log) == 1
    monkeypatch.setattr(storage, "program_digest", lambda: "other weights")
    assert cleaned(log) == 1


def test_a_killed_run_resumes(truth, result, tmp_path):
    for reached in ("clean/[!.]*", "tiles-*/0_*"):
        with started("sonarkit", "survey", *truth.logs, "-o", tmp_path):
            wait_for(lambda reached=reached: any(tmp_path.glob(f"{FOLDER_NAME}/{reached}")))
        assert output_bytes(tmp_path).items() <= output_bytes(result.folder).items()
    assert sum(sonarkit.survey(truth.logs, tmp_path).made.values()) == 0
    assert output_bytes(tmp_path) == output_bytes(result.folder)
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_full_disk_leaves_no_output_and_is_resumed(truth, result, tmp_path, run, monkeypatch):
    def fill_up(path, _content):
        path.write_text("{")
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.copytree(result.folder / FOLDER_NAME, tmp_path / FOLDER_NAME)
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_json", fill_up)
        outcome = run("survey", *truth.logs, "-o", tmp_path)
    assert (outcome.code, output_bytes(tmp_path)) == (1, {})
    assert "No space left" in outcome.err
    assert run("survey", *truth.logs, "-o", tmp_path).code == 0
    assert output_bytes(tmp_path) == output_bytes(result.folder)


def test_ctrl_c_stops_cleanly_and_frees_the_folder(truth, tmp_path):
    def interrupt(label, done, _total):
        if label.startswith("Correcting") and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), reporting(interrupt):
        sonarkit.survey(truth.logs, tmp_path)
    assert output_bytes(tmp_path) == {}
    assert sonarkit.survey(truth.logs[0], tmp_path).reused["clean"] == 1


def test_a_second_run_on_one_folder_is_refused(truth, tmp_path):
    with working_in(tmp_path, None), pytest.raises(sonarkit.InputError, match="another survey"):
        sonarkit.survey(truth.logs, tmp_path)


def test_stored_results_come_back_whole(tmp_path):
    ties = Ties(np.array([[0, 1]]), np.array([[1.5, 2]]), np.array([[-3.0, 4]]), np.array([0.1]))
    storage.save(tmp_path / "result", (ties, ["=é\n", float("inf"), None]))
    loaded, rest = storage.load(tmp_path / "result")
    np.testing.assert_equal(vars(loaded), vars(ties))
    assert rest == ["=é\n", float("inf"), None]


@pytest.mark.parametrize(
    "header",
    [
        {"class": ["subprocess", "Popen"], "fields": []},
        {"class": ["sonarkit.pipeline.storage", "Path"], "fields": []},
        {"array": ["O", [1], 0, 1]},
        {"array": ["<f8", [9], 0, 9]},
    ],
)
def test_a_stored_result_can_make_nothing_but_our_own_data(tmp_path, header):
    (tmp_path / "result").write_text(json.dumps(header) + "\n12345678")
    with pytest.raises(sonarkit.InputError, match="damaged"):
        storage.load(tmp_path / "result")


def test_a_cluster_gives_the_same_result_even_if_a_worker_is_killed(truth, result, tmp_path):
    distributed = pytest.importorskip("distributed")
    contact = tmp_path / "scheduler.json"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    loopback += ["--scheduler-file", contact]
    with ExitStack() as stack:
        stack.enter_context(started("dask", "scheduler", "--port", 0, *loopback))
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = ["dask", "worker", "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path]
        workers = [stack.enter_context(started(*worker, *loopback)) for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=300)
        whole = sonarkit.survey(truth.logs, tmp_path / "whole", scheduler=address)

        (victim,) = (name for name, pid in client.run(os.getpid).items() if pid == workers[0].pid)

        def kill_when_busy():
            wait_for(lambda: client.processing()[victim])
            workers[0].kill()

        def on_progress(label, done, _total):
            if label.startswith("Correcting") and done == 0:
                threading.Thread(target=kill_when_busy, daemon=True).start()

        with reporting(on_progress):
            wounded = sonarkit.survey(truth.logs, tmp_path / "wounded", scheduler=address)
        assert [worker.poll() is None for worker in workers] == [False, True]
    assert output_bytes(whole.folder) == output_bytes(wounded.folder) == output_bytes(result.folder)
