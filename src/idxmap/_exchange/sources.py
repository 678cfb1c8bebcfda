"""Turns what a source holds into images, and joins them with the labels in a second one."""

import math
import os
import re

import numpy as np

from idxmap._core.advice import spelled
from idxmap._core.errors import DatasetError, FormatError
from idxmap._core.format.read import peek_header
from idxmap._dataset.naming.names import parse_name
from idxmap._dataset.notes import notes_name, read_notes
from idxmap._exchange.arrays import array_labels, array_part, leave_out_arrays, npz_parts
from idxmap._exchange.export.notes import table_notes
from idxmap._exchange.formats import read
from idxmap._exchange.records import Job, Labels, LazyArray, Part, listed
from idxmap._exchange.tables.columns import Columns
from idxmap._exchange.tables.matching import join_by_name
from idxmap._exchange.tables.table import Table


def _table_part(job: Job, name: str, split: str | None, table: Table) -> Part:
    options = job.options
    if not table.has_pictures:
        options.allow_only(name, "a table", "shape", "label_column")
    notes = table_notes(name, table) if os.path.isfile(name) else None
    is_export = notes is not None and table.width == math.prod(notes.shape) + 1
    if notes and is_export and options.shape in (None, notes.shape):
        table.dtype = notes.dtype.newbyteorder("=")
        job.options = options._replace(shape=notes.shape)
    elif not table.count:
        raise FormatError._about(name, "has a header, but no rows.")
    wanted = "none" if job.has_second_file else options.label_column
    part = Columns(job, table, wanted).part(split)
    part.notes = notes
    return part


def read_images(job: Job, source: object) -> list[Part]:
    name = source if isinstance(source, str) else "images"
    holds, contents = read(job, name, source)
    if not job.has_second_file:
        job.refuse_unused_encoding(name)
    if holds == "pictures":
        return list(contents.values())
    if holds == "tables":
        return [_table_part(job, name, split, table) for split, table in contents.items()]
    job.options.allow_only(name, "an array", "shape", "label_column")
    if "" in contents:
        return [array_part(job, None, contents[""])]
    return npz_parts(job, name, contents)


def _require_same_order(part: Part, table: Table) -> None:
    for heading, ids in table.ids().items():
        own = part.ids.get(heading, ids)
        if set(own) == set(ids) and own.tolist() != ids.tolist():
            cause = f"has its {heading!r} in another order than the images. Sort both by it."
            raise DatasetError._about(table.name, cause)


def _require_numbered(name: str, files: list[str]) -> None:
    """Pictures have an order that a list of labels can follow only if their names count them."""
    numbers = [re.findall(r"\d+", os.path.basename(path)) for path in files]
    counts = (np.diff(np.array(place, float)) == 1 for place in zip(*numbers, strict=False))
    if len(files) > 1 and not any(map(all, counts)):
        cause = f"has no file names, and {listed(files[:3])} are not numbered one by one."
        advice = "So the order is unknown: give a table with each picture's name beside its label."
        raise DatasetError._about(name, f"{cause} {advice}")


def _join_by_position(job: Job, part: Part, table: Table) -> None:
    _require_same_order(part, table)
    count = part.images.shape[0]
    if table.count != count:
        cause = f"expected a label for each of {count} images, found {table.count}."
        advice = f"If it has a header, name that, as in {spelled('label_column', 'breed')}."
        raise DatasetError._about(table.name, f"{cause} {advice}")
    columns = Columns(job, table, job.options.label_column)
    columns.find_labels()
    columns.label(part, np.arange(count))


def _labels_in(source: object, array: LazyArray) -> Labels:
    """Return an array as labels. Those of an IDX file may have names in its notes."""
    labels = array_labels(array)
    is_idx = isinstance(source, str) and peek_header(source)
    notes = read_notes(notes_name(array.name)) if is_idx else None
    return labels._replace(classes=notes.classes_for(labels.values)) if notes else labels


def add_labels(job: Job, parts: list[Part], source: object) -> None:
    """Match a table with pictures by their file names, and anything else by position."""
    name = source if isinstance(source, str) else "labels"
    job.reads_labels = True
    for part in parts:
        if part.labels and not part.files:
            job.leave_out("other labels", [part.labels.origin])
    holds, contents = read(job, name, source)
    job.refuse_unused_encoding(name)
    keys = [key for key in contents if parse_name(str(key)).role == "labels"] or list(contents)
    if len(keys) != 1:
        raise DatasetError._about(name, f"expected one list of labels, found {len(keys)}.")
    content = contents[keys[0]]
    if holds == "tables" and content.width > 1 and parts[0].files:
        join_by_name(job, parts, content)
        return
    if len(parts) > 1:
        cause = "cannot be matched with several splits. Import each split with its own labels."
        raise DatasetError._about(name, cause)
    _require_numbered(name, parts[0].files)
    if holds == "tables":
        _join_by_position(job, parts[0], content)
    else:
        others = {key: array for key, array in contents.items() if array is not content}
        leave_out_arrays(job, name, others, [content])
        parts[0].labels = _labels_in(source, content)
