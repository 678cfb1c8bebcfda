"""The kinds of source that an import takes, each with the reader that is imported for it."""

import os
import re
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from idxmap._core.errors import FormatError
from idxmap._core.format.read import peek_header
from idxmap._core.format.write import checked_array
from idxmap._core.io.files import not_found
from idxmap._exchange.arrays import lazy_array
from idxmap._exchange.records import Job
from idxmap._exchange.tables.files import shards_in

# OpenDocument and newer Excel files are zips, which their first member tells from others.
_WORKBOOK = rb"PK\x03\x04.{26}(\[Content_Types]|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0"


def _starts_with(pattern: bytes, path: str) -> bool:
    with open(path, "rb") as file:
        return bool(re.match(pattern, file.read(64), re.DOTALL))


# What a source holds, how to know it, and its reader. A reader takes the job and the path, and
# returns a dict. The first that is not empty is taken.
_FORMATS: list[tuple[str, Callable[[str], object], str]] = [
    ("tables", shards_in, "tables.parquet:read_parquet"),
    ("pictures", os.path.isdir, "pictures.reading:read_folder"),
    ("tables", partial(_starts_with, b"PAR1"), "tables.parquet:read_parquet"),
    ("tables", partial(_starts_with, _WORKBOOK), "tables.workbook:read_workbook"),
    ("arrays", peek_header, "arrays:read_idx"),
    ("arrays", os.path.isfile, "arrays:read_numpy"),
    ("tables", os.path.isfile, "tables.csv_file:read_csv"),
]


def read(job: Job, name: str, source: Any) -> tuple[str, dict[Any, Any]]:
    """Return the kind of content, and a LazyArray by key, or a Table or a Part by split."""
    if not isinstance(source, str):
        return "arrays", {"": lazy_array(name, checked_array(name, source))}
    if not os.path.exists(name):
        raise not_found(name)
    if os.path.isfile(name) or os.path.isdir(name):
        for holds, matches, reader in _FORMATS:
            if matches(name) and (contents := resolve_name(f"{__package__}.{reader}")(job, name)):
                return holds, contents
    cause = "is a pipe or a device, but may have to be read twice. Save it as a file first."
    raise FormatError._about(name, cause)
