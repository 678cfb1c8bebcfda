"""The index file, which stands in for a listing of a crowded folder.

It holds a head, the entries' names and sizes in the order of the names, and then a row for each
change since: a name with the bytes added or freed. A row without a name gives the folder's
modification time after the changes, or 0 if there may have been others.

It is only a hint. It has no lock, and one that is lost or damaged is made again.
"""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from idxmap._cache.entry import TAG
from idxmap._io.atomic import atomic_write
from idxmap._io.files import read_at, remove

INDEX_NAME = f".{TAG}.index"
_MAGIC = b"IDXMAPi\1"
_HEAD = struct.Struct("<8sQQq")  # Magic, number and size of the entries, time of the listing.
_ROW = struct.Struct("<56sq")


class Index:
    """An open index. Only `sizes` reads all of it."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        head: tuple[bytes, int, int, int] = _HEAD.unpack(read_at(fd, _HEAD.size, 0))
        magic, self.listed, total, self.listed_at = head
        rows, torn = divmod(os.fstat(fd).st_size - _HEAD.size, _ROW.size)
        if magic != _MAGIC or torn or rows < self.listed:
            raise struct.error("not an index")
        added = self._rows(self.listed, rows)
        self.changes = [(name, size) for name, size in added if name]
        self.total = total + sum(size for _, size in self.changes)
        self.folder_time = added[-1][1] if added and not added[-1][0] else 0

    def _rows(self, start: int, stop: int) -> list[tuple[str, int]]:
        data = read_at(self._fd, (stop - start) * _ROW.size, _HEAD.size + start * _ROW.size)
        return [(n.rstrip(b"\0").decode("latin-1"), size) for n, size in _ROW.iter_unpack(data)]

    def names(self, key: str) -> list[str]:
        """The names that begin with a source's key. Some may be gone."""
        from bisect import bisect_left  # A millisecond that most first loads can save.

        start, stop = (
            bisect_left(range(self.listed), [(bound, 0)], key=lambda at: self._rows(at, at + 1))
            for bound in (key, f"{key}~")
        )
        rows = self._rows(start, max(start, stop)) + self.changes
        return list({name for name, _ in rows if name.startswith(key)})

    def sizes(self) -> dict[str, int]:
        return {name: size for name, size in self._rows(0, self.listed) + self.changes if size > 0}


@contextmanager
def open_index(folder: str) -> Iterator[Index | None]:
    """Give the folder's index, or None if it has none that can be read."""
    file = index = None
    try:
        with suppress(OSError, struct.error):
            file = open(os.path.join(folder, INDEX_NAME), "rb", buffering=0)
            index = Index(file.fileno())
        yield index
    finally:
        if file:
            file.close()


def _pack(sizes: dict[str, int]) -> bytes:
    return b"".join([_ROW.pack(name.encode("latin-1"), sizes[name]) for name in sorted(sizes)])


def write_index(folder: str, sizes: dict[str, int]) -> None:
    head = _HEAD.pack(_MAGIC, len(sizes), sum(sizes.values()), time.time_ns())
    with suppress(OSError), atomic_write(os.path.join(folder, INDEX_NAME), durable=False) as file:
        file.write(head + _pack(sizes))


def extend_index(folder: str, changes: dict[str, int], folder_time: int) -> bool:
    """Add rows in one write, so that those of other builds do not mix with them."""
    rows = _pack(changes) + _ROW.pack(b"", folder_time)
    try:
        with open(os.path.join(folder, INDEX_NAME), "ab", 0, opener=_never_creating) as file:
            return file.write(rows) == len(rows)
    except OSError:
        return False


def _never_creating(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)


def remove_index(folder: str) -> None:
    remove(os.path.join(folder, INDEX_NAME))
