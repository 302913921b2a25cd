"""The work folder: it holds each stage's results, so that a run can be resumed or extended."""

import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sonarkit.errors import InputError, collecting_warnings, warn
from sonarkit.pipeline import storage
from sonarkit.pipeline.executors import Executor, executor_for

FOLDER_NAME = "sonarkit-work"


@dataclass(frozen=True)
class Job:
    """`make()` gives the result that is kept at `path`, whose name says what it was made from."""

    path: Path
    make: Callable[[], Any]


@dataclass
class Work:
    """One run's hold on the work folder, and its record of warnings, time and reuse by stage."""

    folder: Path
    execute: Executor
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    made: Counter[str] = field(default_factory=Counter)
    reused: Counter[str] = field(default_factory=Counter)

    @property
    def staging(self) -> Path:
        """Where outputs are written until all of them are whole."""
        return self.folder / "staging"

    def run(self, stage: str, jobs: Sequence[Job], label: str) -> Iterator[Any]:
        """Do the jobs that are not yet done. Then give every result, loaded one at a time."""
        missing = [job for job in jobs if not job.path.exists()]
        self.made[stage] += len(missing)
        self.reused[stage] += len(jobs) - len(missing)
        self.execute(_perform, missing, label)
        return (self.result(job.path) for job in jobs)

    def result(self, path: Path) -> Any:
        content, messages = storage.load(path)
        self.warn(*messages)
        return content

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)
                warn(message)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Count the time inside, less what is counted there for other stages."""
        start = time.perf_counter() - sum(self.seconds.values())
        yield
        self.seconds[stage] += time.perf_counter() - sum(self.seconds.values()) - start

    def publish(self, names: Sequence[str]) -> None:
        for name in names:
            (self.staging / name).replace(self.folder.parent / name)


@contextmanager
def working_in(output: Path, scheduler: str | None) -> Iterator[Work]:
    """Lock the output's work folder. The system drops the lock if the process is killed."""
    folder = output.absolute() / FOLDER_NAME
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"another survey is writing to {output}; wait for it, or choose another folder"
        ) from None
    with lock, executor_for(scheduler, folder) as execute:
        work = Work(folder, execute)
        for leftover in folder.glob("*/.partial-*"):
            leftover.unlink(missing_ok=True)
        shutil.rmtree(work.staging, ignore_errors=True)
        work.staging.mkdir(exist_ok=True)
        try:
            yield work
        finally:
            shutil.rmtree(work.staging, ignore_errors=True)


def _perform(job: Job) -> None:
    with collecting_warnings() as messages:
        content = job.make()
    storage.save(job.path, (content, messages))
