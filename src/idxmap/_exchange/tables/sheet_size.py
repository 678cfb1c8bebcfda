"""Measures a workbook's sheets beforehand, since calamine keeps every empty cell in a sheet."""

import re
import zipfile
from collections.abc import Iterator

from idxmap._core.errors import LimitError

_MAX_EMPTY_CELLS = 1 << 22  # Each takes 32 to 64 bytes.
_LAST_FILLED_CELL = re.compile(rb'.*c r="([A-Z]+)(\d+)"[^>/]*>\s*<[^/]', re.DOTALL)
_REPEATED = re.compile(rb'[^>]*-repeated="(\d+)"')


def _excel_size(sheet: bytes) -> tuple[int, int, int]:
    """Return the last row and column that have a value, and the number of values."""
    height = width = 0
    for cell in filter(None, map(_LAST_FILLED_CELL.match, sheet.split(b"row>"))):
        places = enumerate(reversed(cell[1]))
        width = max(width, sum((letter - ord("A") + 1) * 26**at for at, letter in places))
        height = max(height, int(cell[2]))
    return height, width, sheet.count(b"c>")


def _elements(xml: bytes, tag: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yield each row or cell, how often it repeats, and the place where it ends."""
    end = 0
    for element in xml.split(tag)[1:]:
        match = _REPEATED.match(element)
        count = int(match[1]) if match else 1
        end += count
        yield element, count, end


def _open_document_size(sheet: bytes) -> tuple[int, int, int]:
    height = width = filled = 0
    for line, rows, row in _elements(sheet, b"<table:table-row"):
        for cell, columns, column in _elements(line, b"<table:table-cell"):
            if b"value-type" in cell:
                height = row
                width = max(width, column)
                filled += rows * columns
    return height, width, filled


def refuse_stray_cells(path: str) -> None:
    with open(path, "rb") as file:
        if file.read(2) != b"PK":  # An .xls file has at most 65,536 x 256 cells.
            return
    sizes = []
    with zipfile.ZipFile(path) as book:
        for name in book.namelist():
            if name.startswith("xl/worksheets/"):
                sizes.append(_excel_size(book.read(name)))
            elif name == "content.xml":
                sizes += map(_open_document_size, book.read(name).split(b"<table:table "))
    for height, width, filled in sizes:
        if height * width - filled > max(filled, _MAX_EMPTY_CELLS):
            cause = f"a sheet reaches to row {height} and column {width}, but is nearly empty."
            raise LimitError._about(path, f"{cause} Clear the cells that lie far from the table.")
