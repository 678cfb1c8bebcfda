"""Finds the titles and the header in the first rows of a table, and fills a Table by them."""

import itertools
import re
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from idxmap._core.errors import FormatError
from idxmap._dataset.classes import as_number
from idxmap._exchange.records import Job
from idxmap._exchange.tables.csv_cells import Block, Line, parse
from idxmap._exchange.tables.table import INDEX_NAME, LABEL_NAME, Table, named_like_pixels

HEAD_ROWS = 20
_MIN_PACKED = 4
_UNPACK_CELL = str.maketrans("[],\n", "    ")
_PICTURE_NAME = re.compile(r".+\.(png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m)", re.IGNORECASE)
_KNOWN_HEADING = re.compile(
    rf"{LABEL_NAME.pattern}|{INDEX_NAME.pattern}|(image|img|file|f|class)[_ ]?(name|id|path)|img",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    header: list[str]
    lacks_a_name: bool
    """Whether the header is shorter than the rows. It has then got an empty first name."""
    above: int
    """The number of rows before the data."""
    width: int
    as_text: set[int]
    sample: list[str]
    """One of the rows."""


def _is_number(cell: str) -> bool:
    return as_number(cell) is not None


def _numbers_in(cell: str) -> int:
    words = cell.translate(_UNPACK_CELL).split()
    return len(words) if all(map(_is_number, words)) else 0


def _is_value(cell: str) -> bool:
    """Whether it is a number, a picture's name or a whole image, and so no title or heading."""
    is_image = _numbers_in(cell) >= _MIN_PACKED
    return is_image or _is_number(cell) or bool(_PICTURE_NAME.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return bool(cell) and not _is_value(cell)


def _is_title(cells: list[str], width: int) -> bool:
    filled = list(filter(None, cells))
    is_mostly_words = 2 * sum(map(_is_word, filled)) >= len(filled)
    return 2 * len(filled) <= width and is_mostly_words and (bool(cells[0]) or width > 2)


def _is_header(job: Job, path: str, cells: list[str], below: list[str]) -> bool:
    """Whether a row has names where the rows below have values, or numbers the columns."""
    over_values = list(itertools.compress(cells, map(_is_value, below)))
    if not over_values:
        is_known = job.options.label_column in cells or any(map(_KNOWN_HEADING.fullmatch, cells))
        return is_known or (not below and all(map(_is_word, cells)))
    if {"0", "0.1", "0.2", "0.3"} <= set(cells) and len(set(cells)) == len(cells):
        cause = "pandas took an image for the names of the columns. Read it with header=None."
        raise FormatError._about(path, cause)
    numbers = list(map(float, filter(_is_number, cells)))
    counts_up = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    if counts_up and (len(numbers) > 3 or cells == ["", "0"]):
        return True
    return 2 * sum(map(_is_word, over_values)) >= len(over_values)


def _text_columns(job: Job, header: list[str], rows: list[list[str]], width: int) -> set[int]:
    """Return the columns that may be labels or names, where "08" is not the same as "8"."""
    pixels = named_like_pixels(header)
    columns = set(range(width)) - pixels if pixels or job.reads_labels else set()
    ends = {0, 1, width - 2, width - 1}
    if pixels and any(map(LABEL_NAME.fullmatch, header)):
        ends = set()
    for row in rows:
        for at, cell in enumerate(row):
            if not _is_number(cell) or (at in ends and cell.isdecimal()):
                columns.add(at)
    return columns & set(range(width))


def find_layout(job: Job, path: str, head: list[list[str]]) -> Layout:
    """`head` has the cells of the first rows that are not empty."""
    filled = statistics.median_high(sum(map(bool, row)) for row in head[-9:])
    titles = list(itertools.takewhile(lambda row: _is_title(row, filled), head[:-1]))
    job.leave_out("lines above the table", [repr(max(row, key=len)) for row in titles])
    header, *rows = head[len(titles) :]
    if not _is_header(job, path, header, rows[len(rows) // 2] if rows else []):
        rows.insert(0, header)
        header = []
    samples = rows or [header]
    lacks_a_name = bool(header) and all(any(row[len(header) :]) for row in samples)
    if lacks_a_name:
        header = ["", *header]
    usual = statistics.median_low(map(len, samples))
    # Allow extra cells at the end only if they are text.
    width = max(usual, len(header), *(len(row) for row in rows if not _is_number(row[-1])))
    as_text = _text_columns(job, header, rows, width)
    above = len(head) - len(rows)
    return Layout(header, lacks_a_name, above, width, as_text, samples[len(samples) // 2])


def filled_table(job: Job, path: str, layout: Layout, blocks: Iterable[Block]) -> Table:
    table = Table(job, path, layout.header, layout.width, layout.as_text)
    sizes = list(map(_numbers_in, layout.sample))
    packed_at = sizes.index(max(sizes))
    packed = Table(job, path, [], max(sizes)) if max(sizes) >= _MIN_PACKED else None
    for numbers, texts, places in blocks:
        if packed:
            cells = [cell.translate(_UNPACK_CELL) for cell in texts[packed_at]]
            inner = list(map(Line, places, cells))
            packed.add(*parse(path, " ", packed.width, (), inner))
            texts[packed_at] = [""] * len(places)
        table.add(numbers, texts, places)
    if packed:
        table.packed = packed.images(list(range(packed.width)))
        table.header = ["" if at == packed_at else name for at, name in enumerate(layout.header)]
    return table
