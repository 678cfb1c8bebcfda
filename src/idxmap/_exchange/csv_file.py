"""Reads a table from a text file, plain or compressed."""

import codecs
import io
import itertools
import re
import statistics
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial

from idxmap._errors import FormatError, LimitError
from idxmap._exchange.csv_cells import Block, Line, parse, split_rows
from idxmap._exchange.labels import as_number
from idxmap._exchange.records import Job
from idxmap._exchange.table import INDEX_NAME, LABEL_NAME, Table, named_like_pixels
from idxmap._format.containers import Unpacked, damaged
from idxmap._io.progress import progress_bar
from idxmap._io.source import Source

_MAX_LINE = 1 << 24
_READ_BYTES = 1 << 18
_BLOCK_CHARS = 1 << 22
_THREADS = 3  # Each holds a block, at ten times the size of its text.
_HEAD_LINES = 20
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_RAW_BYTES = re.compile("[\udc80-\udcff]+")
_SURE_LETTERS = set("áâäçéëíîóôöúüßÁÂÄÇÉËÍÎÓÔÖÚÜ")  # Alike in Windows' code pages for Latin script.
_QUOTED = re.compile(r'"[^"]*"')
_OPEN_CELL = re.compile(r'(^|[,;\t| ])"([^"]|"")*+\Z')
_JSON = re.compile(r'\[?\s*\{\s*("\w.*":|$)|\[$')
_UNPACK_CELL = str.maketrans("[],\n", "    ")


def _spelled_out(raw: re.Match[str]) -> str:
    """Return bytes that are not UTF-8 as accents in a Latin word, or else as unknown letters."""
    letters = raw[0].encode(errors="surrogateescape").decode("latin_1")
    around = raw.string[max(raw.start() - 1, 0) : raw.end() + 1]
    is_sure = set(letters) <= _SURE_LETTERS and re.search("[a-zA-Z]", around)
    return letters if is_sure else "\ufffd"


def _lines(source: Source, start: bytes) -> Generator[Line]:
    """Yield the rows that are not empty. A quoted cell may carry one over several lines."""
    path = source.name
    encoding = "utf_16" if start.startswith(_UTF_16_MARKS) else "utf_8"
    file = io.FileIO(source.fd, closefd=False)
    inside = Unpacked(file, path)
    errors = "surrogateescape" if encoding == "utf_8" else "replace"
    row = ""
    in_quotes = False
    with io.TextIOWrapper(io.BufferedReader(inside), encoding, errors) as text:
        # By default it reads 8 kB at a time, and each read hands the GIL to a parsing thread.
        text._CHUNK_SIZE = _READ_BYTES  # type: ignore[attr-defined]
        with progress_bar(path, None) as report:
            for number, line in enumerate(iter(partial(text.readline, _MAX_LINE), ""), 1):
                if "\0" in line:
                    cause = "is not text. Save it as CSV UTF-8, Parquet or .npz."
                    raise FormatError._about(path, cause)
                if not line.isascii():
                    line = _RAW_BYTES.sub(_spelled_out, line.removeprefix("\ufeff"))
                row += line
                if len(row) >= _MAX_LINE and in_quotes:
                    break
                if len(row) >= _MAX_LINE:
                    cause = f"line {number} passes the limit of {_MAX_LINE:,} characters."
                    raise LimitError._about(path, f"{cause} Import such images as an array.")
                if '"' in line and line.count('"') % 2:
                    in_quotes = not in_quotes and bool(_OPEN_CELL.search(line))
                if in_quotes:
                    continue
                if row.lstrip(' \t\n,;|"'):
                    yield Line(number, row.removesuffix("\n"))
                row = ""
                if number % 256 == 1:
                    report(file.tell(), source.size or 0)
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
    return " " if has_numbers else ","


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


def _read_head(job: Job, path: str, head: list[Line]) -> tuple[str, list[str], list[list[str]]]:
    """Return the separator, the header if there is one, and the rows below."""
    head = [Line(number, re.sub(r"^# (?=[^\d\s])", "", text)) for number, text in head]  # savetxt
    separator = _separator([_QUOTED.sub("q", line.text) for line in head[-9:]])
    spellings, codes = split_rows(path, head, separator)
    rows = [[spellings[code] for code in row.tolist()] for row in codes]
    filled = statistics.median_high(sum(map(bool, row)) for row in rows[-9:])
    titles = list(itertools.takewhile(lambda row: _is_title(row, filled), rows[:-1]))
    job.leave_out("lines above the table", [repr(max(row, key=len)) for row in titles])
    first, *below = rows[len(titles) :]
    if not _is_header(path, first, below[len(below) // 2] if below else []):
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


def _numbers_in(cell: str) -> int:
    words = cell.translate(_UNPACK_CELL).split()
    return 0 if any(map(_is_word, words)) else len(words)


def _text_columns(header: list[str], rows: list[list[str]], width: int) -> set[int]:
    """Return the columns that may be labels or names, where "08" is not the same as "8"."""
    pixels = named_like_pixels(header)
    columns = set(range(width)) - set(pixels) if pixels else set()
    ends = {0, 1, width - 2, width - 1}
    if pixels and any(map(LABEL_NAME.fullmatch, header)):
        ends = set()
    for row in rows:
        columns.update(at for at, cell in enumerate(row) if as_number(cell) is None)
        columns.update(at for at, cell in enumerate(row) if at in ends and cell.isdecimal())
    return columns & set(range(width))


def read_csv(job: Job, path: str, start: bytes) -> Table:
    """Read all of a table. `start` is how its content begins."""
    with Source(path) as source, source.watched(), closing(_lines(source, start)) as lines:
        head = list(itertools.islice(lines, _HEAD_LINES))
        if not head:
            raise FormatError._about(path, "is empty: expected a row for each image.")
        if _JSON.match(head[0].text):
            raise FormatError._about(path, "is JSON. Save it as CSV or Parquet.")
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
