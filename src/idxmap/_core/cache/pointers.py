"""A pointer is a small file that gives the digest of one path's content, under one stamp.

It saves a load from reading the source, and tells which paths an entry serves. Losing one is
harmless, since the next load finds the entry by content.
"""

import os
import stat
import struct
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from idxmap._core.cache.digest import DIGEST_BYTES
from idxmap._core.cache.names import KEY_LENGTH, content_stem, is_pointer, pointer_name
from idxmap._core.io.access import Readers, create_for
from idxmap._core.io.files import EXHAUSTED, remove
from idxmap._core.io.source import STAMP, Source

_FIXED = struct.Struct(f"{STAMP.size}s{DIGEST_BYTES}s")


class Pointer(NamedTuple):
    ends: str
    source: str
    stamp: bytes
    digest: bytes

    @property
    def name(self) -> str:
        return pointer_name(self.ends, self.source, self.stamp)

    @property
    def stem(self) -> str:
        return content_stem(self.ends, self.digest)


def read_pointer(folder: str, name: str) -> Pointer | None:
    """None if it is missing or damaged. Raises PermissionError if it is another user's."""
    try:
        with open(os.path.join(folder, name), "rb", buffering=0) as file:
            content = file.read()
    except OSError as error:
        if error.errno in EXHAUSTED or isinstance(error, PermissionError):
            raise
        return None
    with suppress(struct.error, UnicodeError):
        stamp, digest = _FIXED.unpack_from(content)
        pointer = Pointer(name[:KEY_LENGTH], os.fsdecode(content[_FIXED.size :]), stamp, digest)
        if pointer.name == name:
            return pointer
    return None


def write_pointer(folder: str, pointer: Pointer, readers: Readers) -> bool:
    """Say whether that was possible. Half a pointer is taken for none, so this is not atomic."""
    path = os.path.join(folder, pointer.name)
    remove(path)
    try:
        with open(path, "xb", opener=partial(create_for, readers)) as file:
            file.write(_FIXED.pack(pointer.stamp, pointer.digest) + os.fsencode(pointer.source))
    except OSError:
        return False
    return True


def open_again(path: str) -> Source | None:
    """Open what was once a source, unless the path now leads to no regular file."""
    return Source(path) if stat.S_ISREG(os.stat(path).st_mode) else None


class Pointers:
    """The pointers among the names in a folder. Each is read once, when it is first needed."""

    def __init__(self, folder: str, names: list[str]) -> None:
        self._folder = folder
        self._unread = defaultdict(list)
        self._by_stem: dict[str, list[Pointer]] = defaultdict(list)
        self._hidden_ends: set[str] = set()
        for name in names:
            self._unread[name[:KEY_LENGTH]].append(name)

    def _read(self, ends: str) -> None:
        for name in filter(is_pointer, self._unread.pop(ends, [])):
            try:
                pointer = read_pointer(self._folder, name)
            except PermissionError:
                self._hidden_ends.add(ends)
                continue
            if pointer:
                self._by_stem[pointer.stem].append(pointer)

    def to(self, stem: str) -> list[Pointer]:
        self._read(stem[:KEY_LENGTH])
        return self._by_stem[stem]

    def may_hide_more(self, stem: str) -> bool:
        """Whether one that this user may not read could lead there too."""
        self._read(stem[:KEY_LENGTH])
        return stem[:KEY_LENGTH] in self._hidden_ends
