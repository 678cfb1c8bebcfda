"""Reads a table from a text file, plain or compressed. pandas parses every cell."""

import io
import itertools
import re
import statistics
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from idxmap._errors import FormatError, LimitError, require_extra
from idxmap._exchange.labels import as_number
from idxmap._exchange.records import Job
from idxmap._exchange.table import INDEX_NAME, LABEL_NAME, Table, named_like_pixels
from idxmap._format.containers import Unpacked, damaged
from idxmap._io.progress import progress_bar
from idxmap._io.source import Source
from idxmap._types import Array

with require_extra("tables"):
    import charset_normalizer
    import pandas as pd

_MAX_LINE = 1 << 24
_BLOCK_CHARS = 1 << 23
_HEAD_LINES = 20
_SPACES = r"\s+"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_QUOTED = re.compile(r'"[^"]*"')
_OPEN_CELL = re.compile(r'(^|[,;\t| ])"[^"]*\Z')
_NUMERAL = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_SWAP_MARKS = str.maketrans(",.", ".,")
_UNPACK_CELL = str.maketrans("[],\n", "    ")


class _Line(NamedTuple):
    number: int
    text: str


def _lines(job: Job, path: str, start: bytes) -> Iterator[_Line]:
    """Yield the rows that are not empty. A quoted cell may carry one over several lines."""
    sample = start.rstrip(bytes(range(128, 256)))  # The last letter may be cut in two.
    match = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1).best()
    encoding = match.encoding if match else "utf_8"
    if encoding != "utf_8":
        job.remarks.append(f"the text is read as {encoding}")
    with Source(path) as source, source.watched(), progress_bar(path, None) as report:
        file = io.FileIO(source.fd, closefd=False)
        inside = Unpacked(file, path)
        with io.TextIOWrapper(io.BufferedReader(inside, 1 << 20), encoding) as text:
            row = ""
            try:
                for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
                    row += line.removeprefix("\ufeff")
                    if len(row) >= _MAX_LINE:
                        cause = f"line {number} passes the limit of {_MAX_LINE:,} characters."
                        raise LimitError._about(path, f"{cause} Import such images as an array.")
                    if "\0" in line:
                        raise UnicodeError
                    if '"' in row and row.count('"') % 2 and _OPEN_CELL.search(row):
                        continue
                    if row.strip(' \t\n,;|"'):
                        yield _Line(number, row.removesuffix("\n"))
                    row = ""
                    if number % 256 == 1:
                        report(file.tell(), source.size or 0)
            except UnicodeError:
                cause = "is not text, or not in one encoding. Save a spreadsheet as CSV UTF-8."
                raise FormatError._about(path, cause) from None
            if row:
                raise FormatError._about(path, f"a quote is never closed in {row[:40]!r}. Mend it.")
            if kind := inside.foreign_tail():
                raise damaged(path, kind, "foreign bytes after it")


def _separator(texts: list[str]) -> str:
    counts = {mark: statistics.median_high(text.count(mark) for text in texts) for mark in ",;\t|"}
    for mark in "\t;|,":
        # Commas beside another mark are decimal commas, if there is at most one for each cell.
        if counts[mark] and counts[mark] + 1 >= counts[","]:
            return mark
    has_numbers = any(_is_number(word) for word in texts[-1].split())
    return _SPACES if has_numbers else ","


def _decimal_mark(text: str, separator: str) -> str:
    """Return a comma if some cell has one that cannot mark thousands."""
    edge = '"' if separator == "," else r'[\s;|"]'
    cell = rf"{edge}-?(0,\d+|\d+,(\d\d?|\d{{4,}}))([eE][-+]?\d+)?{edge}"
    may_have = '"' in text if separator == "," else "," in text
    return "," if may_have and re.search(cell, text) else "."


def _parse(
    path: str, lines: list[_Line], separator: str, width: int, as_text: Collection[int]
) -> tuple[Array, dict[int, list[str]]]:
    """Return the rows as numbers, and the cells of the columns that are not read as numbers."""
    # pandas holds all rows to the width of the first, and fills up the shorter ones.
    ruler = (" " if separator == _SPACES else separator).join("0" * width)
    text = "\n".join([ruler, *(line.text for line in lines), ""])
    decimal = _decimal_mark(text, separator)
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            decimal=decimal,
            header=None,
            converters=dict.fromkeys(as_text, str),  # `dtype` is slow in wide tables.
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = f"cannot be read as a table ({str(error).strip()})."
        if match := re.search(r"in line (\d+), saw (\d+)", cause):
            number = lines[int(match[1]) - 2].number
            cause = f"line {number}: expected {width} values as in other rows, found {match[2]}."
        raise FormatError._about(path, f"{cause} Mend or remove that row.") from None
    texts = {}
    for column, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "iuf":
            cells = [str(cell).strip() for cell in frame[column].tolist()[1:]]
            if decimal == ",":
                cells = [c.translate(_SWAP_MARKS) if _NUMERAL.fullmatch(c) else c for c in cells]
            texts[column] = cells
    if texts:
        frame[list(texts)] = np.zeros((len(frame), len(texts)))
    return frame.to_numpy(np.float64, copy=True)[1:], texts


