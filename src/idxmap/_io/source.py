"""An open source file, and the stamp by which a change to it is noticed."""

import os
import stat
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from typing import Self

from idxmap._advice import either, in_python
from idxmap._errors import ChangedError, CorruptError, FormatError, IdxError
from idxmap._io.checksum import content_sum
from idxmap._io.files import READ_ONLY, read_at
from idxmap._native.header import fingerprint
from idxmap._types import StrPath

# Size, mtime, ctime, inode, hash of both ends. No device number: a reboot can change it.
STAMP = struct.Struct("<5Q")
_END_BYTES = 264  # Holds the longest header NumPy can use, and a container's closing checksum.
_MASK = 2**64 - 1


def _is_a_folder(name: str) -> IdxError:
    advice = either("name a file inside it", in_python("use open_dataset for a folder"))
    return FormatError._about(name, f"this is a folder, not a file. {advice}")


class Source:
    """A path opened once, so that every check and the data concern the same file."""

    __slots__ = ("fd", "head", "name", "size", "status")

    def __init__(self, path: StrPath) -> None:
        self.name = path if type(path) is str else os.fsdecode(path)
        try:
            self.fd = os.open(self.name, READ_ONLY)
        except FileNotFoundError as error:
            if os.path.islink(self.name) and "annex/objects/" in os.readlink(self.name):
                error.strerror = "A git-annex link without its content; run `git annex get`"
            raise
        except PermissionError:
            if os.path.isdir(self.name):  # Windows does not open folders.
                raise _is_a_folder(self.name) from None
            raise
        try:
            self.status = status = os.fstat(self.fd)
            self.size: int | None = None  # None for a pipe or a device.
            self.head = b""
            if stat.S_ISREG(status.st_mode):
                self.size = status.st_size
                self.head = self.read_at(_END_BYTES, 0)
            elif stat.S_ISDIR(status.st_mode):
                raise _is_a_folder(self.name)
        except BaseException:
            os.close(self.fd)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def read_into(self, target: memoryview, offset: int) -> int:
        """Like read_at, of a regular file, but without a copy."""
        try:
            with FileIO(self.fd, closefd=False) as file:
                file.seek(offset)
                return file.readinto(target) or 0
        except OSError as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: OSError) -> IdxError:
        cause = f"could not be read ({error.strerror}). Check the disk, or copy the file again."
        return CorruptError._about(self.name, cause)

    def read_at(self, size: int, offset: int) -> bytes:
        """Read from a regular file at `offset`, or from a pipe wherever it stands."""
        try:
            return os.read(self.fd, size) if self.size is None else read_at(self.fd, size, offset)
        except OSError as error:
            raise self._unreadable(error) from error

    def real_path(self) -> str:
        """The file's absolute path, with links resolved."""
        if sys.platform == "linux":
            try:  # One system call, where realpath makes one for each folder.
                return os.readlink(f"/proc/self/fd/{self.fd}")
            except OSError:
                pass
        return os.path.realpath(self.name)

    def has_own_times(self, status: os.stat_result | None = None) -> bool:
        """Whether a write is sure to show in the timestamps.

        Images such as squashfs, and some other file systems, give a chosen whole second for both.
        """
        status = status or self.status
        whole = status.st_mtime_ns % 1_000_000_000 == 0
        return not (whole and (sys.platform == "win32" or status.st_ctime_ns == status.st_mtime_ns))

    def checksum(self) -> int:
        return content_sum(self.read_at, self.size or 0)

    def stamp(self) -> bytes:
        """What the file looked like when opened; without own times, all its content counts."""
        return self._stamp(self.status, self.head)

    def quick_stamp(self) -> bytes:
        """The stamp, but never of more content than the two ends."""
        return self._stamp(self.status, self.head, quick=True)

    def _stamp(self, status: os.stat_result, head: bytes, quick: bool = False) -> bytes:
        content = head + self.read_at(_END_BYTES, max(status.st_size - _END_BYTES, 0))
        if not (quick or self.has_own_times(status)):
            content += self.checksum().to_bytes(8, "little")
        return STAMP.pack(
            status.st_size,
            status.st_mtime_ns & _MASK,
            status.st_ctime_ns & _MASK,
            status.st_ino & _MASK,
            fingerprint(content),
        )

    def settle(self) -> None:
        """Wait out the clock tick of the last write, so that any later one changes the stamp."""
        written = self.status.st_mtime_ns if sys.platform == "win32" else self.status.st_ctime_ns
        tick = 0.016 if written % 10_000_000 else 2.0  # FAT counts in twos of seconds.
        age = (time.time_ns() - written) / 1e9
        if 0 <= age < tick:
            time.sleep(tick - age)

    def check(self, stamp: bytes) -> None:
        """Raise ChangedError unless the file still has this stamp."""
        if self._stamp(os.fstat(self.fd), self.read_at(_END_BYTES, 0)) != stamp:
            cause = "changed while it was being read. Try again once it is completely written."
            raise ChangedError._about(self.name, cause)

    @contextmanager
    def unchanged(self, stamp: bytes) -> Iterator[None]:
        """Guard a block that reads the file. A change also explains any fault the block met."""
        try:
            yield
        except IdxError:
            self.check(stamp)
            raise
        self.check(stamp)


def absolute(path: StrPath) -> str:
    """A path that outlives a change of directory. abspath would misread ".." after a link."""
    if type(path) is str and path[:1] == "/" == os.sep:
        return path
    name = os.fsdecode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
