"""Knows the files of tables, before a library is imported to read them."""

import os
from itertools import filterfalse

from idxmap._core.errors import FormatError
from idxmap._core.format.containers import Unpacked
from idxmap._core.format.diagnose import START_BYTES, foreign_format
from idxmap._core.io.clutter import is_clutter
from idxmap._core.io.files import read_fully

_PICTURE_ENDINGS = (".png", ".jpg", ".jpeg")


def checked_start(path: str) -> bytes:
    """Return how a file's content begins. Refuse a file that is known to be no table."""
    with open(path, "rb") as file, Unpacked(file, path) as inside:
        start = read_fully(inside, START_BYTES)
    is_parquet = start.startswith(b"PAR1") and not inside.compression
    if not is_parquet and (kind := foreign_format(start)):
        raise FormatError._about(path, f"is {kind}")
    return start


def shards_in(top: str) -> list[str]:
    """Return the Parquet files under a folder, unless they lie among more pictures."""
    shards = []
    pictures = 0
    for folder, folders, names in os.walk(top):
        folders[:] = filterfalse(is_clutter, folders)
        for name in filterfalse(is_clutter, names):
            pictures += name.lower().endswith(_PICTURE_ENDINGS)
            if name.endswith(".parquet"):
                shards.append(os.path.join(folder, name))
    return shards if len(shards) >= pictures else []
