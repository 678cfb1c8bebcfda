"""Finds the splits, the classes and the pictures under a folder."""

import os
import re
import unicodedata
from typing import NamedTuple

from idxmap._core.errors import DatasetError, printable
from idxmap._core.io.clutter import is_clutter
from idxmap._core.io.files import not_found
from idxmap._dataset.naming.names import splits_among
from idxmap._dataset.notes import Notes
from idxmap._exchange.export.notes import NOTES_NAME, folder_notes
from idxmap._exchange.name_order import name_in, sort_key
from idxmap._exchange.options import spelled_with_labels
from idxmap._exchange.pictures.picture_file import is_picture
from idxmap._exchange.records import Job, listed

_WRAPPER = re.compile(r"images?|imgs?|data|test|unknown|unlabell?ed", re.IGNORECASE)
_TABLE = re.compile(
    r".*\.(csv|tsv|parquet|jsonl|xlsx?|ods|np[yz]|mat)(\.gz)?"
    r"|.*(label|class|annot|train|test|val)[^/\\.]*\.(txt|json)",
    re.IGNORECASE,
)


class Group(NamedTuple):
    """The pictures of one class in one split."""

    name: str | None
    """None for pictures without a class."""
    folder: str
    keys: list[bytes]
    """From `sort_key`, in order, for paths from the folder on."""


class SplitFolder(NamedTuple):
    path: str
    split: str | None
    """None if the source has no folders for splits."""


class Finder:
    """Remembers what it skips, for the summary."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._other_files: list[str] = []
        self.exports: dict[str, Notes] = {}
        """The notes of each folder that has any."""

    def _listing(self, folder: str, prefix: str = "") -> tuple[list[bytes], list[str]]:
        """Return keys for its pictures, and the names of its folders."""
        keys = []
        folders = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_clutter(entry.name):
                    continue
                if entry.is_dir():
                    folders.append(entry.name)
                elif entry.name == NOTES_NAME and (notes := folder_notes(folder)):
                    self.exports[folder] = notes
                elif entry.is_file() and is_picture(entry.path):
                    keys.append(sort_key(prefix + entry.name))
                elif not os.path.exists(entry):
                    raise not_found(entry.path)
                else:
                    self._other_files.append(entry.path)
        return keys, sorted(folders, key=sort_key)

    def _all_under(self, folder: str, prefix: str, ancestors: tuple[str, ...]) -> list[bytes]:
        real = os.path.realpath(folder)
        if real in ancestors:
            raise DatasetError._about(folder, "is a link to a folder that holds it. Remove it.")
        keys, folders = self._listing(folder, prefix)
        for name in folders:
            inner = os.path.join(folder, name)
            keys += self._all_under(inner, f"{prefix}{name}/", (*ancestors, real))
        return sorted(keys)

    def _groups(self, folder: str) -> list[Group]:
        """Return the folder's own pictures, and those of each folder in it that has any."""
        loose, names = self._listing(folder)
        groups = [Group(None, folder, sorted(loose))]
        ancestors = (os.path.realpath(folder),)
        for name in names:
            path = os.path.join(folder, name)
            keys = self._all_under(path, "", ancestors)
            groups.append(Group(unicodedata.normalize("NFC", name), path, keys))
        self._job.leave_out(
            "folders without pictures", [g.folder for g in groups[1:] if not g.keys]
        )
        return [group for group in groups if group.keys]

    def _require_classes(self, groups: list[Group]) -> None:
        if groups[0].name is None and len(groups) > 1:
            cause = (
                f"has pictures of its own, and others in {printable(groups[1].folder)}. Move each "
                "into the folder of its class, or import one of the folders."
            )
            raise DatasetError._about(groups[0].folder, cause)
        if len(groups) == 1 and _has_only_folders(groups[0]):
            cause = "has only folders, which would all be one class. Import this folder itself."
            raise DatasetError._about(groups[0].folder, cause)

    def _refuse_table_of_labels(self, found: dict[SplitFolder, list[Group]]) -> None:
        """A table may hold the labels of a split that has no classes."""
        bare = [folder for folder, own in found.items() if len(own) == 1]
        if len(bare) < len(found):  # Beside splits with classes, a lone folder is a class too.
            bare = [folder for folder in bare if found[folder][0].name is None]
        tables = sorted(filter(_TABLE.fullmatch, self._other_files))
        if bare and tables and not self.exports:
            option = spelled_with_labels(bare[0].path, tables[0])
            cause = "lies among the pictures, and may hold their labels."
            advice = f"If so, import each split with its own, as in {option}. If not, move it away."
            raise DatasetError._about(tables[0], f"{cause} {advice}")

    def splits(self, top: str) -> dict[SplitFolder, list[Group]]:
        """Return the groups of each split."""
        groups = self._groups(top)
        only_classes = top in self.exports
        if not groups:
            cause = "holds no picture that Pillow can read."
            if self._other_files:
                files = listed(sorted(self._other_files))
                cause += f" Import each table or array by its own path; it has {files}."
            raise DatasetError._about(top, cause)
        splits = {} if only_classes else splits_among(group.name or "" for group in groups)
        named = {group.folder: splits[group.name] for group in groups if group.name in splits}
        found = {SplitFolder(top, None): groups}
        if len(named) == len(groups):
            if len(set(named.values())) < len(named):
                cause = f"two of its folders ({listed(list(named))}) name the same split."
                raise DatasetError._about(top, f"{cause} Import each by itself.")
            found = {SplitFolder(path, split): self._groups(path) for path, split in named.items()}
        else:  # "train" may be a class, beside "car"; but not beside "test", or with folders in it.
            for group in groups:
                if group.folder in named and (len(named) > 1 or _has_only_folders(group)):
                    cause = f"{group.name!r} looks like a split, but not all beside it does."
                    raise DatasetError._about(top, f"{cause} Import each split's folder by itself.")
        for path in sorted(self.exports.keys() - {folder.path for folder in found}):
            cause = "is an export, whose classes would be lost here. Import it by itself."
            raise DatasetError._about(path, cause)
        if not self._job.has_second_file:
            self._refuse_table_of_labels(found)
            for own in found.values():
                self._require_classes(own)
            _refuse_wrappers(list(found.values()))
        self._job.leave_out("files that are no pictures", sorted(set(self._other_files)))
        return found


def _refuse_wrappers(splits: list[list[Group]]) -> None:
    """Refuse a split's only folder if it just wraps the pictures, as "val/images" does."""
    classes = {group.name for groups in splits if len(groups) > 1 for group in groups}
    for first, *others in splits:
        is_wrapper = not others and _WRAPPER.fullmatch(first.name or "")
        if is_wrapper and classes and first.name not in classes:
            cause = (
                "would become a class that the other splits lack. Import each split by itself: "
                "this folder as it is, or with its table of labels."
            )
            raise DatasetError._about(first.folder, cause)


def _has_only_folders(group: Group) -> bool:
    return all("/" in name_in(key) for key in group.keys)
