"""Finds the separator, the titles and the header in lines of text, and fills a table from them."""

import itertools
import re
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from idxmap._core.errors import FormatError
from idxmap._dataset.classes import as_number
from idxmap._exchange.records import Job
from idxmap._exchange.tables.csv_cells import Block, Line, parse, split_rows
from idxmap._exchange.tables.table import INDEX_NAME, LABEL_NAME, Table, named_like_pixels

_BLOCK_CHARS = 1 << 22
_THREADS = 3  # Each holds a block, at ten times the size of its text.
_HEAD_LINES = 20
_MIN_PACKED = 4
_QUOTED = re.compile(r'"[^"]*"')
_JSON = re.compile(r'\[?\s*\{\s*("\w.*":|$)|\[$')
_UNPACK_CELL = str.maketrans("[],\n", "    ")
_PICTURE_NAME = re.compile(r".+\.(png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m)", re.IGNORECASE)
_KNOWN_HEADING = re.compile(
    rf"{LABEL_NAME.pattern}|{INDEX_NAME.pattern}|(image|img|file|f|class)[_ ]?(name|id|path)|img",
    re.IGNORECASE,
)


def _separator(texts: list[str]) -> str:
    counts = {mark: statistics.median_high(text.count(mark) for text in texts) for mark in ",;\t|"}
    for mark in "\t;|,":
        # Commas beside another mark are decimal commas, if there is at most one for each cell.
        if counts[mark] and counts[mark] + 1 >= counts[","]:
            return mark
    has_numbers = any(map(_is_number, texts[-1].split()))
    return " " if has_numbers else ","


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


def _read_head(job: Job, path: str, head: list[Line]) -> tuple[str, list[str], list[list[str]]]:
    """Return the separator, the header if there is one, and the rows below."""
    head = [Line(number, re.sub(r"^# (?=[^\d\s])", "", text)) for number, text in head]  # savetxt
    separator = _separator([_QUOTED.sub("q", line.text) for line in head[-9:]])
    spellings, codes = split_rows(path, head, separator)
    cells = np.array(spellings, object)
    rows = [cells[row].tolist() for row in codes]
    filled = statistics.median_high(sum(map(bool, row)) for row in rows[-9:])
    titles = list(itertools.takewhile(lambda row: _is_title(row, filled), rows[:-1]))
    job.leave_out("lines above the table", [repr(max(row, key=len)) for row in titles])
    first, *below = rows[len(titles) :]
    if not _is_header(job, path, first, below[len(below) // 2] if below else []):
        return separator, [], [first, *below]
    if below and all(len(row) == len(first) + 1 and _is_number(row[-1]) for row in below):
        first.insert(0, "")  # R leaves out the name of the index.
    return separator, first, below


def _blocks(lines: Iterator[Line], header: str | None) -> Iterator[list[Line]]:
    block = []
    size = 0
    for line in lines:
        if line.text != header:  # Files that were joined repeat it.
            block.append(line)
            size += len(line.text) + 64  # Short lines cost more than their letters.
        if size >= _BLOCK_CHARS:
            yield block
            block = []
            size = 0
    if block:
        yield block


def _parsed(
    parse_block: Callable[[list[Line]], Block], blocks: Iterator[list[Line]]
) -> Iterator[Block]:
    """Parse a few blocks at once, and yield them in order."""
    waiting: deque[Future[Block]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for block in blocks:
            waiting.append(pool.submit(parse_block, block))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
    yield from map(Future.result, waiting)


def _text_columns(header: list[str], rows: list[list[str]], width: int) -> set[int]:
    """Return the columns that may be labels or names, where "08" is not the same as "8"."""
    pixels = named_like_pixels(header)
    columns = set(range(width)) - pixels if pixels else set()
    ends = {0, 1, width - 2, width - 1}
    if pixels and any(map(LABEL_NAME.fullmatch, header)):
        ends = set()
    for row in rows:
        for at, cell in enumerate(row):
            if not _is_number(cell) or (at in ends and cell.isdecimal()):
                columns.add(at)
    return columns & set(range(width))


def _is_filled(line: Line) -> bool:
    return bool(line.text.lstrip(' \t\n,;|"'))


def read_table(job: Job, path: str, all_lines: Iterable[Line]) -> Table:
    lines = filter(_is_filled, all_lines)
    head = list(itertools.islice(lines, _HEAD_LINES))
    if not head:
        raise FormatError._about(path, "is empty: expected a row for each image.")
    if _JSON.match(head[0].text):
        raise FormatError._about(path, "is JSON. Save it as CSV or Parquet.")
    separator, header, rows = _read_head(job, path, head)
    samples = rows or [header]
    usual = statistics.median_low(map(len, samples))
    # Allow extra cells at the end only if they are text.
    width = max(usual, len(header), *(len(row) for row in rows if not _is_number(row[-1])))
    as_text = _text_columns(header, rows, width)
    table = Table(job, path, header, width, as_text)
    sizes = list(map(_numbers_in, samples[len(samples) // 2]))
    packed_at = sizes.index(max(sizes))
    packed = Table(job, path, [], max(sizes)) if max(sizes) >= _MIN_PACKED else None
    above = len(head) - len(rows)
    header_text = head[above - 1].text if header else None
    blocks = _blocks(itertools.chain(head[above:], lines), header_text)
    parse_block = partial(parse, path, separator, width, as_text)
    for numbers, texts, places in _parsed(parse_block, blocks):
        if packed:
            cells = [cell.translate(_UNPACK_CELL) for cell in texts[packed_at]]
            inner = list(map(Line, places, cells))
            packed.add(*parse(path, " ", packed.width, (), inner))
            texts[packed_at] = [""] * len(places)
        table.add(numbers, texts, places)
    if packed:
        table.packed = packed.images(list(range(packed.width)))
        table.header = ["" if at == packed_at else name for at, name in enumerate(header)]
    return table
