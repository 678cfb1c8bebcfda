"""Gives pictures the labels of the rows that name them."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import compress

import numpy as np

from idxmap._core.advice import spelled
from idxmap._core.errors import DatasetError
from idxmap._core.types import Array
from idxmap._dataset.naming.names import split_in
from idxmap._exchange.records import Job, Part, listed
from idxmap._exchange.tables.columns import Columns
from idxmap._exchange.tables.table import LABEL_NAME, Table, named_like_pixels

_MAX_STEPS = 3  # Of a path, as in "train/cat/1.png".
_COUNTER_NAME = re.compile(r"|unnamed: 0.*|index|idx|row|#|.*level_0_*", re.IGNORECASE)
_NAMES_ADVICE = "Give each picture one row and a name of its own, or import each split by itself."


def _path_endings(path: str) -> list[str]:
    """Return "a/b/1.png", "b/1.png" and "1.png"."""
    steps = path.replace("\\", "/").split("/")[-_MAX_STEPS:]
    return ["/".join(steps[start:]) for start in range(len(steps))]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.casefold())


class _Pictures:
    """Finds pictures by the last steps of their paths, with or without the ending."""

    def __init__(self, files: list[str]) -> None:
        self._exact = defaultdict(list)
        self._folded = defaultdict(list)
        for at, path in enumerate(files):
            for form in {*_path_endings(path), *_path_endings(os.path.splitext(path)[0])}:
                self._exact[form].append(at)
                self._folded[_folded(form)].append(at)
        self._folders = set(map(posixpath.dirname, self._folded))

    def named(self, cell: object) -> list[int]:
        # The table may come from another place. But "train/1.png" never means "test/1.png".
        endings = _path_endings(str(cell))
        name = next(end for end in endings if posixpath.dirname(_folded(end)) in self._folders)
        return self._exact.get(name) or self._folded.get(_folded(name), [])


def _column_of_names(table: Table, pictures: _Pictures) -> int:
    named = cache(pictures.named)

    def rank(column: int) -> tuple[bool, bool, bool, int]:
        """Numbers that count the rows, or measure something, also "name" 0.png and 1.png."""
        found = [own[0] for own in filter(None, map(named, table.cells(column).tolist()))]
        count = len(set(found))
        is_text = count > 0 and column in table.text_columns()
        seldom_repeats = 2 * count > len(found)
        return is_text, seldom_repeats, not _COUNTER_NAME.fullmatch(table.heading(column)), count

    columns = set(range(table.width)) - named_like_pixels(table.header) - table.named(LABEL_NAME)
    return max(sorted(columns), key=rank, default=0)


def _row_of_each(table: Table, names: list[str], pictures: _Pictures, files: list[str]) -> Array:
    """Return the row of each picture, or -1."""
    rows = np.full(len(files), -1)
    for row, name in enumerate(names):
        found = pictures.named(name)
        if len(found) > 1:
            cause = f"{name!r} may mean {files[found[0]]!r} or {files[found[1]]!r}."
            raise DatasetError._about(table.name, f"{cause} {_NAMES_ADVICE}")
        if (rows[found] >= 0).any():
            cause = f"has several rows for {files[found[0]]!r}."
            raise DatasetError._about(table.name, f"{cause} {_NAMES_ADVICE}")
        rows[found] = row
    return rows


def _leave_out(job: Job, table: Table, names: list[str], files: list[str]) -> None:
    """Count the rows and the pictures that have no partner. That is an error, unless asked for."""
    kinds = {"rows that name no picture": names, "pictures that have no row": files}
    if job.options.skip_unmatched:
        for kind, found in kinds.items():
            job.leave_out(f"{kind} ({len(found)})", found)
    elif names or files:
        cause = "; ".join(f"{kind}: {len(found)}" for kind, found in kinds.items())
        examples = listed([*names[:3], *files[:3]])
        advice = f"Mend the table, or leave them out with {spelled('skip_unmatched', True)}."
        raise DatasetError._about(table.name, f"{cause}. Among them: {examples}. {advice}")


def _has_classes(part: Part) -> bool:
    return bool(part.labels and np.ptp(part.labels.values))


def _leave_unlabelled(job: Job, table: Table, part: Part) -> None:
    """Keep a split that the table does not speak of, if the caller wants that."""
    given = job.options.split
    is_written = given is None or split_in(given) == part.split
    if is_written and (_has_classes(part) or not job.options.skip_unmatched):
        advice = "Import each split by itself, with its own labels."
        if not _has_classes(part):
            advice += f" If it has none, pass {spelled('skip_unmatched', True)}."
        cause = f"names no picture of the split {part.split!r}."
        raise DatasetError._about(table.name, f"{cause} {advice}")
    part.labels = None


def join_by_name(job: Job, parts: list[Part], table: Table) -> None:
    files = [f"{part.images.name}/{path}" for part in parts for path in part.files]
    pictures = _Pictures(files)
    column = _column_of_names(table, pictures)
    names = list(map(str, table.cells(column).tolist()))
    rows = _row_of_each(table, names, pictures, files)
    unmatched_names = list(compress(names, ~np.isin(np.arange(table.count), rows)))
    table.require_decoded(unmatched_names)
    if len(unmatched_names) == table.count:
        cause = f"has no column that names pictures such as {files[0]!r}."
        raise DatasetError._about(table.name, f"{cause} {_NAMES_ADVICE}")
    columns = Columns(job, table, job.options.label_column)
    columns.others.discard(column)
    columns.find_labels(any(map(_has_classes, parts)))
    unmatched_files: list[str] = []
    for part in parts:
        own, rows = np.split(rows, [len(part.files)])
        has_row = own >= 0
        if has_row.any():
            unmatched_files += compress(part.files, ~has_row)
            part.files = list(compress(part.files, has_row))
            part.images = part.images.rows(has_row)
            if part.labels:  # Those of the folders stay, if the table has none.
                part.labels = part.labels._replace(values=part.labels.values[has_row])
            columns.label(part, own[has_row])
        else:
            _leave_unlabelled(job, table, part)
    _leave_out(job, table, unmatched_names, unmatched_files)
