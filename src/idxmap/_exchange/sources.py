"""Gives a source to the reader of its kind, and joins it with the labels in a second one."""

import os
from collections import Counter

import numpy as np

from idxmap._advice import either, in_python
from idxmap._dataset.notes import notes_name, read_notes
from idxmap._discover import is_clutter, parse_name
from idxmap._errors import DatasetError, FormatError, IdxError
from idxmap._exchange.arrays import array_labels, array_part, npz_parts, open_npz, stored
from idxmap._exchange.columns import Columns
from idxmap._exchange.export_notes import table_notes
from idxmap._exchange.labels import as_number
from idxmap._exchange.records import Job, Labels, Part, Stored
from idxmap._exchange.table import LABEL_NAME, Table, named_like_pixels
from idxmap._format.containers import Unpacked, read_fully
from idxmap._format.diagnose import foreign_format
from idxmap._format.npy import map_npy
from idxmap._format.read import peek_header
from idxmap._format.write import checked_array
from idxmap._load import load
from idxmap._types import Array

_START_BYTES = 1 << 18


def _shards(top: str) -> list[str]:
    """Return the Parquet files under a folder, unless they lie among more files of other kinds."""
    shards = []
    pictures = 0
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if not is_clutter(name)]
        names = [name for name in names if not is_clutter(name)]
        shards += [os.path.join(folder, name) for name in names if name.endswith(".parquet")]
        pictures += sum(name.lower().endswith((".png", ".jpg", ".jpeg")) for name in names)
    return shards if len(shards) >= pictures else []


def _start_of(path: str) -> bytes:
    """Return how a file's content begins. Refuse a file that is known to be no table."""
    with open(path, "rb") as file, Unpacked(file, path) as inside:
        start = read_fully(inside, _START_BYTES)
    if start.startswith(b"PAR1") and not inside.compression:
        return start
    if kind := foreign_format(start):
        raise FormatError._about(path, f"is {kind}")
    return start


def _arrays(job: Job, name: str, source: object) -> dict[str, Stored]:
    """Return the arrays of a source by their keys, which is "" for a lone one; or none."""
    if not isinstance(source, str):
        return {"": stored(name, checked_array(name, source))}  # type: ignore[arg-type]
    os.stat(source)
    if os.path.isdir(source):
        return {}
    if not os.path.isfile(source):
        cause = "is a pipe or a device, but may have to be read twice. Save it as a file first."
        raise FormatError._about(source, cause)
    array = load(source, cache=False) if peek_header(source) else map_npy(source)
    return open_npz(job, source) if array is None else {"": stored(source, array)}


def _tables(job: Job, path: str, has_images: bool) -> dict[str | None, Table]:
    """Return the table of each split; or none, for a folder without any."""
    shards = _shards(path) if os.path.isdir(path) else [path]
    starts = [_start_of(shard) for shard in shards]
    if not shards:
        return {}
    if os.path.isdir(path) or starts[0].startswith(b"PAR1"):
        from idxmap._exchange.parquet import read_parquet

        return read_parquet(job, shards, has_images)
    from idxmap._exchange.csv_file import read_csv

    return {None: read_csv(job, path, starts[0])}


def read_images(job: Job, source: object) -> list[Part]:
    name = source if isinstance(source, str) else "images"
    if name is source and not job.has_second_file and os.path.isfile(name) and peek_header(name):
        advice = either("use `idxmap convert` to pack it", in_python("open it with Dataset"))
        raise FormatError._about(name, f"is an IDX file already. {advice}")
    if arrays := _arrays(job, name, source):
        job.options.allow_only(name, "an array", "shape", "label_column")
        return [array_part(job, None, arrays[""])] if "" in arrays else npz_parts(job, name, arrays)
    tables = _tables(job, name, has_images=True)
    if not tables:
        from idxmap._exchange.pictures import read_folder

        if not job.has_second_file:
            job.options.allow_only(name, "a folder of pictures", "size", "color")
        return read_folder(job, name)
    parts = []
    options = job.options
    for split, table in tables.items():
        if not table.has_pictures:
            options.allow_only(name, "a table", "shape", "label_column")
        notes = table_notes(name, table) if os.path.isfile(name) else None
        is_export = notes is not None and table.width == np.prod(notes.shape) + 1
        if notes and is_export and options.shape in (None, notes.shape):
            table.dtype = notes.dtype.newbyteorder("=")
            job.options = options._replace(shape=notes.shape)
        elif not table.count:
            raise FormatError._about(name, "has a header, but no rows.")
        wanted = "none" if job.has_second_file else options.label_column
        parts.append(Columns(job, table, wanted).part(split))
        parts[-1].notes = notes
    return parts


