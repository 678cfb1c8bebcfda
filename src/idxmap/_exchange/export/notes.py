"""Finds the notes of an export.

A table's notes bear its whole name, as in "a.csv.gz.idxmap.json". But the table may have been
packed or unpacked since, and earlier releases left out the ".gz". So a table may use the notes
of a compressed variant, if it holds the very labels that they were written for.
"""

import math
import os

from idxmap._core.format.containers import without_container
from idxmap._core.io.files import SUFFIXES
from idxmap._dataset.notes import NOTES_SUFFIX, Notes, labels_checksum, read_notes
from idxmap._exchange.tables.table import Table

NOTES_NAME = "classes.idxmap.json"  # In a folder of pictures.
NOTES_MEMBER = "idxmap"  # In an .npz file.


def _compressed_variants(path: str) -> list[str]:
    names = [without_container(path) + suffix for suffix in ("", *SUFFIXES)]
    return [name for name in names if name != path]


def tables_sharing_notes(path: str) -> list[str]:
    """Return the other tables that may depend on the notes under this table's name."""
    if not os.path.isfile(path + NOTES_SUFFIX):
        return []
    others = filter(os.path.isfile, _compressed_variants(path))
    return [other for other in others if not os.path.exists(other + NOTES_SUFFIX)]


def table_notes(path: str, table: Table) -> Notes | None:
    """Return the notes of a table, if it is an export."""
    own = read_notes(path + NOTES_SUFFIX)
    if own and not any(map(os.path.isfile, _compressed_variants(path))):
        return own
    for name in path, *_compressed_variants(path):
        notes = read_notes(name + NOTES_SUFFIX)
        is_as_wide = notes and table.width == math.prod(notes.shape) + 1
        if notes and is_as_wide and labels_checksum(table.numbers([0])) == notes.labels_checksum:
            return notes
    return None


def folder_notes(folder: str) -> Notes | None:
    return read_notes(os.path.join(folder, NOTES_NAME))
