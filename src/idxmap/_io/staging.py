"""Several files that appear together or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from idxmap._advice import spelled
from idxmap._errors import IdxError
from idxmap._io.atomic import partial_name
from idxmap._io.files import move
from idxmap._io.output import remove_all, removed_if_terminated, signals_held
from idxmap._types import StrPath


class Stage:
    """A hidden folder, whose content later moves into `folder`."""

    def __init__(self, folder: str, scratch: str, force: bool) -> None:
        self.folder, self.force = folder, force
        self.new, self._old = os.path.join(scratch, "new"), os.path.join(scratch, "old")
        self._displaced: list[str] = []

    def displace(self, name: str, *, folder_too: bool = False) -> None:
        """Have what bears this name removed in the end. That needs `force`."""
        if not os.path.lexists(path := os.path.join(self.folder, name)):
            return
        if os.path.isdir(path) and not folder_too:
            raise IdxError._about(path, "is a folder, where a file is to go. Move it away.")
        if not self.force:
            raise IdxError._about(path, f"already exists. {overwrite_advice()}")
        if name not in self._displaced:
            self._displaced.append(name)

    def claim(self, name: str) -> str:
        """Where to write the file that is to get this name."""
        self.displace(name)
        return os.path.join(self.new, name)

    def _move(self, start: str, end: str, name: str) -> None:
        move(os.path.join(start, name), os.path.join(end, name), os.path.join(self.folder, name))

    def commit(self, missing: list[str]) -> None:
        names = os.listdir(self.new)
        for name in {*names} - {*self._displaced}:  # It may have been made meanwhile.
            self.displace(name)
        moves = [(self.folder, self._old, name) for name in self._displaced]
        moves += [(self.new, self.folder, name) for name in names]
        done = []
        try:
            os.makedirs(self.folder, exist_ok=True)
            os.mkdir(self._old)
            for start, end, name in moves:
                self._move(start, end, name)
                done.append((start, end, name))
        except BaseException:
            for start, end, name in reversed(done):
                self._move(end, start, name)
            for folder in missing:
                with suppress(OSError):
                    os.rmdir(folder)
            raise


def overwrite_advice() -> str:
    return f"Use {spelled('force', True)} to overwrite it."


@contextmanager
def staged(target: StrPath, force: bool) -> Iterator[Stage]:
    """Write into a folder, which need not exist. After a failure, all is as it was."""
    folder = os.path.expanduser(os.fsdecode(target)) or "."
    existing, missing = os.path.realpath(folder), []
    while not os.path.exists(existing) and existing != os.path.dirname(existing):
        missing.append(existing)
        existing = os.path.dirname(existing)
    if not os.path.isdir(existing):
        raise IdxError._about(existing, "is not a folder, so nothing can be written into it.")
    stage = Stage(folder, scratch := partial_name(os.path.join(existing, "idxmap")), force)
    with removed_if_terminated(scratch):
        try:
            os.makedirs(stage.new)
            yield stage
            with signals_held():
                stage.commit(missing)
        except OSError as error:
            if error.errno and str(error.filename).startswith(scratch):  # Not a name to show.
                raise OSError(error.errno, error.strerror, folder) from error
            raise
        finally:
            with signals_held():
                remove_all(scratch)
