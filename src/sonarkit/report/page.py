"""report.html: one page, with everything inside it, that asks nothing of any network."""

import base64
import hashlib
import math
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from sonarkit.contacts import Contact
from sonarkit.io.output import PathLike, write_text
from sonarkit.report.page_charts import line_shifts, misfit_histogram
from sonarkit.report.page_content import PageContent
from sonarkit.report.page_map import data_url, map_data

MAX_CONTACTS = 5000
MAX_PICTURE_BYTES = 24_000_000

# They become one script, in which each may use those before it.
_SCRIPTS = ("places.js", "camera.js", "gestures.js", "mosaic.js", "marks.js", "tables.js", "map.js")


def write_page(content: PageContent, path: PathLike) -> None:
    """The same content gives the same bytes. docs/report.md lists the limits of size."""
    contacts = content.contacts[:MAX_CONTACTS]
    style, script = _source("page.css"), "\n".join(map(_source, _SCRIPTS))
    page = (
        _environment()
        .get_template("page.html")
        .render(
            run=content.run,
            period=_period(content.times),
            map=map_data(content, contacts),
            histogram=misfit_histogram(content.ties),
            shifts=line_shifts(content.lines),
            contacts=contacts,
            pictured=_count_pictured(contacts),
            style=style,
            script=script,
        )
    )
    write_text(path, page)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.tests["known"] = _is_known
    environment.filters |= {
        "fixed": _fixed,
        "counted": _counted,
        "digest": _digest,
        "jpeg_url": partial(data_url, "jpeg"),
    }
    return environment


def _source(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _count_pictured(contacts: Sequence[Contact]) -> int:
    """How many of the best contacts have their pictures, and have room for them."""
    room = MAX_PICTURE_BYTES
    for count, contact in enumerate(contacts):
        sizes = [len(jpeg) for s in contact.sightings for jpeg in (s.raw_jpeg, s.despeckled_jpeg)]
        room -= sum(sizes)
        if room < 0 or not all(sizes):
            return count
    return len(contacts)


def _period(times: Sequence[float]) -> str:
    if not (known := [int(time) for time in times if math.isfinite(time)]):
        return ""
    ends = np.array([min(known), max(known)], "datetime64[s]")
    first, last = (end.replace("T", " ") for end in np.datetime_as_string(ends, "m"))
    return f"{first} UTC" if first == last else f"{first} to {last.removeprefix(first[:11])} UTC"


def _is_known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _fixed(value: float | None, digits: int = 2, separator: str = ",") -> str:
    return f"{value:z{separator}.{digits}f}" if _is_known(value) else "\N{EN DASH}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _digest(source: str) -> str:
    """What a Content-Security-Policy calls an inline script or style."""
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
