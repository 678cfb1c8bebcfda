"""Tells who may read a file, and makes files that no others may read. Windows has no such modes."""

import os
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

_ACCESS_LIST = "system.posix_acl_access"
_LIST_ITEM = struct.Struct("<HHI")  # Tag, permissions, id. They follow a version of four bytes.
_OWNER_TAG = 0x01
_OTHERS_TAG = 0x20
_READ = 4
_SEARCH = 1


class Readers(NamedTuple):
    """Who may read besides the owner: nobody, one group, or everyone. Wider ones sort last."""

    mask: int
    group: int = -1

    def include(self, other: "Readers") -> bool:
        return self in (other, EVERYONE) or other == NOBODY

    def shared_with(self, other: "Readers") -> "Readers":
        if self.include(other):
            return other
        return self if other.include(self) else NOBODY


NOBODY = Readers(0o700)
EVERYONE = Readers(0o777)


def _group(status: os.stat_result) -> Readers:
    return Readers(0o770, status.st_gid)


def _list_shuts_someone_out(path: str, permission: int) -> bool:
    """With an access list, the mode shows only the most that a group or a named user may do."""
    if sys.platform == "linux":
        with suppress(OSError):  # Most files have none.
            items = _LIST_ITEM.iter_unpack(os.getxattr(path, _ACCESS_LIST)[4:])
            granted = [bits for tag, bits, _ in items if tag not in (_OWNER_TAG, _OTHERS_TAG)]
            return not all(bits & permission for bits in granted)
    return False


def _surely_permitted(path: str, status: os.stat_result, permission: int) -> Readers:
    if not status.st_mode & permission << 3 or _list_shuts_someone_out(path, permission):
        return NOBODY
    return EVERYONE if status.st_mode & permission else _group(status)


def sure_readers(path: str, status: os.stat_result, seen_from: str) -> Readers:
    """Those who can read the file at a real path, if they can reach the folder `seen_from`."""
    if sys.platform == "win32":
        return EVERYONE
    else:
        readers = _surely_permitted(path, status, _READ)
        reached = os.path.join(os.path.realpath(seen_from), "")
        folder = os.path.dirname(path)
        while readers != NOBODY and not reached.startswith(os.path.join(folder, "")):
            try:
                readers = readers.shared_with(_surely_permitted(folder, os.stat(folder), _SEARCH))
            except OSError:
                return NOBODY
            folder = os.path.dirname(folder)
        return readers


def possible_readers(status: os.stat_result) -> Readers:
    """All whom a file's own mode lets read it."""
    if status.st_mode & _READ:
        return EVERYONE
    return _group(status) if status.st_mode & _READ << 3 else NOBODY


def _drop_access_list(file: str | int) -> None:
    """A new file gets its folder's list, which may name people outside the group."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(file, _ACCESS_LIST)


def set_readers(file: str | int, readers: Readers, mode: int) -> None:
    """Give a file as much of `mode` as is for these readers, as far as this user may."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chmod(file, mode & NOBODY.mask)
            if readers.group >= 0:
                os.chown(file, -1, readers.group)
                _drop_access_list(file)
            os.chmod(file, mode & readers.mask)


def create_for(readers: Readers, path: str, flags: int) -> int:
    """Open a new file that follows the umask, and that no others can open at any moment."""
    fd = os.open(path, flags, 0o666 & readers.mask)
    if readers.group < 0:
        return fd
    # That file has the wrong group, and someone may have opened it. It only shows the umask.
    mode = os.fstat(fd).st_mode
    os.close(fd)
    with suppress(FileNotFoundError):
        os.unlink(path)
    fd = os.open(path, flags, 0o600)
    set_readers(fd, readers, mode)
    return fd
