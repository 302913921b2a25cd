"""Merge the strips' sightings into contacts, at their corrected positions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sonarkit.contacts import Contact, Sighting, merge_sightings
from sonarkit.geometry import Poses, transform_points
from sonarkit.navigation.solve import Correction
from sonarkit.pipeline.cleaning import Strip, sightings_in
from sonarkit.pipeline.tables import by_source
from sonarkit.pipeline.work import Work
from sonarkit.report.page import MAX_CONTACTS

_NO_PICTURE = np.zeros(0, np.uint8)


def find_contacts(
    strips: Sequence[Strip],
    corrections: Sequence[Correction],
    poses: Sequence[Poses],
    crs: str | None,
    map_crs: str | None,
    work: Work,
) -> list[Contact]:
    """The contacts, best first, with x and y on `map_crs`. `poses` are on `crs`, in metres."""
    sightings, homes = [], {}
    for strip in strips:
        for start in strip.starts:
            for sighting in sightings_in(strip, start, work):
                sightings.append(
                    replace(sighting, raw_jpeg=_NO_PICTURE, despeckled_jpeg=_NO_PICTURE)
                )
                homes[_identity(sighting)] = (strip, start)
    columns = [
        np.column_stack([pose.xy, pose.starboard, correction.sigma_m])
        for pose, correction in zip(poses, corrections, strict=True)
    ]
    tables = {source.name: table for source, table in by_source(strips, columns).items()}
    contacts = merge_sightings(
        sightings,
        {name: Poses(table[:, :2], table[:, 2:4]) for name, table in tables.items()},
        crs=crs,
        sigma_m={name: table[:, 4] for name, table in tables.items()},
    )

    # A boulder field has hundreds of thousands of contacts, whose pictures would fill the memory.
    wanted = defaultdict(set)
    for contact in contacts[:MAX_CONTACTS]:
        for identity in map(_identity, contact.sightings):
            wanted[homes[identity]].add(identity)
    pictured = {
        _identity(sighting): sighting
        for home, identities in wanted.items()
        for sighting in sightings_in(*home, work)
        if _identity(sighting) in identities
    }
    places = np.array([(contact.x, contact.y) for contact in contacts]).reshape(-1, 2)
    return [
        replace(
            contact,
            x=x,
            y=y,
            sightings=tuple(pictured.get(_identity(own), own) for own in contact.sightings),
        )
        for contact, (x, y) in zip(
            contacts, transform_points(places, crs, map_crs).tolist(), strict=True
        )
    ]


def _identity(sighting: Sighting) -> tuple[str, float, float]:
    return sighting.file, sighting.ping, sighting.across_m