def _is_number(cell: str) -> bool:
    return as_number(cell) is not None


def _is_word(cell: str) -> bool:
    return bool(cell) and as_number(cell) is None


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    is_mostly_words = 2 * sum(map(_is_word, filled)) >= len(filled)
    return 2 * len(filled) <= width and is_mostly_words and (bool(cells[0]) or width > 2)


def _is_header(path: str, cells: list[str], below: list[str]) -> bool:
    """Whether a row has names where the rows below have numbers, or numbers the columns."""
    over_numbers = [
        c for c, under in zip(cells, below, strict=False) if as_number(under) is not None
    ]
    if not over_numbers:
        is_known = any(LABEL_NAME.fullmatch(cell) or INDEX_NAME.fullmatch(cell) for cell in cells)
        return is_known or (not below and all(map(_is_word, cells)))
    if {"0", "0.1", "0.2", "0.3"} <= set(cells) and len(set(cells)) == len(cells):
        cause = "pandas took an image for the names of the columns. Read it with header=None."
        raise FormatError._about(path, cause)
    numbers = [as_number(cell) for cell in cells if cell and not _is_word(cell)]
    counts_up = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    if counts_up and (len(numbers) > 3 or cells == ["", "0"]):
        return True
    return 2 * sum(map(_is_word, over_numbers)) >= len(over_numbers)


def _read_head(job: Job, path: str, head: list[_Line]) -> tuple[str, list[str], list[list[str]]]:
    """Return the separator, the header if there is one, and the rows below."""
    head = [_Line(number, re.sub(r"^# (?=[^\d\s])", "", text)) for number, text in head]  # savetxt
    bare = [_QUOTED.sub("q", line.text) for line in head]
    separator = _separator(bare[-9:])
    widths = [len(text.split(None if separator == _SPACES else separator)) for text in bare]
    _, columns = _parse(path, head, separator, max(widths), range(max(widths)))
    rows = [
        list(row[:n]) for row, n in zip(zip(*columns.values(), strict=True), widths, strict=False)
    ]
    filled = statistics.median_high(sum(map(bool, row)) for row in rows[-9:])
    titles = list(itertools.takewhile(lambda row: _is_title(row, filled), rows[:-1]))
    job.leave_out("lines above the table", [repr(max(row, key=len)) for row in titles])
    first, *below = rows[len(titles) :]
    if not _is_header(path, first, below[len(below) // 2] if below else []):
        return separator, [], [first, *below]
    if below and all(len(row) == len(first) + 1 and _is_number(row[-1]) for row in below):
        first.insert(0, "")  # R leaves out the name of the index.
    return separator, first, below


def _blocks(lines: Iterator[_Line], header: str | None) -> Iterator[list[_Line]]:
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


def _numbers_in(cell: str) -> int:
    words = cell.translate(_UNPACK_CELL).split()
    return 0 if any(map(_is_word, words)) else len(words)


def _text_columns(header: list[str], rows: list[list[str]], width: int) -> set[int]:
    """Return the columns that may be labels or names, where "08" is not the same as "8"."""
    pixels = named_like_pixels(header)
    columns = set(range(width)) - set(pixels) if pixels else set()
    ends = {0, 1, width - 2, width - 1}
    for row in rows:
        columns.update(at for at, cell in enumerate(row) if as_number(cell) is None)
        columns.update(at for at, cell in enumerate(row) if at in ends and cell.isdecimal())
    return columns & set(range(width))


def read_csv(job: Job, path: str, start: bytes) -> Table:
    """Read all of a table. `start` is how its content begins."""
    with closing(_lines(job, path, start)) as lines:
        head = list(itertools.islice(lines, _HEAD_LINES))
        if not head:
            raise FormatError._about(path, "is empty: expected a row for each image.")
        separator, header, rows = _read_head(job, path, head)
        usual = statistics.median_low(map(len, rows or [header]))
        # A remark makes a row longer than the others by right, but a number does not.
        width = max(usual, len(header), *(len(row) for row in rows if as_number(row[-1]) is None))
        as_text = _text_columns(header, rows, width)
        table = Table(job, path, header, width, as_text)
        sizes = [_numbers_in(cell) for cell in rows[len(rows) // 2]] if rows else [0]
        packed_at = sizes.index(max(sizes))
        packed = Table(job, path, [], max(sizes)) if max(sizes) > 3 else None
        above = len(head) - len(rows)
        header_text = head[above - 1].text if header else None
        for block in _blocks(itertools.chain(head[above:], lines), header_text):
            numbers, texts = _parse(path, block, separator, width, as_text)
            if len(numbers) != len(block):
                cause = f"a stray quote joins rows after line {block[0].number}. Remove it."
                raise FormatError._about(path, cause)
            places = [line.number for line in block]
            if packed:
                cells = [cell.translate(_UNPACK_CELL) for cell in texts[packed_at]]
                inner = list(map(_Line, places, cells))
                packed.add(*_parse(path, inner, _SPACES, packed.width, ()), places)
                texts[packed_at] = [""] * len(block)
            table.add(numbers, texts, places)
    if packed:
        table.packed = packed.images(list(range(packed.width)))
        table.header = ["" if at == packed_at else name for at, name in enumerate(header)]
    return table
