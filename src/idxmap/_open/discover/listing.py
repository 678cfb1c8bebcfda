"""Says in an error what a folder has."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.read import peek_header
from idxmap._dataset.naming.walk import MAX_DEPTH, walk
from idxmap._open.discover.pairs import Pair
from idxmap._open.discover.scan import File

_MAX_LINES = 30
_MAX_ARCHIVES = 5
_ARCHIVE = re.compile(r"\.(zip|7z|rar|tgz|tbz2?|txz|tar(\.\w+)?)$", re.IGNORECASE)


def _describe(pair: Pair) -> str:
    if not pair.is_whole:
        return ", ".join(map(str, pair.files[:4])) + ", without a partner beside it"
    sides = []
    for side in pair.images, pair.labels:
        nearest = [file for file in side if file.place == pair.places_with_both[0]]
        sides.append(min(nearest, key=lambda file: len(file.path.name)))
    return f"{pair.name}: {sides[0]} with {sides[1]}"


def listing(candidates: Sequence[Pair | File]) -> str:
    """Return a line for each of the first candidates, to end a message with."""
    text = ""
    for candidate in candidates[:_MAX_LINES]:
        line = _describe(candidate) if isinstance(candidate, Pair) else str(candidate)
        text += f"\n  {printable(line)}"
    if len(candidates) > _MAX_LINES:
        text += f"\n  and {len(candidates) - _MAX_LINES} more"
    return text


def note_on_archives(folder: Path) -> str:
    """Return a line that names the archives in a folder, to end a message with; or ""."""
    names = []
    for folders, entry in walk(folder):
        # A zip of one IDX file is read as it is.
        if _ARCHIVE.search(entry.name) and not peek_header(entry.path):
            names.append(printable(os.path.join(*folders, entry.name)))
        if len(names) == _MAX_ARCHIVES:
            break
    if not names:
        return ""
    return f"\nArchives are not searched. If the data is in {' or '.join(names)}, unpack it first."


def no_idx_files_error(folder: Path) -> DatasetError:
    """Return the error for a folder without IDX files."""
    cause = f"found no IDX files here, or up to {MAX_DEPTH} folders down."
    return DatasetError._about(
        str(folder), cause + (note_on_archives(folder) or " Check the path.")
    )
