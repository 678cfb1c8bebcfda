"""A file that is being loaded, and the stamp by which a change to it is noticed."""

import os
import stat
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from idxmap._core.advice import either, in_python
from idxmap._core.errors import ChangedError, FormatError, IdxError
from idxmap._core.io.files import READ_ONLY, fast_zlib, not_found, read_at
from idxmap._core.types import StrPath
from idxmap._native.header import fingerprint

if sys.platform == "linux":
    import fcntl

# Size, mtime, ctime, inode, hash of both ends. No device number: a reboot can change it.
STAMP = struct.Struct("<5Q")
_END_BYTES = 264  # Holds the longest header NumPy can use, and a container's closing checksum.
_MASK = 2**64 - 1
_READ_BYTES = 1 << 18
_F_GET_SEALS = 1034  # Linux's number. Conda's builds of Python do not have the name.


def _folder_error(name: str) -> IdxError:
    advice = either("name a file inside it", in_python("use open_dataset for a folder"))
    return FormatError._about(name, f"this is a folder, not a file. {advice}")


def _times_show_mapped_writes(fd: int) -> bool:
    """Whether a write through a map moves the file's times, once its pages are clean."""
    if sys.platform == "linux":
        try:
            fcntl.fcntl(fd, _F_GET_SEALS)  # Only tmpfs has seals, and it never notices.
        except OSError:
            return True
    return False


class Source:
    """A path opened once, so that every check and the data concern the same file.

    `head` holds the first bytes of a regular file. `size` is None for a pipe or a device.
    `is_plain` says that it is uncompressed, if it is IDX at all.
    """

    __slots__ = ("fd", "head", "is_plain", "name", "size", "status")

    def __init__(self, path: StrPath) -> None:
        self.name = path if type(path) is str else os.fsdecode(path)
        try:
            self.fd = os.open(self.name, READ_ONLY)
        except FileNotFoundError:
            raise not_found(self.name) from None
        except PermissionError:
            if os.path.isdir(self.name):  # Windows does not open folders.
                raise _folder_error(self.name) from None
            raise
        try:
            self.status = status = os.fstat(self.fd)
            self.size: int | None = None
            self.head = b""
            if stat.S_ISREG(status.st_mode):
                self.size = status.st_size
                self.head = read_at(self.fd, _END_BYTES, 0)
            elif stat.S_ISDIR(status.st_mode):
                raise _folder_error(self.name)
        except BaseException:
            os.close(self.fd)
            raise
        self.is_plain = self.head[:2] == b"\0\0"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def real_path(self) -> str:
        """The file's absolute path, with links resolved."""
        if sys.platform == "linux":
            try:  # One system call, where realpath makes one for each folder.
                return os.readlink(f"/proc/self/fd/{self.fd}")
            except OSError:
                pass
        return os.path.realpath(self.name)

    def has_frozen_times(self) -> bool:
        """Whether both times are one whole second, as for every version of a file on squashfs."""
        if self.status.st_mtime_ns % 1_000_000_000:
            return False
        return sys.platform == "win32" or self.status.st_ctime_ns == self.status.st_mtime_ns

    def times_show_writes(self) -> bool:
        """Whether any write is sure to move the timestamps, once the file has settled."""
        if self.has_frozen_times():
            return False
        # Nobody edits a compressed file through a map.
        return not self.is_plain or _times_show_mapped_writes(self.fd)

    def checksum(self) -> int:
        """64 bits from the whole content. A CRC-32 alone would cancel against gzip's own."""
        crc = 0
        adler = 1
        for offset in range(0, self.status.st_size, _READ_BYTES):
            data = read_at(self.fd, _READ_BYTES, offset)
            crc = fast_zlib.crc32(data, crc)
            adler = fast_zlib.adler32(data, adler)
        return crc << 32 | adler

    def ends(self) -> bytes:
        """The first and the last bytes."""
        return self.head + read_at(self.fd, _END_BYTES, max(self.status.st_size - _END_BYTES, 0))

    def stamp(self, quick: bool = False) -> bytes:
        """What the file looked like when it was opened.

        Where its times cannot be relied on, all of its content counts, unless `quick` is true.
        """
        status = self.status
        content = self.ends()
        if not quick and not self.times_show_writes():
            content += self.checksum().to_bytes(8, "little")
        return STAMP.pack(
            status.st_size,
            status.st_mtime_ns & _MASK,
            status.st_ctime_ns & _MASK,
            status.st_ino & _MASK,
            fingerprint(content),
        )

    def settle(self) -> None:
        """Make sure that any later write changes the stamp."""
        if sys.platform == "linux" and self.is_plain:
            with suppress(OSError):  # A write through a map shows only if its page was clean.
                os.fdatasync(self.fd)
        # A second write within the same tick of the clock would leave the times as they are.
        written = self.status.st_mtime_ns if sys.platform == "win32" else self.status.st_ctime_ns
        tick = 0.016 if written % 10_000_000 else 2.0  # FAT counts in twos of seconds.
        age = (time.time_ns() - written) / 1e9
        if 0 <= age < tick:
            time.sleep(tick - age)

    @contextmanager
    def raising_if_changed(self, stamp: bytes | None = None) -> Iterator[None]:
        """Raise ChangedError after the block if the file was written since it was opened.

        With the `stamp` from before, that includes writes that its times do not show.
        """
        try:
            yield
        except IdxError:
            self._check_unchanged(stamp)  # A change explains whatever fault the block met.
            raise
        self._check_unchanged(stamp)

    def _check_unchanged(self, stamp: bytes | None) -> None:
        now = os.fstat(self.fd)
        fields = "st_size", "st_mtime_ns", "st_ctime_ns"
        was_written = any(getattr(now, field) != getattr(self.status, field) for field in fields)
        if was_written or (stamp and stamp != self.stamp()):
            cause = "changed while it was being read. Try again once it is completely written."
            raise ChangedError._about(self.name, cause)


def absolute(path: StrPath) -> str:
    """A path that outlives a change of directory. abspath would misread ".." after a link."""
    if type(path) is str and path[:1] == "/" == os.sep:
        return path
    name = os.fsdecode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)


def require_reopenable(path: str) -> None:
    mode = os.stat(path).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
        raise IdxError._about(path, "is a pipe, which can be read only once. Save it as a file.")
