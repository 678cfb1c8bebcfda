"""Finds the files in a folder that are IDX or are named like it, and opens few others."""

import os
import re
import struct
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from idxmap._core.cached_property import cached_property
from idxmap._core.errors import IdxError
from idxmap._core.format.containers import recognize
from idxmap._core.format.header import Header, describe_array, encode_header
from idxmap._core.format.read import open_idx, peek_header
from idxmap._core.images_labels import could_be_images
from idxmap._core.io.files import fast_zlib
from idxmap._dataset.naming.names import (
    CopyMark,
    Name,
    Role,
    Words,
    has_idx_suffix,
    mentions_idx,
    parse_name,
    parse_path,
    role_by_rank,
    split_off_copy_mark,
)
from idxmap._dataset.naming.walk import MAX_DEPTH, walk

# The last is what a Writer leaves if it is never closed.
_IGNORED_SUFFIX = re.compile(
    r"\.(png|jpe?g|bmp|gif|tiff?|webp|wav|mp[34]|tgz|tar(\.\w+)?|unfinished)$", re.IGNORECASE
)


@dataclass(eq=False)
class File:
    """A file that is IDX, or should be."""

    path: Path
    folders: Words
    """Those between the folder that is searched and the file."""
    name: Name
    """What its name and theirs say."""
    mark: CopyMark | None
    place: Words = ()
    """Its folders, without those that only name a role. Partners lie in one place."""

    @cached_property
    def header(self) -> Header | None:
        """None for a file that is not IDX. Opening it will say what it is."""
        return peek_header(self.path)

    @cached_property
    def checksum(self) -> bytes | None:
        """The CRC-32 and length of the unpacked file, as gzip stores them. None if it is broken."""
        crc32 = fast_zlib.crc32
        with suppress(IdxError, OSError), open_idx(self.path) as reader:
            reader.check_readable()
            header = reader.header
            crc = crc32(encode_header(header.dtype, header.shape))
            for chunk in reader.chunks():
                crc = crc32(chunk, crc)
            return struct.pack("<II", crc, (header.offset + header.nbytes) % 2**32)
        return None

    @property
    def mark_words(self) -> Words:
        return self.mark.words if self.mark else ()

    @property
    def role(self) -> Role:
        if self.name.role:
            return self.name.role
        if self.header is None:
            return role_by_rank(self.path.name) or "labels"
        return "images" if could_be_images(self.header.dtype, self.header.shape) else "labels"

    def __str__(self) -> str:
        content = describe_array(self.header.dtype, self.header.shape) if self.header else "not IDX"
        return f"{os.path.join(*self.folders, self.path.name)} ({content})"


def _counts_as_idx(file: File, original_name: str, thorough: bool) -> bool:
    own = parse_name(original_name)
    suffix_fits = has_idx_suffix(original_name)
    says_idx = mentions_idx(original_name)
    has_role = file.name.role or role_by_rank(original_name)
    if suffix_fits and has_role and (own.role or own.splits or says_idx):
        return True  # Even if it is broken, so that no other file takes its place.
    try:
        with open(file.path, "rb", buffering=0) as opened:
            start = opened.read(4)
    except OSError:
        return False
    if recognize(start):
        has_hint = own.role or says_idx or (suffix_fits and (file.name.splits or file.name.role))
        if not (has_hint or thorough):
            return False
    elif not start.startswith(b"\0\0"):
        return False
    return bool(file.header and file.header.shape)


def _assign_places(files: list[File]) -> None:
    """Treat a folder like "images" as a part of its files' names, unless it holds a whole pair."""
    roles_under: dict[tuple[Words, Words, frozenset[str]], set[Role]] = defaultdict(set)
    for file in files:
        for depth, folder in enumerate(file.folders, start=1):
            if parse_name(folder).role or role_by_rank(folder):
                roles_under[file.folders[:depth], file.name.prefix, file.name.splits].add(file.role)
    role_folders = {key[0] for key in roles_under}
    role_folders -= {key[0] for key, roles in roles_under.items() if len(roles) == 2}
    for file in files:
        for depth, folder in enumerate(file.folders, start=1):
            if file.folders[:depth] not in role_folders:
                file.place += (folder,)


def scan(folder: Path, depth: int = MAX_DEPTH, thorough: bool = False) -> list[File]:
    """List the files that may belong to a dataset.

    Unpacking is slow, so only `thorough` looks into compressed files whose names give no hint.
    """
    files = []
    for folders, entry in walk(folder, depth):
        if _IGNORED_SUFFIX.search(entry.name):
            continue
        original_name, mark = split_off_copy_mark(entry.name)
        file = File(Path(entry), folders, parse_path(folders, original_name), mark)
        if _counts_as_idx(file, original_name, thorough):
            files.append(file)
    _assign_places(files)
    return files


def idx_files(folder: Path) -> list[Path]:
    """List every file that is IDX or should be by its name. Links to one file count once."""
    paths = [file.path for file in scan(folder, thorough=True)]
    for _, entry in walk(folder):
        if mentions_idx(split_off_copy_mark(entry.name)[0]):
            paths.append(Path(entry))
    by_target = {os.path.realpath(path): path for path in sorted(paths, reverse=True)}
    return sorted(by_target.values())
