"""Reads a table from an Excel or OpenDocument workbook."""

import itertools
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from idxmap._core.errors import FormatError, printable, require_extra
from idxmap._exchange.records import Job, listed
from idxmap._exchange.tables.csv_cells import Block
from idxmap._exchange.tables.layout import HEAD_ROWS, filled_table, find_layout
from idxmap._exchange.tables.sheet_size import refuse_stray_cells
from idxmap._exchange.tables.table import Table, columns_where

with require_extra("tables"):
    from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

_BLOCK_CELLS = 1 << 18


def _only_sheet(job: Job, path: str) -> CalamineSheet:
    try:
        refuse_stray_cells(path)
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            job.leave_out("hidden sheets", [s for s in book.sheet_names if s not in names])
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        cause = f"cannot be read as a workbook ({printable(str(error))})."
        advice = "Copy it again, or save it as .xlsx without a password."
        raise FormatError._about(path, f"{cause} {advice}") from error
    filled = {sheet.name: sheet for sheet in sheets if sheet.height}
    if len(filled) != 1:
        cause = f"expected one visible sheet with data, found {len(filled)} ({listed([*filled])})."
        raise FormatError._about(path, f"{cause} Hide all sheets but the table's.")
    return filled.popitem()[1]


def _as_text(cell: object) -> str:
    if isinstance(cell, float):  # Whole numbers come as floats, and a file is not called "12.0".
        return repr(cell).removesuffix(".0")
    return str(cell).strip()


def _blocks(
    rows: Iterator[tuple[int, list[Any]]], width: int, as_text: set[int]
) -> Iterator[Block]:
    while block := dict(itertools.islice(rows, _BLOCK_CELLS // width)):
        cells = np.array(list(block.values()), object)
        is_number = np.array([[type(c) in (int, float) for c in row] for row in block.values()])
        columns = as_text | columns_where(~is_number.all(axis=0))
        texts = {at: list(map(_as_text, cells[:, at])) for at in columns}
        yield Block(np.where(is_number, cells, 0).astype(float), texts, list(block))


def read_workbook(job: Job, path: str) -> dict[None, Table]:
    all_rows: Iterator[list[Any]] = _only_sheet(job, path).iter_rows(preserve_errors=True)
    rows = ((number, row) for number, row in enumerate(all_rows, 1) if any(map(_as_text, row)))
    head = list(itertools.islice(rows, HEAD_ROWS))
    if not head:
        raise FormatError._about(path, "is empty: expected a row for each image.")
    layout = find_layout(job, path, [list(map(_as_text, row)) for _, row in head])
    header = head[layout.above - 1][1] if layout.header else None
    data = (each for each in itertools.chain(head[layout.above :], rows) if each[1] != header)
    return {None: filled_table(job, path, layout, _blocks(data, layout.width, layout.as_text))}
