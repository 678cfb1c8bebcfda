"""Finds the notes of an export.

A table's notes bear its whole name, as in "a.csv.gz.idxmap.json". But the table may have been
packed or unpacked since, and earlier releases left out the ".gz". So a table that has no notes
borrows those of a namesake, if it holds the very labels that they were written for.
"""

import io
import math
import os

import numpy as np

from idxmap._dataset.notes import NOTES_SUFFIX, Notes, labels_checksum, read_notes
from idxmap._format.containers import SUFFIXES, Unpacked, without_container

NOTES_NAME = "classes.idxmap.json"  # In a folder of pictures.
NOTES_MEMBER = "idxmap"  # In an .npz file.
_MAX_CELL_BYTES = 32


def table_header(width: int) -> bytes:
    names = ["label", *(f"pixel{at}" for at in range(width))]
    return ",".join(names).encode() + b"\n"


def _namesakes(path: str) -> list[str]:
    return [without_container(path) + suffix for suffix in ("", *SUFFIXES)]


def _describes(notes: Notes, path: str) -> bool:
    """Whether the table has the width and the labels that the notes were written for."""
    width = math.prod(notes.shape)
    longest = (width + 1) * _MAX_CELL_BYTES
    with open(path, "rb") as file, io.BufferedReader(Unpacked(file, path)) as table:
        if table.readline(longest).count(b",") != width:
            return False
        lines = iter(lambda: table.readline(longest), b"")
        try:
            labels = np.fromiter((int(line.partition(b",")[0]) for line in lines), np.int64)
        except (ValueError, OverflowError):
            return False
    return labels_checksum(labels) == notes.labels_checksum


def borrowers(path: str) -> dict[str, Notes]:
    """Return the other tables that depend on the notes under this table's name."""
    found = {}
    for other in _namesakes(path):
        if other != path and os.path.isfile(other) and not os.path.exists(other + NOTES_SUFFIX):
            notes = read_notes(path + NOTES_SUFFIX)
            if notes and _describes(notes, other):
                found[other] = notes
    return found


def notes_for_export(path: str) -> Notes | None:
    """Return the notes of a table or a folder of pictures, if it is an export."""
    if os.path.isdir(path):
        return read_notes(os.path.join(path, NOTES_NAME))
    own = read_notes(path + NOTES_SUFFIX)
    if own and not borrowers(path):
        return own
    for name in path, *_namesakes(path):
        notes = read_notes(name + NOTES_SUFFIX)
        if notes and _describes(notes, path):
            return notes
    return None
