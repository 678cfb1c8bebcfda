"""The digest of a source: the BLAKE2b of the BLAKE2b digests of its two halves.

Two threads can so share the work. SHA-256 would need OpenSSL, whose import takes 3 ms and 4 MB.
"""

import io
import os
from _blake2 import blake2b
from collections import deque
from collections.abc import Iterator

from idxmap._core.io.files import read_at
from idxmap._core.io.source import Source
from idxmap._core.io.threads import consume_on_a_thread

DIGEST_BYTES = 32
_READ_BYTES = 1 << 18
_STRETCH_BYTES = 1 << 24  # Threads that wake each other more often end up on one core.
_MAX_WAITING_READS = 128


def _new_hash(data: bytes = b"") -> blake2b:
    return blake2b(data, digest_size=DIGEST_BYTES)


def _joined(first: blake2b, second: blake2b) -> bytes:
    return _new_hash(first.digest() + second.digest()).digest()


def _pieces(source: Source, start: int, end: int) -> Iterator[bytes]:
    for offset in range(start, end, _READ_BYTES):
        yield read_at(source.fd, min(_READ_BYTES, end - offset), offset)


def digest_of(source: Source) -> bytes:
    size = source.status.st_size
    middle = size // 2
    first, second = _new_hash(), _new_hash()

    def hash_stretch(half: blake2b, start: int, end: int) -> None:
        for piece in _pieces(source, start, min(start + _STRETCH_BYTES, end)):
            half.update(piece)

    def hash_first_half() -> Iterator[int]:
        """Yield where each stretch of the second half starts, which is never the shorter one."""
        for start in range(0, size - middle, _STRETCH_BYTES):
            yield middle + start
            hash_stretch(first, start, middle)

    if middle > _READ_BYTES:
        consume_on_a_thread(hash_first_half(), lambda start: hash_stretch(second, start, size))
    else:
        hash_stretch(first, 0, middle)
        hash_stretch(second, middle, size)
    return _joined(first, second)


class DigestingFile(io.RawIOBase):
    """A source as an open file, whose digest is that of the very bytes that were read from it.

    Reading it a second time could give an entry the digest of other content than it holds.
    """

    def __init__(self, source: Source) -> None:
        self.name = source.name
        self.raw = io.FileIO(source.fd, closefd=False)
        self.raw.seek(0)
        self._source = source
        self._halves = _new_hash(), _new_hash()
        self._waiting: deque[bytes] = deque()
        self._taken = 0
        self._hashed = 0

    def fileno(self) -> int:
        return self._source.fd

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self.raw.seek(offset, whence)

    def read(self, size: int = -1, /) -> bytes:
        start = self.raw.tell()
        data = self.raw.read(size)
        goes_on = start <= self._taken < start + len(data)  # A zip is not read in order.
        if goes_on and len(self._waiting) < _MAX_WAITING_READS:
            self._waiting.append(data[self._taken - start :])
            self._taken = start + len(data)
        if self._source.is_plain:  # With nothing to unpack, the reading thread has the time.
            self._hash_waiting()
        return data

    def catch_up(self) -> None:
        """Let a thread other than the one that unpacks do the hashing."""
        if not self._source.is_plain:
            self._hash_waiting()

    def _hash_waiting(self) -> None:
        while self._waiting:
            self._hash(self._waiting.popleft())

    def _hash(self, data: bytes) -> None:
        middle = max(self._source.status.st_size // 2 - self._hashed, 0)
        first, second = self._halves
        first.update(memoryview(data)[:middle])
        second.update(memoryview(data)[middle:])
        self._hashed += len(data)

    def digest(self) -> bytes:
        """Call this once, at the end. It reads whatever has not been read."""
        self._hash_waiting()
        for piece in _pieces(self._source, self._taken, self._source.status.st_size):
            self._hash(piece)
        return _joined(*self._halves)
