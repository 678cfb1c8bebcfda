"""A file that a dataset or a Dask array was made of, and that must stay the same.

A stamp alone does for the cache, where a false alarm costs a rebuild. Here it would end a run, so a
file whose stamp has changed gets its content looked at.
"""

import os
import time
from typing import NamedTuple, Self

from idxmap._core.errors import ChangedError
from idxmap._core.format.target import Request
from idxmap._core.io.paths import local_path
from idxmap._core.io.source import STAMP, Source, absolute, require_reopenable
from idxmap._core.load import fetch
from idxmap._core.options import ReadOptions
from idxmap._core.types import Array, StrPath

_MAX_SUMMED_BYTES = 1 << 30  # Opening a larger file must not wait until all of it has been read.
_MAX_WRITE_BYTES_PER_SECOND = 5e9


class Identity(NamedTuple):
    """A file's quick stamp, and the checksum of its content unless it is very large."""

    stamp: bytes
    checksum: int | None = None

    @classmethod
    def of(cls, source: Source) -> Self:
        source.settle()
        if source.status.st_size > _MAX_SUMMED_BYTES and not source.has_frozen_times():
            return cls(source.stamp(quick=True))
        return cls(source.stamp(quick=True), source.checksum())

    def matches(self, source: Source) -> bool:
        stamp = source.stamp(quick=True)
        if self.checksum is None:
            size, mtime, _, _, ends = STAMP.unpack(stamp)
            old_size, old_mtime, _, _, old_ends = STAMP.unpack(self.stamp)
            return (size, mtime, ends) == (old_size, old_mtime, old_ends)
        if stamp == self.stamp and not source.has_frozen_times():
            return True
        return source.checksum() == self.checksum


class KnownFile(NamedTuple):
    """`identity` is None for a pipe, which cannot be read again."""

    path: str
    identity: Identity | None
    options: ReadOptions

    @classmethod
    def at(cls, path: StrPath, options: ReadOptions) -> Self:
        """The file as it is now. The paths outlive a change of directory.

        It is mapped read-only: what travels as a path cannot carry an edit.
        """
        options = options._replace(mmap="r")
        if options.cache and not isinstance(options.cache, bool):
            options = options._replace(cache=absolute(local_path(options.cache)))
        path = absolute(local_path(path))
        if os.path.exists(path) and not os.path.isfile(path):
            return cls(path, None, options)
        with Source(path) as source:
            return cls(path, Identity.of(source), options)

    def read(self, request: Request, since: str = "the dataset was opened") -> Array:
        """Load the file, or raise ChangedError if it no longer holds what it did."""
        if self.identity is None:
            return fetch(self.path, request, self.options)
        require_reopenable(self.path)
        array = fetch(self.path, request, self.options)
        self.require_same(since)
        return array

    def require_same(self, since: str = "the dataset was opened") -> None:
        with Source(self.path) as source:
            if self.identity and not self.identity.matches(source):
                raise ChangedError._about(self.path, f"has changed since {since}. Open it again.")


class RewriteWatch:
    """Notices if a file that is mapped as it is gets other content in place.

    A file that takes its name by renaming is another one, and leaves the map as it was.
    """

    def __init__(self, file: KnownFile) -> None:
        self._file = file
        self._path = os.fsencode(file.path)  # Or each check would encode it.
        self._seen = os.stat(self._path)
        self._due = 0.0

    def check(self) -> None:
        """Raise ChangedError if the file has been rewritten. This usually takes one stat."""
        try:
            now = os.stat(self._path)
        except OSError:
            return
        seen = self._seen
        is_untouched = now.st_ctime_ns == seen.st_ctime_ns and now.st_mtime_ns == seen.st_mtime_ns
        if is_untouched or not os.path.samestat(now, seen):
            return
        self._file.require_same()
        self._seen = now

    def check_if_due(self) -> None:
        """Check, unless the last time was too recent for the file to have been written anew.

        This is for single samples, since a stat takes as long as making one.
        """
        now = time.perf_counter()
        if now >= self._due:
            self.check()
            self._due = now + self._seen.st_size / _MAX_WRITE_BYTES_PER_SECOND
