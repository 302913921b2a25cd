"""The objects on the seabed, with their sizes. docs/contacts.md describes the method."""

from sonarkit.contacts.images import ImageGeometry, ImageObject, find_objects
from sonarkit.contacts.merging import Contact, merge_sightings
from sonarkit.contacts.sightings import Sighting, find_sightings
from sonarkit.contacts.writers import write_contacts

__all__ = [
    "Contact",
    "ImageGeometry",
    "ImageObject",
    "Sighting",
    "find_objects",
    "find_sightings",
    "merge_sightings",
    "write_contacts",
]