def _rows_by_name(table: Table, files: list[str]) -> tuple[int, dict[int, list[int]]]:
    """Return the column that names the most pictures, and the rows of each picture in it."""
    forms = [_forms_of(path) for path in files]
    counts = Counter(form for own in forms for form in own)
    pictures = {form: at for at, own in enumerate(forms) for form in own if counts[form] == 1}
    found: dict[int, dict[int, list[int]]] = {}
    for column in set(range(table.width)) - set(named_like_pixels(table.header)):
        if not LABEL_NAME.fullmatch(table.heading(column)):
            found[column] = {}
            for row, cell in enumerate(table.cells(column).tolist()):
                known = [form for form in _tails(str(cell)) if form in pictures]
                if known:
                    found[column].setdefault(pictures[known[0]], []).append(row)
    # Rows that are counted from 0 also "name" the files 0.png, 1.png and so on.
    ranks = {at: (len(found[at]), table.is_text(at), bool(table.heading(at)), -at) for at in found}
    best = max(ranks, key=ranks.__getitem__, default=0)
    return best, found.get(best, {})


def _tails(path: str) -> list[str]:
    """Return "a/b/1.png", "b/1.png" and "1.png"."""
    steps = path.replace("\\", "/").split("/")
    return ["/".join(steps[start:]) for start in range(len(steps))]


def _forms_of(path: str) -> set[str]:
    return {*_tails(path)[-3:], *_tails(os.path.splitext(path)[0])[-3:]}


def _take_rows(part: Part, labels: Labels | None, splits: Array | None, rows: Array) -> None:
    if labels:
        lines = None if labels.lines is None else labels.lines[rows]
        part.labels = labels._replace(values=labels.values[rows], lines=lines)
    if splits is not None:
        part.row_splits = splits[rows]


def _unmatched(table: Table, path: str, fault: str) -> IdxError:
    advice = "Give each picture one row and a name of its own, or import each split by itself."
    return DatasetError._about(table.name, f"{fault} {path!r}. {advice}")


def _join_by_name(job: Job, parts: list[Part], table: Table) -> None:
    files = [path for part in parts for path in part.files]
    column, rows_of = _rows_by_name(table, files)
    if not rows_of:
        raise _unmatched(table, files[0], "has no column that names pictures such as")
    columns = Columns(job, table, job.options.label_column)
    columns.others.remove(column)
    labels, splits = columns.only_labels()
    start = 0
    for part in parts:
        found = [rows_of.get(at, []) for at in range(start, start + len(part.files))]
        start += len(found)
        if any(found):  # A split that the table does not speak of has no labels.
            for path, rows in zip(part.files, found, strict=True):
                if len(rows) != 1:
                    raise _unmatched(table, path, f"has {len(rows)} rows for")
            _take_rows(part, labels, splits, np.array(found)[:, 0])
    if table.count > len(rows_of):
        job.leave_out("rows that name no picture", [str(table.count - len(rows_of))])


def _require_same_order(part: Part, table: Table) -> None:
    for heading, ids in table.ids().items():
        own = part.ids.get(heading, ids)
        if set(own) == set(ids) and own.tolist() != ids.tolist():
            cause = f"has its {heading!r} in another order than the images. Sort both by it."
            raise DatasetError._about(table.name, cause)


def add_labels(job: Job, parts: list[Part], source: object) -> None:
    """Match a table with pictures by their file names, and anything else by position."""
    name = source if isinstance(source, str) else "labels"
    for part in parts:
        if part.labels and not part.files:
            job.leave_out("other labels", [part.labels.origin])
        part.labels = None
    arrays = _arrays(job, name, source)
    named = [array for key, array in arrays.items() if parse_name(key).role == "labels"]
    found = [*(named or arrays.values() or _tables(job, name, has_images=False).values())]
    if len(found) != 1:
        raise DatasetError._about(name, f"expected one list of labels, found {len(found)}.")
    table = found[0]
    if isinstance(table, Table) and table.width > 1 and parts[0].files:
        _join_by_name(job, parts, table)
        return
    if len(parts) > 1:
        cause = "cannot be matched with several splits. Import each split with its own labels."
        raise DatasetError._about(name, cause)
    if isinstance(table, Table):
        _require_same_order(parts[0], table)
        labels, splits = Columns(job, table, job.options.label_column).only_labels()
    else:
        labels = array_labels(table)
        splits = None
        notes = read_notes(notes_name(name)) if name is source and peek_header(name) else None
        if notes:
            labels = labels._replace(classes=notes.classes_for(labels.values))
    if labels is None:
        return
    count = parts[0].images.shape[0]
    rows = np.arange(len(labels.values))
    if len(rows) == count + 1 and isinstance(table, Table) and not table.header:
        first, *rest = labels.values.tolist()
        if as_number(str(first)) is None and first not in rest:  # A name above other names.
            job.leave_out("a header", [repr(first)])
            rows = rows[1:]
    if len(rows) != count:
        cause = f"expected a label for each of {count} images, found {len(rows)}."
        raise DatasetError._about(name, f"{cause} If it has a header, make that 'label'.")
    _take_rows(parts[0], labels, splits, rows)
