"""Contacts as GeoJSON, CSV, KML and GPX."""

import html
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from sonarkit.contacts.merging import Contact
from sonarkit.contacts.sightings import Sighting
from sonarkit.errors import OptionError
from sonarkit.io.output import PathLike, write_csv, write_json, write_text

_MEASURES = (
    "length_m",
    "width_m",
    "size_sigma_m",
    "height_m",
    "height_sigma_m",
    "height_is_lower_bound",
    "score",
)


def write_contacts(contacts: Sequence[Contact], path: PathLike, *, crs: str | None) -> None:
    """Write .geojson, .csv, .kml or .gpx, by the suffix. `crs` is that of the contacts' map.

    Positions are WGS 84. Without a CRS they are the logs' own x and y, which KML and GPX cannot
    hold.
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".geojson":
        write_json(path, _geojson(contacts, crs))
    elif suffix == ".csv":
        place = ("longitude", "latitude") if crs else ("x", "y")
        numbers = ("position_sigma_m", *_MEASURES)
        rows = (
            [c.name, *_place(c, crs), *rounded(c, numbers).values(), len(c.sightings), _seen(c)]
            for c in contacts
        )
        write_csv(path, ["name", *place, *numbers, "sighting_count", "sightings"], rows)
    elif suffix not in (".kml", ".gpx"):
        raise OptionError(f"{path} cannot hold contacts; use .geojson, .csv, .kml or .gpx")
    elif crs is None:
        raise OptionError(f"{path} needs longitude and latitude; say which CRS the logs are in")
    else:
        root = _kml(contacts) if suffix == ".kml" else _gpx(contacts)
        ElementTree.indent(root)
        text = ElementTree.tostring(root, encoding="unicode")
        write_text(path, f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n')


def rounded(source: object, names: Sequence[str]) -> dict[str, Any]:
    """These attributes to three decimals, with None for NaN."""
    values = {name: getattr(source, name) for name in names}
    return {
        name: (None if math.isnan(value) else round(value, 3))
        if isinstance(value, float)
        else value
        for name, value in values.items()
    }


def _place(contact: Contact, crs: str | None) -> list[float]:
    if crs is None:
        return [round(contact.x, 3), round(contact.y, 3)]
    return [round(contact.longitude, 8), round(contact.latitude, 8)]


def _seen(contact: Contact) -> str:
    return "; ".join(f"{s.file} ping {round(s.ping)} {_side(s)}" for s in contact.sightings)


def _side(sighting: Sighting) -> str:
    return "starboard" if sighting.across_m > 0 else "port"


def _geojson(contacts: Sequence[Contact], crs: str | None) -> dict[str, Any]:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": _place(contact, crs)},
            "properties": {
                **rounded(contact, ("name", "position_sigma_m", *_MEASURES)),
                "sightings": [
                    {"file": s.file, "ping": round(s.ping), "side": _side(s)}
                    | rounded(s, ("across_m", "altitude_m", "shadow_m", *_MEASURES))
                    for s in contact.sightings
                ],
            },
        }
        for contact in contacts
    ]
    note = {} if crs else {"note": "Coordinates are the logs' own metres, which name no CRS."}
    return {"type": "FeatureCollection", **note, "features": features}


def _summary(contact: Contact) -> str:
    height = "height unknown"
    if not math.isnan(contact.height_m):
        bound = "at least " if contact.height_is_lower_bound else ""
        height = f"{bound}{contact.height_m:.2f} m high (sigma {contact.height_sigma_m:.2f} m)"
    return f"{contact.length_m:.1f} x {contact.width_m:.1f} m, {height}, score {contact.score:.2f}"


def _child(parent: ElementTree.Element, tag: str, text: str = "") -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    # XML has no way to hold a control character, which a file's name can.
    element.text = "".join(c if c.isprintable() else "?" for c in text)
    return element


def _description(contact: Contact) -> str:
    # Viewers show descriptions as HTML, so markup in a file's name is escaped once more.
    return html.escape(f"{_summary(contact)}. Seen in {_seen(contact)}.", quote=False)


def _kml(contacts: Sequence[Contact]) -> ElementTree.Element:
    root = ElementTree.Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = _child(root, "Document")
    _child(document, "name", "Contacts")
    for contact in contacts:
        mark = _child(document, "Placemark")
        _child(mark, "name", contact.name)
        _child(mark, "description", _description(contact))
        position = f"{contact.longitude:.8f},{contact.latitude:.8f}"
        _child(_child(mark, "Point"), "coordinates", position)
    return root


def _gpx(contacts: Sequence[Contact]) -> ElementTree.Element:
    root = ElementTree.Element(
        "gpx", version="1.1", creator="sonarkit", xmlns="http://www.topografix.com/GPX/1/1"
    )
    for contact in contacts:
        point = _child(root, "wpt")
        point.attrib = {"lat": f"{contact.latitude:.8f}", "lon": f"{contact.longitude:.8f}"}
        _child(point, "name", contact.name)
        _child(point, "desc", _description(contact))
    return root
