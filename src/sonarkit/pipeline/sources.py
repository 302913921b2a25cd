"""Find a survey's inputs, and learn where each one lies, without reading its samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sonarkit.errors import InputError, NavigationError, collecting_warnings
from sonarkit.io import Log, LogOptions, find_logs, holds_image, open_log
from sonarkit.model import Track
from sonarkit.navigation.lines import Stretch, split_track
from sonarkit.pipeline.map_strips import MapStrip, lay_strip
from sonarkit.pipeline.settings import Settings
from sonarkit.pipeline.storage import digest_files, key_of
from sonarkit.pipeline.work import FOLDER_NAME, Work

MAX_GAP_M = 100_000.0

_TIFF_SUFFIXES = (".tif", ".tiff")
_EARTH_RADIUS_M = 6_371_000.0


@dataclass(frozen=True)
class LogFile:
    """A log as a task needs it: small to send, and indexed only once in each process."""

    path: Path
    digest: str
    options: LogOptions

    def open(self) -> Log:
        return _indexed(self)


@dataclass(frozen=True, eq=False)
class Source:
    """One input. One that cannot be used has a `fault`, and no stretches.

    Attributes:
        name: Unique within the survey: the file's name, with as many folders as that takes.
        key: Changes with whatever changes its pings.
        setup: Sources with the same setup share a gain model.
        notes: What its reader had to assume or choose.
    """

    name: str
    path: Path
    fault: str = ""
    digest: str | None = None
    format: str | None = None
    key: str = ""
    reader: LogFile | MapStrip | None = None
    track: Track | None = None
    stretches: Sequence[Stretch] = ()
    samples_per_ping: int = 0
    spacing_m: float = 0.0
    setup: tuple[object, ...] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @property
    def pings(self) -> int:
        return len(self.track or ())

    def refused(self, fault: str) -> "Source":
        return replace(self, fault=fault, stretches=())


def find_inputs(given: Sequence[Path]) -> list[Path]:
    """The given files, and the logs below the given folders.

    A folder's TIFFs count only if it has no logs: beside logs they are charts, bathymetry or
    exports of those logs. An earlier survey's mosaic never counts.
    """
    found = []
    for path in given:
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path")
        logs = [log for log in find_logs([path]) if log == path or not _is_ours(log, path)]
        if not logs:
            tiffs = (file for file in path.rglob("[!.]*") if file.suffix.lower() in _TIFF_SUFFIXES)
            logs = sorted(file for file in tiffs if not _is_ours(file, path))
        if not logs:
            raise InputError(f"{path} holds no sonar logs or GeoTIFFs; name the folder that does")
        found += logs
    return list({path.resolve(): path for path in found}.values())


def _is_ours(file: Path, folder: Path) -> bool:
    beside_a_run = any((file.parent / name).exists() for name in ("run.json", FOLDER_NAME))
    in_work = FOLDER_NAME in file.relative_to(folder).parts if folder.is_dir() else False
    return in_work or (file.name == "mosaic.tif" and beside_a_run)


def open_sources(paths: Sequence[Path], settings: Settings, work: Work) -> list[Source]:
    """Index every input. Those that cannot join the survey are reported; if none can, it stops."""
    named = list(zip(_unique_names(paths), (path.absolute() for path in paths), strict=True))
    sources = work.execute(partial(_open, settings), named, "Indexing")
    sources = _in_one_place(_in_one_system(_each_once(sources)))
    if all(source.fault for source in sources):
        others = f" (nor can the other {len(sources) - 1} inputs be used)" * (len(sources) > 1)
        raise InputError(sources[0].fault + others)
    for source in sources:
        work.warn(*source.warnings, *[f"skipped: {source.fault}"] * bool(source.fault))
    return sources


def _unique_names(paths: Sequence[Path]) -> list[str]:
    parts = [path.resolve().parts[:-1] + path.parts[-1:] for path in paths]
    depths = [1] * len(paths)
    for _ in range(max(map(len, parts))):
        names = ["/".join(own[-depth:]) for own, depth in zip(parts, depths, strict=True)]
        counts = Counter(names)
        depths = [depth + (counts[name] > 1) for name, depth in zip(names, depths, strict=True)]
    return names


def _open(settings: Settings, named: tuple[str, Path]) -> Source:
    source = Source(*named)
    with collecting_warnings() as messages:
        try:
            source = (_open_strip if holds_image(source.path) else _open_log)(source, settings)
        except InputError as error:
            source = source.refused(str(error))
        except OSError as error:
            source = source.refused(f"{source.path}: {error.strerror}; check the file's rights")

    # Reports are passed around, so they name files as the survey does and not by their paths.
    def shortened(message: str) -> str:
        return message.replace(str(source.path), source.name)

    return replace(source, fault=shortened(source.fault), warnings=list(map(shortened, messages)))


@lru_cache(maxsize=8)
def _indexed(file: LogFile) -> Log:
    with collecting_warnings():  # They were reported when the survey first opened it.
        return open_log(file.path, **vars(file.options))


def _open_log(source: Source, settings: Settings) -> Source:
    log = open_log(source.path, **vars(settings.log))
    if not log.track.has_positions:
        raise NavigationError(f"{source.name} has no position fixes; use sonarkit waterfall on it")
    digest = digest_files(*log.files)
    stretches = split_track(log.track, log.spacing_m * log.samples_per_side, source.name)
    # The CRS matters only to a log in metres.
    options = replace(settings.log, crs=log.track.crs)
    return replace(
        source,
        digest=digest,
        format=log.format,
        key=key_of(digest, options),
        reader=LogFile(source.path, digest, settings.log),
        track=log.track,
        stretches=stretches,
        samples_per_ping=2 * log.samples_per_side,
        spacing_m=float(np.median(log.spacing_m)),
        setup=(log.format, log.scale, log.frequency_khz),
        notes=log.notes,
    )


def _open_strip(source: Source, settings: Settings) -> Source:
    strip, stretch = lay_strip(source.path, settings.crs)
    digest = digest_files(source.path)
    return replace(
        source,
        digest=digest,
        format="GeoTIFF",
        key=key_of(digest, strip.crs, strip.transform),
        reader=strip,
        track=stretch.track,
        stretches=[stretch],
        samples_per_ping=round(2 * stretch.reach_m / strip.pixel_m),
        spacing_m=strip.pixel_m,
    )


def _each_once(sources: list[Source]) -> list[Source]:
    first = {source.key: source for source in reversed(sources)}
    return [
        source
        if source.fault or first[source.key] is source
        else source.refused(f"{source.name} is a copy of {first[source.key].name}")
        for source in sources
    ]


def _in_one_system(sources: list[Source]) -> list[Source]:
    """Metres without a CRS cannot share a map with positions on the Earth."""
    if not any(source.stretches[0].track.crs for source in sources if source.stretches):
        return sources
    return [
        source.refused(f"{source.name} is in metres with no CRS, unlike the rest; give --crs")
        if source.stretches and source.stretches[0].track.crs is None
        else source
        for source in sources
    ]


def _in_one_place(sources: list[Source]) -> list[Source]:
    """Keep the site with the most pings, if the inputs come from several."""
    usable = [source for source in sources if source.stretches]
    if not usable:
        return sources
    tracks = [source.stretches[0].track for source in usable]
    places = np.array([(track.x[0], track.y[0]) for track in tracks])
    if tracks[0].crs:
        east, north = np.radians(places).T
        outwards = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        places = _EARTH_RADIUS_M * np.column_stack(outwards)
    squares, square = np.unique(places // (MAX_GAP_M / 10), axis=0, return_inverse=True)
    tree = KDTree(squares)
    site = connected_components(tree.sparse_distance_matrix(tree, 10), directed=False)[1][square]
    main = np.bincount(site, [source.pings for source in usable]).argmax()
    far = {source.name for source, own in zip(usable, site, strict=True) if own != main}
    return [
        source.refused(
            f"{source.name} lies over {MAX_GAP_M / 1000:g} km from the rest; survey it on its own"
        )
        if source.name in far
        else source
        for source in sources
    ]
