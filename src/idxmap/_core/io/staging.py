"""Several files that appear in a folder together, and replace others only when all are whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from idxmap._core.advice import spelled
from idxmap._core.errors import IdxError
from idxmap._core.io.atomic import check_replaceable, copy_access, partial_name, rename
from idxmap._core.io.files import NO_ROOM, remove
from idxmap._core.io.paths import local_path
from idxmap._core.types import StrPath


def overwrite_advice() -> str:
    return f"Use {spelled('force', True)} to overwrite it."


class Stage:
    """Files are written into the hidden folder `new`, and move into `folder` in the end.

    Names are relative to these two, and may have subfolders.
    """

    def __init__(self, folder: str, new: str, force: bool) -> None:
        self.folder = folder
        self.new = new
        self.force = force
        self._displaced: set[str] = set()
        self._claimed: dict[str, int] = {}

    def displace(self, name: str) -> None:
        """Have the file of this name, if there is one, removed or replaced. That needs `force`."""
        path = os.path.join(self.folder, name)
        if not os.path.lexists(path):
            return
        if os.path.isdir(path):
            raise IdxError._about(path, "is a folder, where a file is to go. Move it away.")
        if not self.force:
            raise IdxError._about(path, f"already exists. {overwrite_advice()}")
        check_replaceable(path)
        self._displaced.add(os.path.normpath(name))

    def claim(self, name: str) -> str:
        """Return where to write the file that is to get this name. Files arrive in this order."""
        self.displace(name)
        self._claimed.setdefault(name, len(self._claimed))
        return os.path.join(self.new, name)

    def _new_names(self, subfolder: str = "") -> Iterator[str]:
        """The new files, and the new folders that can be moved whole."""
        for entry in os.scandir(os.path.join(self.new, subfolder)):
            name = os.path.join(subfolder, entry.name)
            if entry.is_dir() and os.path.isdir(os.path.join(self.folder, name)):
                yield from self._new_names(name)
            else:
                yield name

    def commit(self) -> None:
        targets = {}  # By the path of each arrival. A link stays, and its target is replaced.
        for name in sorted(self._new_names(), key=lambda name: self._claimed.get(name, -1)):
            self.displace(name)  # It may have been made meanwhile.
            self._displaced.discard(name)
            target = os.path.realpath(os.path.join(self.folder, name))
            targets[os.path.join(self.new, name)] = target
        leaving = [os.path.join(self.folder, name) for name in self._displaced]
        for new, target in targets.items():
            if os.path.exists(target):
                copy_access(target, new)
        os.makedirs(self.folder, exist_ok=True)
        _swap(leaving, targets)
        for subfolder in {os.path.dirname(name) for name in self._displaced} - {""}:
            with suppress(OSError):  # Unless it has been emptied.
                os.rmdir(os.path.join(self.folder, subfolder))


def _keep_copy(path: str, backup: str) -> None:
    try:
        os.link(path, backup)
    except OSError:  # Such as on FAT.
        shutil.copy2(path, backup)


def _put_in_place(new: str, target: str) -> None:
    beside = partial_name(target)
    try:
        shutil.move(new, beside)  # A link may lead to another disk.
        rename(beside, target, target)
    finally:
        if os.path.lexists(beside):
            shutil.move(beside, new)


def _swap(leaving: list[str], targets: dict[str, str]) -> None:
    """Put the new files in place, and only then remove the others. A failure puts all back.

    So after a kill, each name has its old file or its new one.
    """
    # Where letter case does not count, or through a link, a new file may get an old one's name.
    arriving = {target.casefold(): target for target in targets.values()}
    backups = {path: partial_name(path) for path in filter(os.path.exists, targets.values())}
    try:
        for path, backup in backups.items():
            _keep_copy(path, backup)
        for new, target in targets.items():
            _put_in_place(new, target)
        for path in leaving:
            same_name = arriving.get(os.path.realpath(path).casefold())
            if os.path.islink(path) or not (same_name and os.path.samefile(path, same_name)):
                backups[path] = partial_name(path)
                rename(path, backups[path], path)
    except BaseException:
        _undo(targets, backups)
        raise
    for backup in backups.values():
        remove(backup)


def _undo(targets: dict[str, str], backups: dict[str, str]) -> None:
    for new, target in targets.items():
        if target not in backups:
            if not os.path.lexists(new):
                shutil.move(target, new)
        elif os.path.lexists(new):  # It has not been replaced.
            remove(backups.pop(target))
    for path, backup in backups.items():
        if os.path.lexists(backup):
            os.replace(backup, path)


def _nearest_existing(folder: str) -> str:
    path = os.path.realpath(folder)
    while not os.path.exists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    if not os.path.isdir(path):
        raise IdxError._about(path, "is not a folder, so nothing can be written into it.")
    return path


@contextmanager
def staged(target: StrPath, force: bool) -> Iterator[Stage]:
    """Write into a folder, which need not exist. After a failure, its files are as they were."""
    folder = local_path(target) or "."
    new = partial_name(os.path.join(_nearest_existing(folder), "idxmap"))
    try:
        os.mkdir(new)
        stage = Stage(folder, new, force)
        yield stage
        stage.commit()
    except OSError as error:
        is_hidden = str(error.filename).startswith(new)  # Not a name to show.
        if error.errno and (is_hidden or (error.errno in NO_ROOM and not error.filename)):
            raise OSError(error.errno, error.strerror, folder) from error
        raise
    finally:
        shutil.rmtree(new, ignore_errors=True)
