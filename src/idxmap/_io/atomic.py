"""Files that get their name only when whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from idxmap._io.files import remove, sync

PARTIAL_SUFFIX = r"\.[0-9a-f]{12}\.part"  # How the names of atomic_write's unfinished files end.


@contextmanager
def atomic_write(path: str, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file that gets its name only when whole.

    Renaming also keeps maps of an older file alive, where truncating it would crash its readers.
    """
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name[:56]}.{os.urandom(6).hex()}.part")
    try:
        with open(partial, "xb") as file:  # Unlike mkstemp, this follows the umask.
            yield file
            if durable:
                file.flush()
                sync(file.fileno())
        os.replace(partial, path)
    except BaseException as error:
        remove(partial)
        if isinstance(error, OSError) and error.errno and error.filename in (None, partial):
            raise OSError(error.errno, error.strerror, path) from error
        raise
