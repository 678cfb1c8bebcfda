"""The kinds of source that an import takes, each with the reader that is imported for it."""

import os
import re
from collections.abc import Callable
from functools import partial
from itertools import filterfalse
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

from idxmap._core.advice import either, in_python
from idxmap._core.errors import DatasetError, FormatError
from idxmap._core.format.containers import Unpacked
from idxmap._core.format.diagnose import START_BYTES, foreign_format
from idxmap._core.format.npy import map_npy
from idxmap._core.format.read import peek_header
from idxmap._core.format.write import checked_array
from idxmap._core.io.clutter import is_clutter
from idxmap._core.io.files import not_found, read_fully
from idxmap._core.load import load
from idxmap._exchange.arrays import lazy_array, open_npz
from idxmap._exchange.records import Job, LazyArray, Part
from idxmap._open.open_dataset import is_transposed

# OpenDocument and newer Excel files are zips, which their first member tells from others.
_WORKBOOK = rb"PK\x03\x04.{26}(\[Content_Types]|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0"
_PICTURE_ENDINGS = (".png", ".jpg", ".jpeg")


class ReadRequest(NamedTuple):
    """What every reader is given. It returns a dict, which is empty for another kind of source."""

    job: Job
    source: Any
    role: Literal["images", "labels"]

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else self.role


def _starts_with(pattern: bytes, path: str) -> bool:
    with open(path, "rb") as file:
        return bool(re.match(pattern, file.read(64), re.DOTALL))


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


def read_pictures(request: ReadRequest) -> dict[str | None, Part]:
    job, path, role = request
    if role == "labels":
        cause = "expected labels, found a folder. Give the table or array by its own path."
        raise DatasetError._about(path, cause)
    from idxmap._exchange.pictures.reading import read_folder

    if not job.has_second_file:
        job.options.allow_only(path, "a folder of pictures", "size", "color")
    return {part.split: part for part in read_folder(job, path)}


def read_idx(request: ReadRequest) -> dict[str, LazyArray]:
    if not request.job.has_second_file:
        advice = either("use `idxmap convert` to pack it", in_python("open it with Dataset"))
        raise FormatError._about(request.name, f"is an IDX file already. {advice}")
    array = load(request.name, dtype="native", cache=False)
    if array.ndim > 2 and is_transposed(Path(request.name)):
        array = array.swapaxes(1, 2)
    return {"": lazy_array(request.name, array)}


def read_numpy(request: ReadRequest) -> dict[str, LazyArray]:
    job, path, _ = request
    array = map_npy(path)
    return open_npz(job, path) if array is None else {"": lazy_array(path, array)}


# What a source holds, how to know it, and its reader. The first that finds something is taken.
_FORMATS: list[tuple[str, Callable[[str], object], str]] = [
    ("tables", shards_in, "tables.parquet:read_parquet"),
    ("pictures", os.path.isdir, "formats:read_pictures"),
    ("tables", partial(_starts_with, b"PAR1"), "tables.parquet:read_parquet"),
    ("tables", partial(_starts_with, _WORKBOOK), "tables.workbook:read_workbook"),
    ("arrays", peek_header, "formats:read_idx"),
    ("arrays", os.path.isfile, "formats:read_numpy"),
    ("tables", os.path.isfile, "tables.csv_file:read_csv"),
]


def read(request: ReadRequest) -> tuple[str, dict[Any, Any]]:
    """Return the kind of content, and a LazyArray by key, or a Table or a Part by split."""
    name = request.name
    if not isinstance(request.source, str):
        return "arrays", {"": lazy_array(name, checked_array(name, request.source))}
    if not os.path.exists(name):
        raise not_found(name)
    if os.path.isfile(name) or os.path.isdir(name):
        for holds, matches, reader in _FORMATS:
            if matches(name) and (contents := resolve_name(f"{__package__}.{reader}")(request)):
                return holds, contents
    cause = "is a pipe or a device, but may have to be read twice. Save it as a file first."
    raise FormatError._about(name, cause)
