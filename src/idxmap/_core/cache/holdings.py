"""Tells what a cache holds for one file, for `idxmap info`. Unlike a load, it writes nothing."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from idxmap._core.cache.entry import Origin, read_entry
from idxmap._core.cache.folder import cache_folder, list_names, names_unless_crowded
from idxmap._core.cache.lookup import Slot
from idxmap._core.cache.names import content_stem, entry_name, is_entry, path_key, stamp_key
from idxmap._core.cache.pointers import open_again
from idxmap._core.format.target import Target
from idxmap._core.types import StrPath


class Holdings(NamedTuple):
    """The entries that would serve a file; if none, whether its path had one for other content."""

    entries: list[Path]
    is_stale: bool = False


def _possible_names(stem: str) -> list[str]:
    names = set()
    for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]:
        for dtype in np.dtype(code), np.dtype(code).newbyteorder():
            names.add(entry_name(stem, Target(dtype)))
            if dtype.kind == "f":
                names.add(entry_name(stem, Target(dtype, scaled=True)))
    return list(names)


def _sound_entries(folder: str, names: list[str] | None, stem: str, origin: Origin) -> list[Path]:
    found = []
    for name in sorted(_possible_names(stem) if names is None else names):
        if name.startswith(stem) and is_entry(name):
            with suppress(OSError), open(os.path.join(folder, name), "rb", buffering=0) as file:
                entry = read_entry(file.fileno(), os.fstat(file.fileno()).st_size)
                if entry and entry[0].origin == origin:
                    found.append(Path(file.name))
    return found


def _entries_for(slot: Slot, names: list[str] | None) -> list[Path]:
    """Without the folder's names, this goes by the source's stamp alone."""
    stem = stamp_key(slot.path, slot.stamp)
    found = _sound_entries(slot.folder, names, stem, Origin(slot.stamp, slot.path))
    if slot.noted_digest() or any(name.startswith(slot.ends) for name in names or []):
        digest = slot.digest()
        found += _sound_entries(slot.folder, names, content_stem(slot.ends, digest), Origin(digest))
    return found


def holdings(path: str, cache: StrPath | None) -> Holdings:
    """A crowded folder is listed only if the file's stamp leads to no entry."""
    source = open_again(path)
    if source is None:
        return Holdings([])
    with source:
        slot = Slot(cache_folder(cache), source)
        names = names_unless_crowded(slot.folder)
        if names is None:
            if found := _entries_for(slot, None):
                return Holdings(found)
            names = list_names(slot.folder)
        own = path_key(slot.path)
        current = stamp_key(slot.path, slot.stamp)
        had_another = any(own in name and current not in name for name in names)
        return Holdings(_entries_for(slot, names), had_another)
