"""Reads Parquet files, as Hugging Face and pandas write them."""

import io
import json
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from idxmap._core.errors import DatasetError, FormatError, require_extra
from idxmap._core.format.containers import damaged
from idxmap._core.types import Array
from idxmap._dataset.classes import Classes
from idxmap._dataset.naming.names import split_in
from idxmap._exchange.name_order import sort_key
from idxmap._exchange.options import spelled_with_labels
from idxmap._exchange.records import Job, LazyArray, listed
from idxmap._exchange.tables.files import checked_start, shards_in
from idxmap._exchange.tables.table import LABEL_NAME, Table, named_like_pixels

with require_extra("tables"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_SHARD = re.compile(r"(.+)-\d+-of-(\d+)\b.*")
_IMAGE_NAME = re.compile(r"images?|img|pixels?|pixel_values", re.IGNORECASE)
_BATCH_ROWS = 1024


def _batches(paths: list[str], columns: list[str] | None) -> Iterator[tuple[str, Any]]:
    first = None
    for path in paths:
        checked_start(path)  # A clone may have pointers in place of its shards.
        try:
            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                schema = file.schema_arrow
                first = first or schema
                if not schema.equals(first) or _classes(schema) != _classes(first):
                    cause = f"has other columns or classes than {paths[0]}. Import it by itself."
                    raise DatasetError._about(path, cause)
                yield path, pa.Table.from_batches([], schema)
                for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
                    yield path, batch
        except (pa.ArrowException, OSError) as error:
            raise damaged(path, "Parquet", error) from error


def _classes(schema: Any) -> dict[int, Classes]:
    """Return the classes that Hugging Face has noted, by the number of their column."""
    try:
        features = dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (TypeError, KeyError, ValueError):
        return {}
    classes = {}
    for at, column in enumerate(schema.names):
        match features.get(column):
            case {"names": list(names)} if names:
                classes[at] = Classes(len(names), tuple(map(str, names)))
    return classes


def _is_picture(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return kind in (pa.binary(), pa.large_binary())


def _is_list(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return hasattr(kind, "value_field")


def _path_in(cell: object) -> str:
    """Return the path that Hugging Face notes for a picture."""
    if isinstance(cell, dict):
        return cell.get("path") or ""
    return ""


def _pictures(paths: list[str], column: str) -> Iterator[tuple[str | IO[bytes], str]]:
    row = 0
    for path, batch in _batches(paths, [column]):
        for cell in batch[column].to_pylist():
            content = cell["bytes"] if isinstance(cell, dict) else cell
            file = os.path.join(os.path.dirname(path), _path_in(cell))
            if content is not None:
                yield io.BytesIO(content), f"{path}, index {row}"
            elif os.path.isfile(file):
                yield file, file
            else:
                cause = f"index {row}: the picture is neither in the file nor at {file!r}."
                example = spelled_with_labels("FOLDER", path)
                advice = f"Import the pictures' folder, as in {example}."
                raise FormatError._about(path, f"{cause} {advice}")
            row += 1


def _unnested(path: str, name: str, cells: Any) -> Array:
    """Return a column of numbers, or of lists of them, as an array."""
    kind = cells.type
    cells = getattr(cells, "storage", cells)
    shape = [len(cells)]
    while _is_list(cells.type) and not cells.null_count:
        lengths = cells.value_lengths().unique().to_pylist()
        if len(lengths) != 1:
            break
        shape += lengths
        cells = cells.flatten()
    values: Array = cells.to_numpy(zero_copy_only=False)
    if cells.null_count or values.dtype.kind not in "biuf":
        cause = f"expected as many numbers in each row of the column {name!r}. Mend its gaps."
        raise FormatError._about(path, cause)
    if isinstance(kind, pa.FixedShapeTensorType):
        # Its shape is that of the stored values, and its permutation leads to the intended axes.
        axes = np.array(kind.permutation or range(len(kind.shape)), int)
        return values.reshape(shape[0], *kind.shape).transpose(0, *(axes + 1))
    return values.reshape(shape)


def _lists(paths: list[str], column: str, count: int) -> LazyArray:
    def pieces() -> Iterator[Array]:
        shapes = set()
        for path, batch in _batches(paths, [column]):
            if len(batch):
                piece = _unnested(path, column, batch[column])
                shapes.add(piece.shape[1:])
                if len(shapes) > 1:
                    cause = f"the images in {column!r} differ in size. Give them all the same."
                    raise FormatError._about(path, cause)
                yield piece

    first = next(pieces())
    return LazyArray(paths[0], first.dtype, (count, *first.shape[1:]), pieces)


def _read_table(job: Job, paths: list[str]) -> tuple[Table, str | None]:
    """Return the shards as one table, and the name of its column of pictures if it has one."""
    schema = next(_batches(paths, []))[1].schema
    # Of several columns that may hold the images, one that is named so goes first.
    fields = sorted(schema, key=lambda field: not _IMAGE_NAME.fullmatch(field.name))
    pictures = [field.name for field in fields if _is_picture(field.type)]
    lists = [field.name for field in fields if _is_list(field.type)]
    nested = [field.name for field in fields if field.type.num_fields] + pictures + lists
    for name in filter(LABEL_NAME.fullmatch, nested):
        raise DatasetError._about(paths[0], f"expected one label in each row of {name!r}.")
    packed = (pictures + lists)[:1]
    if len(pictures or lists) > 1 and not (job.reads_labels or _IMAGE_NAME.fullmatch(packed[0])):
        cause = f"several columns may hold the images: {listed(pictures or lists)}."
        raise DatasetError._about(paths[0], f"{cause} Name one of them 'image'.")
    job.leave_out("columns", sorted(set(nested) - set(packed)))
    unread = set(nested)
    if job.reads_labels:  # The pictures' paths match a table of labels with their files.
        unread -= set(pictures)
    header = ["" if name in unread else name for name in schema.names]
    pixels = named_like_pixels(header)
    table = Table(job, paths[0], header, len(header), set(range(len(header))) - pixels)
    table.classes = _classes(schema)
    if {schema.field(at).type for at in pixels} == {pa.bool_()}:
        table.dtype = np.dtype(bool)
    for path, batch in _batches(paths, list(filter(None, header))):
        numbers = np.zeros((len(batch), len(header)), order="F")
        texts = {}
        for at, name in enumerate(header):
            if at in pixels and len(batch):
                numbers[:, at] = _unnested(path, name, batch[name])
            else:
                cells = batch[name].to_pylist() if name else [None] * len(batch)
                if name in pictures:
                    cells = list(map(_path_in, cells))
                texts[at] = ["" if cell is None else str(cell) for cell in cells]
        table.add(numbers, texts)
    if not table.count:
        raise FormatError._about(paths[0], "has no rows.")
    if job.reads_labels:
        return table, None
    if lists and not pictures:
        table.packed = _lists(paths, lists[0], table.count)
    return table, pictures[0] if pictures else None


def _by_split(job: Job, paths: list[str]) -> dict[str | None, list[str]]:
    groups: dict[str | None, list[str]] = {}
    for path in sorted(paths, key=sort_key):
        folder, name = os.path.split(path)
        shard = _SHARD.fullmatch(name)
        if LABEL_NAME.fullmatch(os.path.basename(folder).rpartition("=")[0]):
            cause = "has its label only in its folder's name. Write it without partition_cols."
            raise DatasetError._about(path, cause)
        split = split_in(name)
        if len(paths) > 1 and not split:
            split = shard[1] if shard else split_in(os.path.basename(folder))
        groups.setdefault(split, []).append(path)
    for shards in groups.values():
        matches = filter(None, map(_SHARD.fullmatch, map(os.path.basename, shards)))
        totals = {int(match[2]) for match in matches}
        if len(paths) == 1 and totals - {1}:
            job.remarks.append(f"this is one of {max(totals)} shards; their folder gives them all")
        elif totals - {len(shards)} or len(set(map(os.path.dirname, shards))) > 1:
            cause = f"expected all shards of a split, in one folder; found {listed(shards)}"
            raise DatasetError._about(shards[0], f"{cause}. Import a folder that has just those.")
    if len(groups) == 1 and not split_in(min(map(str, groups))):
        return {None: groups.popitem()[1]}
    return groups


def read_parquet(job: Job, path: str) -> dict[str | None, Table]:
    """Return a table for each split of a folder of shards, or for one file."""
    paths = shards_in(path) or [path]
    tables = {}
    with_pictures = []
    groups = []
    for split, shards in _by_split(job, paths).items():
        table, column = _read_table(job, shards)
        tables[split] = table
        if column:
            with_pictures.append(table)
            groups.append((shards[0], table.count, partial(_pictures, shards, column)))
    if groups:
        from idxmap._exchange.pictures.reading import decode

        for table, images in zip(with_pictures, decode(job, groups), strict=True):
            table.packed = images
            table.has_pictures = True
    return tables
