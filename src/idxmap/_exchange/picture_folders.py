"""Finds the splits, the classes and the pictures under a folder."""

import os
import unicodedata
from typing import NamedTuple

from idxmap._discover import is_clutter, parse_name
from idxmap._errors import DatasetError, printable, warn
from idxmap._exchange.names import name_in, sort_key
from idxmap._exchange.picture import is_picture

NOTES_NAME = "classes.idxmap.json"
_BY_SYSTEMS = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin"}


class Group(NamedTuple):
    """The pictures of one class in one split."""

    name: str | None
    """None for pictures without a class."""
    folder: str
    keys: list[bytes]
    """From `sort_key`, in order, for paths from the folder on."""


def is_by_system(name: str) -> bool:
    return is_clutter(name) or name.lower() in _BY_SYSTEMS


class Finder:
    """Remembers what it passes over, to say so once. The folder `target` is no class."""

    def __init__(self, target: str) -> None:
        self._target = os.path.realpath(target)
        self._first_stranger, self._strangers = "", 0

    def _listing(self, folder: str, prefix: str = "") -> tuple[list[bytes], list[str]]:
        """Keys for its pictures, and the names of its folders."""
        keys, folders = [], []
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if is_by_system(name) or name == NOTES_NAME:
                    continue
                if entry.is_dir():
                    if not self._is_only_target(entry.path):
                        folders.append(name)
                elif (entry.is_file() or not os.path.exists(entry)) and is_picture(entry.path):
                    keys.append(sort_key(prefix + name))
                else:
                    self._first_stranger = min(self._first_stranger or entry.path, entry.path)
                    self._strangers += 1
        return keys, sorted(folders, key=sort_key)

    def _is_only_target(self, folder: str) -> bool:
        is_target = os.path.realpath(folder) == self._target
        return is_target and not any(Finder(folder)._listing(folder))

    def _all_under(self, folder: str, prefix: str = "", way: tuple[str, ...] = ()) -> list[bytes]:
        if (real := os.path.realpath(folder)) in way:
            raise DatasetError._about(folder, "is a link to a folder that holds it. Remove it.")
        keys, folders = self._listing(folder, prefix)
        for name in folders:
            keys += self._all_under(os.path.join(folder, name), f"{prefix}{name}/", (*way, real))
        return keys

    def _groups(self, folder: str, loose: list[bytes], folders: list[str]) -> list[Group]:
        groups = []
        for name in folders:
            path = os.path.join(folder, name)
            keys = self._all_under(path, way=(os.path.realpath(folder),))
            groups.append(Group(unicodedata.normalize("NFC", name), path, keys))
        if not (filled := [group for group in groups if group.keys]) and not loose:
            raise DatasetError._about(folder, "holds no picture that Pillow can read.")
        if loose and filled:
            cause = (
                f"has pictures of its own, and others in {printable(filled[0].folder)}. Move each "
                "into the folder of its class, or import one of the folders."
            )
            raise DatasetError._about(folder, cause)
        if len(filled) == 1 and all("/" in name_in(key) for key in filled[0].keys):
            cause = "has only folders, which would all be one class. Import this folder itself."
            raise DatasetError._about(filled[0].folder, cause)
        for group in (groups := groups if filled else [Group(None, folder, loose)]):
            group.keys.sort()
        return groups

    def splits(self, top: str, only_classes: bool) -> dict[str | None, list[Group]]:
        """The groups of each split. A folder without splits gives the one key None."""
        loose, folders = self._listing(top)
        named = {} if only_classes else _splits_among(folders)
        paths = {folder: os.path.join(top, folder) for folder in named}
        if len(named) < len(folders) or loose:
            # "train" may be a class, beside "car"; but not beside "test", or with folders in it.
            for folder, path in paths.items():
                if len({*named.values()}) > 1 or Finder(self._target)._listing(path)[1]:
                    cause = f"{folder!r} looks like a split, but not all beside it does."
                    raise DatasetError._about(top, f"{cause} Import each split's folder by itself.")
            named = {}
        if len({*named.values()}) < len(named):
            cause = f"two of its folders ({printable(', '.join(named))}) name the same split."
            raise DatasetError._about(top, f"{cause} Import each by itself.")
        found: dict[str | None, list[Group]] = {
            split: self._groups(paths[folder], *self._listing(paths[folder]))
            for folder, split in named.items()
        } or {None: self._groups(top, loose, folders)}
        if self._strangers:
            others = f", like {self._strangers - 1} more" * (self._strangers > 1)
            warn(self._first_stranger, f"is no picture that Pillow knows, and is left out{others}.")
        return found


def _splits_among(folders: list[str]) -> dict[str, str]:
    """The split in names such as "Testing", "test_images", or "seg_test" beside "seg_train"."""
    names = {folder: name for folder in folders if len((name := parse_name(folder)).splits) == 1}
    return {
        folder: next(iter(splits))
        for folder, (_, splits, prefix) in names.items()
        if prefix in ((), ("set",))
        or any(other.prefix == prefix and other.splits != splits for other in names.values())
    }
