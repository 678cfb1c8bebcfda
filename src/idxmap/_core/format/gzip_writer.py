"""Writes one ordinary gzip member on several threads.

Blocks of a fixed size are deflated apart, each knowing the end of the one before, so the bytes do
not depend on the number of threads. No time is stored: equal data gives equal bytes.
"""

import os
import struct
from _thread import allocate_lock, start_new_thread
from collections import deque
from typing import IO, Self

from idxmap._core.io.cores import usable_cores
from idxmap._core.io.files import fast_zlib

_LEVEL = 6
_BLOCK_BYTES = 1 << 20
_WINDOW_BYTES = 1 << 15
_SAMPLE_BYTES = 1 << 14
_TOLERANCE = 1.015
_MAX_JOBS = 16
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_BLOCK = b"\x03\0"  # An empty one.


def _deflate(block: bytes, before: bytes, runs_only: bool) -> bytes:
    strategy = fast_zlib.Z_RLE if runs_only else fast_zlib.Z_DEFAULT_STRATEGY
    history = {"zdict": before} if before else {}
    deflater = fast_zlib.compressobj(_LEVEL, wbits=-15, strategy=strategy, **history)
    packed: bytes = deflater.compress(block) + deflater.flush(fast_zlib.Z_SYNC_FLUSH)
    return packed


def _run_lengths_suffice(block: bytes) -> bool:
    """Whether, in samples, a search for repeats gains next to nothing over coding runs alone.

    That holds for scans and photographs, and takes a third of the time.
    """
    if len(block) < _BLOCK_BYTES // 4:
        return False
    for at in len(block) // 4, len(block) * 3 // 4:
        sample = block[at : at + _SAMPLE_BYTES]
        before = block[at - _WINDOW_BYTES : at]
        by_runs = _deflate(sample, before, runs_only=True)
        by_search = _deflate(sample, before, runs_only=False)
        if len(by_runs) > len(by_search) * _TOLERANCE:
            return False
    return True


class _Job:
    """One block on a thread of its own. A pool's locks would not be safe under Ctrl-C."""

    def __init__(self, block: bytes, before: bytes) -> None:
        self._outcome: bytes | BaseException = b""
        self._running = allocate_lock()
        self._running.acquire()
        try:
            start_new_thread(self._run, (block, before))
        except RuntimeError:  # No thread can start.
            self._run(block, before)

    def _run(self, block: bytes, before: bytes) -> None:
        try:
            self._outcome = _deflate(block, before, _run_lengths_suffice(block))
        except BaseException as error:
            self._outcome = error
        finally:
            self._running.release()

    def result(self) -> bytes:
        self._running.acquire()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome


def _stored_block(data: bytes) -> bytes:
    return struct.pack("<BHH", 0, len(data), len(data) ^ 0xFFFF) + data


class GzipWriter:
    """Compresses into an open file. `head` comes first, uncompressed, so that it can be amended."""

    def __init__(self, file: IO[bytes], head: bytes = b"") -> None:
        self._file = file
        self._head = head
        self._pending = bytearray()
        self._before = b""
        self._jobs: deque[_Job] = deque()
        self._max_jobs = min(usable_cores(), _MAX_JOBS)
        self._crc = fast_zlib.crc32(head)
        self._size = 0
        file.write(_GZIP_HEADER)
        if head:
            file.write(_stored_block(head))

    def write(self, data: bytes | memoryview) -> int:
        rest = memoryview(data)
        while rest:
            room = _BLOCK_BYTES - len(self._pending)
            self._pending += rest[:room]
            if len(self._pending) == _BLOCK_BYTES:
                self._start_job()
            rest = rest[room:]
        return len(data)

    def _start_job(self) -> None:
        block = bytes(self._pending)
        self._pending = bytearray()
        done = self._jobs.popleft().result() if len(self._jobs) == self._max_jobs else b""
        self._jobs.append(_Job(block, self._before))
        self._before = block[-_WINDOW_BYTES:]
        self._crc = fast_zlib.crc32(block, self._crc)
        self._size += len(block)
        self._file.write(done)

    def amend_head(self, head: bytes) -> None:
        """Put as many other bytes in place of the head. The file must be able to seek."""
        # A CRC is linear: what the head adds to it is the same whatever follows, even zeros.
        old = fast_zlib.crc32(self._head)
        new = fast_zlib.crc32(head)
        zeros = bytes(_BLOCK_BYTES)
        for done in range(0, self._size, len(zeros)):
            piece = zeros[: self._size - done]
            old = fast_zlib.crc32(piece, old)
            new = fast_zlib.crc32(piece, new)
        self._head = head
        self._crc ^= old ^ new
        self._file.seek(len(_GZIP_HEADER))
        self._file.write(_stored_block(head))
        self._file.seek(0, os.SEEK_END)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure:
            self.finish()

    def finish(self) -> None:
        if self._pending:
            self._start_job()
        while self._jobs:
            self._file.write(self._jobs.popleft().result())
        size = (len(self._head) + self._size) & 0xFFFFFFFF
        self._file.write(_LAST_BLOCK + struct.pack("<2I", self._crc, size))
