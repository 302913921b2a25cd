"""Decide, before any work, which files a request covers and where each result goes."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path
from typing import TypeVar

from sonarkit.errors import InputError, OptionError
from sonarkit.io import detect_format, find_logs, formats, image
from sonarkit.io.image_sidecars import find_descriptions
from sonarkit.io.output import refuse_overwrite
from sonarkit.threads import parallel_iter

R = TypeVar("R")

_SMALL_BYTES = 1 << 20
_SMALL_AT_ONCE = 4


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    picture: Path | None
    decision_map: Path | None


def plan_jobs(
    inputs: Sequence[Path],
    output: Path,
    *,
    picture: Path | None = None,
    decision_map: Path | None = None,
    suffix: str | None = None,
) -> list[Job]:
    """One job a file. With a folder or several inputs, the three destinations are folders.

    Args:
        inputs: Images, logs, and folders whose own images and logs are taken.
        suffix: The format of results in a folder. By default each input's own if it loses nothing.
    """
    sources = find_sources(inputs)
    many = len(inputs) > 1 or inputs[0].is_dir()
    taken: set[str] = set()

    def place(destination: Path, stem: str, ending: str) -> Path:
        named_like_file = destination.suffix.lower() in image.SUFFIXES and not destination.is_dir()
        if many and (named_like_file or destination.is_file()):
            raise OptionError(f"{destination} cannot take several results; name a folder")
        is_folder = many or destination.is_dir() or not destination.suffix
        for number in count(1):
            name = f"{stem}{f'-{number}' if number > 1 else ''}{ending}"
            path = destination / name if is_folder else destination
            # Windows and macOS do not tell names apart by case.
            if (key := str(path.resolve()).casefold()) not in taken:
                break
            if not is_folder:
                raise OptionError(f"{path} is named for two results; give each its own name")
        taken.add(key)
        return path

    jobs = []
    for source in sources:
        ending = suffix or _lossless_suffix(source)
        result = place(output, source.stem, ending)
        if suffix and result.suffix.lower() != suffix:
            raise OptionError(f"{result} is not {suffix}; leave the format to the output's suffix")
        map_ending = "-decisions.tif" if ending.startswith(".tif") else "-decisions.png"
        jobs.append(
            Job(
                source,
                result,
                picture and place(picture, result.stem, "-before-after.png"),
                decision_map and place(decision_map, result.stem, map_ending),
            )
        )
    written = (path for job in jobs for path in (job.output, job.picture, job.decision_map))
    refuse_overwrite(filter(None, written), sources)
    return jobs


def run_jobs(function: Callable[[Job], R], jobs: Sequence[Job]) -> Iterator[R]:
    """Results in order. Small images go side by side, having too few tiles for the threads."""

    def is_small(job: Job) -> bool:
        is_image = job.source.suffix.lower() in image.SUFFIXES and os.access(job.source, os.R_OK)
        return is_image and job.source.stat().st_size < _SMALL_BYTES

    for small, group in groupby(jobs, is_small):
        yield from parallel_iter(function, list(group), at_most=_SMALL_AT_ONCE if small else 1)


def find_sources(inputs: Sequence[Path]) -> list[Path]:
    """The files named, and the images and logs in the folders named, each once."""
    sources: dict[Path, Path] = {}
    for given in inputs:
        for path in _files_in(given) if given.is_dir() else [given]:
            sources.setdefault(path.resolve(), path)
    if not sources:
        raise InputError(f"{inputs[0]} holds no images or logs; name the folder that has them")
    return list(sources.values())


def _files_in(folder: Path) -> list[Path]:
    """Images go by suffix here, since a GIS's overviews and masks are TIFFs too."""
    images, logs = [], []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not path.is_file():
            continue
        if path.suffix.lower() in image.SUFFIXES:
            images.append(path)
        elif path.suffix.lower() in formats.SUFFIXES or (
            os.access(path, os.R_OK) and detect_format(path)
        ):
            logs.append(path)
    return images + find_logs(logs)


def _lossless_suffix(source: Path) -> str:
    suffix = source.suffix.lower()
    if suffix in (".png", ".jpg", ".jpeg", ".bmp"):
        return ".tif" if find_descriptions(source) else ".png"
    return suffix if suffix in image.SUFFIXES else ".tif"
