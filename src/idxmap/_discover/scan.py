"""Finds the files in a folder that are IDX or are named like it, and opens few others."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from idxmap._cached_property import cached_property
from idxmap._discover.glance import first_bytes, header_of
from idxmap._discover.names import (
    Mark,
    Name,
    Role,
    Words,
    has_idx_suffix,
    mentions_idx,
    parse_name,
    parse_path,
    role_by_rank,
    without_mark,
)
from idxmap._discover.walk import MAX_DEPTH, walk
from idxmap._format.containers import recognize
from idxmap._format.header import Header, describe_array
from idxmap._images_labels import could_be_images

_NEVER_IDX = re.compile(r"\.(png|jpe?g|bmp|gif|tiff?|webp|wav|mp[34]|tgz|tar(\.\w+)?)$", re.I)


@dataclass(frozen=True, eq=False)
class File:
    path: Path
    folders: Words
    """Those between the folder that is searched and the file."""
    name: Name
    """What its name and theirs say."""
    mark: Mark | None

    @cached_property
    def header(self) -> Header | None:
        """None for a file that is not IDX. Opening it will say what it is."""
        return header_of(self.path)

    @property
    def mark_words(self) -> Words:
        return self.mark.words if self.mark else ()

    @property
    def role(self) -> Role:
        if self.name.role:
            return self.name.role
        if self.header is None:
            return role_by_rank(self.path.name) or "labels"
        return "images" if could_be_images(*self.header[:2]) else "labels"

    def __str__(self) -> str:
        what = describe_array(*self.header[:2]) if self.header else "not IDX"
        return f"{os.path.join(*self.folders, self.path.name)} ({what})"


class Scan(NamedTuple):
    folder: Path
    files: list[File]
    unopened: list[File]
    """Compressed files that nothing in their names connects with a dataset. Unpacking is slow."""


def holds_rows(file: File) -> bool:
    return bool(file.header and file.header.shape)


def scan(folder: Path, depth: int = MAX_DEPTH) -> Scan:
    found = Scan(folder, [], [])
    for folders, entry in walk(folder, depth):
        if _NEVER_IDX.search(entry.name):
            continue
        original, mark = without_mark(entry.name)
        own, name = parse_name(original), parse_path(folders, original)
        file = File(Path(entry.path), folders, name, mark)
        fitting = has_idx_suffix(original)
        has_role = name.role or role_by_rank(original)
        if fitting and has_role and (own.role or own.splits or mentions_idx(original)):
            found.files.append(file)  # Even if it is broken, so that no other takes its place.
        elif (start := first_bytes(entry.path)).startswith(b"\0\0") or recognize(start):
            hinted = own.role or mentions_idx(original) or (fitting and (name.splits or name.role))
            if recognize(start) and not hinted:
                found.unopened.append(file)
            elif holds_rows(file):
                found.files.append(file)
    return found


def idx_files(folder: Path) -> list[Path]:
    """Every file that is IDX or should be by its name, each once."""
    found = scan(folder)
    paths = [file.path for file in (*found.files, *filter(holds_rows, found.unopened))]
    paths += [
        Path(entry.path) for _, entry in walk(folder) if mentions_idx(without_mark(entry.name)[0])
    ]
    by_target = {os.path.realpath(path): path for path in sorted(paths, reverse=True)}
    return sorted(by_target.values())
