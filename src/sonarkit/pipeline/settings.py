"""What the user may choose for a survey."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from sonarkit.despeckling import METHODS
from sonarkit.errors import OptionError
from sonarkit.io import LogOptions
from sonarkit.io.output import PathLike

MOSAIC_FORMATS = ("kmz", "mbtiles", "png")
CONTACT_FORMATS = ("kml", "gpx")
SIDES = {"port": -1, "starboard": 1}
COMPASS = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `survey`, besides those of `LogOptions`.

    Attributes:
        align: Whether to correct the navigation from the overlaps.
        despeckle: A method of `sonarkit.despeckle`, or "none".
        resolution_m: The mosaic's pixel. By default, a round size that suits the sonar.
        crs: The mosaic's map. By default, the UTM zone. Logs in metres are taken to be on it.
        look: Draw only "port" or "starboard", or the side that looks "north", "east", "south" or
            "west". On reciprocal lines it is a compass look that makes all shadows fall one way.
        max_offset_m: The most that two passes may disagree. An unrecorded layback counts twice
            between reciprocal lines. More takes longer.
        control: A CSV file of control points.
        contacts: Whether to look for objects.
        formats: Further outputs: "kmz", "mbtiles" and "png" of the mosaic, "kml" and "gpx" of
            the contacts.
    """

    align: bool = True
    despeckle: str = "learned"
    resolution_m: float | None = None
    crs: str | None = None
    look: str | None = None
    max_offset_m: float = 130.0
    control: PathLike | None = None
    contacts: bool = True
    formats: Sequence[str] = ()
    log: LogOptions = field(default_factory=LogOptions)

    def __post_init__(self) -> None:
        choices = [("despeckle", self.despeckle, (*METHODS, "none"))]
        choices += [("format", name, MOSAIC_FORMATS + CONTACT_FORMATS) for name in self.formats]
        choices += [("look", self.look, (*SIDES, *COMPASS))] if self.look is not None else []
        for name, value, allowed in choices:
            if value not in allowed:
                raise OptionError(
                    f"{value!r} is no {name} option; choose from {', '.join(allowed)}"
                )
        if self.resolution_m is not None and not 0 < self.resolution_m <= 1000:
            raise OptionError(
                f"the resolution must be above 0 and up to 1000 m, not {self.resolution_m}"
            )
        if not 0 < self.max_offset_m <= 1000:
            raise OptionError(
                f"the largest offset must be above 0 and up to 1000 m, not {self.max_offset_m}"
            )
        if self.control is not None and not self.align:
            raise OptionError("control points move the navigation; leave out them or --no-align")
        if not self.contacts and set(self.formats) & set(CONTACT_FORMATS):
            raise OptionError("KML and GPX list the contacts; leave out them or --no-contacts")

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        own, for_logs = (
            {entry.name for entry in fields(kind)} - {"log"} for kind in (cls, LogOptions)
        )
        if unknown := sorted(set(keywords) - own - for_logs):
            known = ", ".join(sorted(own | for_logs))
            raise OptionError(f"unknown setting {unknown[0]}; choose from {known}")
        chosen: dict[str, Any] = keywords | {"crs": _checked_crs(keywords.get("crs"))}
        formats = chosen.get("formats", ())
        chosen["formats"] = sorted({formats} if isinstance(formats, str) else set(formats))
        chosen["despeckle"] = chosen.get("despeckle", cls.despeckle) or "none"
        log = LogOptions(**{name: chosen[name] for name in for_logs & set(chosen)})
        return cls(**{name: chosen[name] for name in own & set(chosen)}, log=log)

    def describe(self) -> dict[str, Any]:
        """As flat JSON, with no path of the user's in it."""
        flat = vars(self.log) | vars(self) | {"control": self.control and Path(self.control).name}
        return {name: value for name, value in flat.items() if name != "log"}


def _checked_crs(crs: Any) -> str | None:
    if crs is None:
        return None
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        system = CRS(int(crs) if str(crs).isdecimal() else crs).to_2d()
    except CRSError:
        system = None
    if system is None or not (system.is_projected or system.is_geographic):
        raise OptionError(f"{crs} is not a map's coordinate system; give one such as EPSG:32631")
    return system.to_string()
