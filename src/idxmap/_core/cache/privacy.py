"""Keeps an entry as readable as the most readable source that it serves, and no more so."""

import os
from contextlib import suppress

from idxmap._core.cache.folder import list_names
from idxmap._core.cache.names import stem_of
from idxmap._core.cache.pointers import Pointers, open_again
from idxmap._core.io.access import Readers, possible_readers, set_readers, sure_readers


def _readers_of_sources(folder: str, names: list[str], stem: str) -> list[Readers]:
    """For each source that is known to have this content still."""
    found = []
    for pointer in Pointers(folder, names).to(stem):
        with suppress(OSError):
            source = open_again(pointer.source)
            if source:
                with source:
                    if source.stamp() == pointer.stamp:
                        found.append(sure_readers(pointer.source, source.status, folder))
    return found


def _status_if_too_open(entry: str, readers: Readers) -> os.stat_result | None:
    try:
        status = os.stat(entry)
    except OSError:
        return None
    return None if readers.include(possible_readers(status)) else status


def narrow(folder: str, names: list[str], stem: str, readers: Readers) -> None:
    """Close the entries of a source with these readers to others, unless a copy is open to them."""
    too_open = {}
    for name in names:
        if name.startswith(stem):
            path = os.path.join(folder, name)
            if status := _status_if_too_open(path, readers):
                too_open[path] = status
    if not too_open:
        return
    allowed = [readers, *_readers_of_sources(folder, names, stem)]
    for path, status in too_open.items():
        present = possible_readers(status)
        if not any(them.include(present) for them in allowed):
            set_readers(path, max(allowed), status.st_mode)


def narrow_if_too_open(entry: str, readers: Readers) -> None:
    """Like `narrow`, but this lists the folder only if there is a reason."""
    if _status_if_too_open(entry, readers):
        folder, name = os.path.split(entry)
        with suppress(PermissionError):
            narrow(folder, list_names(folder), stem_of(name), readers)


def widen(entry: str, pointer: str, readers: Readers) -> None:
    """Open an entry to the readers of a further source. Its pointer shows what the umask allows."""
    with suppress(OSError):
        model = os.stat(pointer)
        wanted = readers.shared_with(possible_readers(model))
        present = possible_readers(os.stat(entry))
        if wanted != present and wanted.include(present):
            set_readers(entry, wanted, model.st_mode)
