"""Writes to a path that a user named, with respect for what is there."""

import errno
import os
import re
import signal
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from idxmap._errors import IdxError, warn
from idxmap._io.atomic import atomic_write, partial_name
from idxmap._io.files import remove

_READER_SECONDS = 2
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_unfinished: dict[str, int] = {}  # With the process that each belongs to, for a fork inherits this.


def remove_all(path: str) -> None:
    """Delete a file or a folder, as far as that is possible. rmtree stops at read-only files."""
    if not remove(path):
        with suppress(OSError):
            if not os.path.islink(path) and not getattr(os.lstat(path), "st_reparse_tag", 0):
                for name in os.listdir(path):
                    remove_all(os.path.join(path, name))
            os.rmdir(path)


def _terminate(number: int, _frame: object) -> None:
    for path, owner in list(_unfinished.items()):
        if owner == os.getpid():
            remove_all(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _swap_handlers(old: object, new: object) -> None:
    if threading.current_thread() is threading.main_thread():  # No other may.
        for number in _SIGNALS:
            if signal.getsignal(number) is old:
                signal.signal(number, new)  # type: ignore[arg-type]


@contextmanager
def removed_if_terminated(path: str) -> Iterator[None]:
    """Delete a file or folder before SIGTERM ends the process, unless the program handles that."""
    _unfinished[path] = os.getpid()
    try:
        _swap_handlers(signal.SIG_DFL, _terminate)
        yield
    finally:
        del _unfinished[path]
        if not _unfinished:
            _swap_handlers(_terminate, signal.SIG_DFL)


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until a few steps that belong together are done."""
    held: list[int] = []
    handlers = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, *_SIGNALS:
                if signal.getsignal(number) is not None:  # One set from C cannot be put back.
                    handlers[number] = signal.signal(number, lambda got, _: held.append(got))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for got in held:
            signal.raise_signal(got)


def _own_descriptor(path: str) -> int | None:
    """The descriptor that a path such as /dev/stdout stands for."""
    for _ in range(40):
        folder, name = os.path.split(path)
        own = rf"/dev/fd|/proc/{os.getpid()}(/task/\d+)?/fd"
        if name.isdecimal() and re.fullmatch(own, os.path.realpath(folder)):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def is_stream(path: str) -> bool:
    """Whether output goes into what is there, rather than replacing it."""
    with suppress(OSError):
        mode = os.stat(path).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or _own_descriptor(path) is not None
    return False


def is_standard_output(path: str) -> bool:
    with suppress(OSError):
        return is_stream(path) and os.path.samestat(os.stat(path), os.fstat(1))
    return False


def _open_stream(path: str) -> BinaryIO:
    if sys.platform == "win32":
        return open(path, "wb")
    else:
        if (fd := _own_descriptor(path)) is not None:  # Opened anew, it would not append.
            return open(os.dup(fd), "wb")
        deadline = time.monotonic() + _READER_SECONDS
        while True:
            try:
                fd = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            except OSError as error:
                if error.errno != errno.ENXIO or not stat.S_ISFIFO(os.stat(path).st_mode):
                    raise
                if time.monotonic() > deadline:
                    cause = "is a pipe that nothing reads. Start its reader first."
                    raise IdxError._about(path, cause) from None
                time.sleep(0.02)
            else:
                os.set_blocking(fd, True)
                return open(fd, "wb")


def _inherit(fd: int, path: str, old: os.stat_result) -> None:
    """Give the new file the old one's owner, mode and access lists, or warn."""
    if sys.platform != "win32":
        for owner in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(OSError):
                os.fchown(fd, *owner)
        with suppress(PermissionError):  # Some file systems have no modes.
            os.fchmod(fd, stat.S_IMODE(old.st_mode))
        if ((new := os.fstat(fd)).st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            warn(path, "its owner or group cannot be kept: the file that replaces it is yours.")
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(path):
                if not name.startswith("user."):  # Those may describe the old content.
                    with suppress(OSError):
                        os.setxattr(fd, name, os.getxattr(path, name))
    if old.st_nlink > 1:
        warn(path, "has other names (hard links), which keep the old content.")


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Write a file that gets its name only when whole; or write into a pipe or a device.

    A link is followed, and a file that may not be written is not replaced either.
    """
    if is_stream(path):
        with _open_stream(path) as file:
            yield file
        return
    real, old = os.path.realpath(path), None
    with suppress(FileNotFoundError):
        old = os.stat(path)
    if old is not None:
        if not stat.S_ISREG(old.st_mode):
            cause = "is a folder, a disk or a socket, which cannot be replaced. Name a file."
            raise IdxError._about(path, cause)
        os.close(os.open(path, os.O_WRONLY))  # Renaming would ask only the folder.
    partial = partial_name(real)
    # Off the main thread no signal can be caught, but a file without a name needs no cleaning up.
    unnamed = threading.current_thread() is not threading.main_thread()
    with (
        removed_if_terminated(partial),
        atomic_write(real, partial=partial, unnamed=unnamed) as file,
    ):
        if old is not None:
            _inherit(file.fileno(), path, old)
        yield file
