"""Turns the lines of a table into cells and numbers. pyarrow splits every row."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from idxmap._core.errors import FormatError, require_extra
from idxmap._core.types import Array
from idxmap._dataset.classes import as_number

with require_extra("tables"):
    import pyarrow as pa
    from pyarrow import csv

_MAX_BY_COLUMNS = 2048  # In wider blocks, pyarrow spends more on the columns than on the cells.
_ROW_END = "\x1e"  # ASCII's record separator. Some builds of pyarrow misread a NUL.
_NUMERAL = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_QUOTED_AFTER_SPACES = re.compile(r'(?<! ) *("[^"]*")')
_SWAP_COMMA_AND_POINT = str.maketrans(",.", ".,")


class Line(NamedTuple):
    number: int
    text: str


class Block(NamedTuple):
    numbers: Array
    texts: dict[int, list[str]]
    """The cells of the columns that are not read as numbers."""
    lines: list[int]


def _decimal_mark(text: str, separator: str) -> str:
    """Return a comma if some cell has one that cannot mark thousands."""
    edge = '"' if separator == "," else r'[\s;|"]'
    cell = rf"{edge}-?(0,\d+|\d+,(\d\d?|\d{{4,}}))([eE][-+]?\d+)?{edge}"
    may_have = '"' in text if separator == "," else "," in text
    return "," if may_have and re.search(cell, text) else "."


def _without_padding(text: str, separator: str) -> str:
    """Remove the spaces that align columns, or that would hide an opening quote."""
    if separator == " ":
        return " ".join(text.split())
    if '"' in text and f"{separator} " in text:
        return _QUOTED_AFTER_SPACES.sub(r"\1", text)
    return text


def _plain(cells: list[str], decimal: str) -> list[str]:
    """Return the cells without spaces around them, and numbers with a decimal point."""
    texts = [cell.strip() for cell in cells]
    if decimal == ".":
        return texts
    return [
        text.translate(_SWAP_COMMA_AND_POINT) if _NUMERAL.fullmatch(text) else text
        for text in texts
    ]


def _read(text: str, separator: str, width: int, as_text: Collection[int], decimal: str) -> Any:
    content = text.encode()
    names = list(map(str, range(width)))
    types = dict.fromkeys(names, pa.float64()) | dict.fromkeys(map(str, as_text), pa.string())
    table = csv.read_csv(
        pa.py_buffer(content),
        csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=types, null_values=[], decimal_point=decimal),
    )
    return table.combine_chunks().to_batches()[0]


def _by_columns(
    lines: list[Line], separator: str, width: int, as_text: Collection[int]
) -> tuple[Array, dict[int, list[str]]]:
    """The fast way, for rows of one width that have numbers wherever they should."""
    text = "\n".join([*(_without_padding(line.text, separator) for line in lines), ""])
    decimal = _decimal_mark(text, separator)
    batch = _read(text, separator, width, as_text, decimal)
    if len(batch) != len(lines):
        raise pa.ArrowInvalid
    texts = {at: _plain(batch[at].to_pylist(), decimal) for at in as_text}
    # pa.array would import pandas.
    buffers = [None, pa.py_buffer(np.zeros(len(batch)))]
    batch = batch.append_column("zeros", pa.Array.from_buffers(pa.float64(), len(batch), buffers))
    numbers = batch.select([width if at in texts else at for at in range(width)])
    return numbers.to_tensor().to_numpy(), texts


def split_rows(path: str, lines: list[Line], separator: str) -> tuple[list[str], list[Array]]:
    """Return each spelling of a cell once, and each row as places in that list.

    The cells are read as one long column, so the rows may have any widths.
    """
    rows = [_without_padding(line.text, separator) for line in lines]
    text = (separator + _ROW_END + separator).join([*rows, ""])
    swap = str.maketrans(separator + "\n", "\n" + separator)
    try:
        cells = _read(text.translate(swap), separator, 1, [0], ".")[0].dictionary_encode()
        spellings = [cell.translate(swap) for cell in cells.dictionary.to_pylist()]
        codes = np.from_dlpack(cells.indices)
        ends = np.flatnonzero(codes == spellings.index(_ROW_END))
    except ValueError:
        ends = np.array([])
    if len(ends) != len(lines):
        cause = f"a stray quote joins rows after line {lines[0].number}. Remove it."
        raise FormatError._about(path, cause)
    spellings = _plain(spellings, _decimal_mark("\n".join(["", *rows, ""]), separator))
    return spellings, [row[:-1] for row in np.split(codes, ends + 1)[:-1]]


def parse(
    path: str, separator: str, width: int, as_text: Collection[int], lines: list[Line]
) -> Block:
    """Parse some rows. Those that are too short are filled up with empty cells."""
    places = [line.number for line in lines]
    if width <= _MAX_BY_COLUMNS:
        with suppress(pa.ArrowInvalid):
            return Block(*_by_columns(lines, separator, width, as_text), places)
    spellings, rows = split_rows(path, lines, separator)
    codes = np.full((len(rows), width), len(spellings), np.int32)
    spellings.append("")
    for at, row in enumerate(rows):
        if len(row) > width:
            cause = f"expected {width} values as in other rows, found {len(row)}."
            raise FormatError._about(path, f"line {places[at]}: {cause} Mend or remove it.")
        codes[at, : len(row)] = row
    values = np.array(list(map(as_number, spellings)), np.float64)  # None becomes NaN.
    numbers = values[codes]
    columns = {*as_text, *np.flatnonzero(np.isnan(numbers).any(axis=0)).tolist()}
    cells = np.array(spellings, object)
    return Block(numbers, {at: cells[codes[:, at]].tolist() for at in columns}, places)
