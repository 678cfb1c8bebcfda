"""Makes a table of lines of text: finds their separator, and parses them on a few threads."""

import itertools
import re
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from idxmap._core.errors import FormatError
from idxmap._core.io.cores import usable_cores
from idxmap._dataset.classes import as_number
from idxmap._exchange.records import Job
from idxmap._exchange.tables.csv_cells import Block, Line, parse, split_rows
from idxmap._exchange.tables.layout import HEAD_ROWS, filled_table, find_layout
from idxmap._exchange.tables.table import LABEL_NAME, Table, named_like_pixels

_BLOCK_CHARS = 1 << 22
_MAX_THREADS = 3  # Each holds a block, at ten times the size of its text.
_QUOTED = re.compile(r'"[^"]*"')
_JSON = re.compile(r'\[?\s*\{\s*("\w.*":|$)|\[$')
_SAVETXT_MARK = re.compile(r"^# (?=[^\d\s])")


def _separator(texts: list[str]) -> str:
    counts = {mark: statistics.median_high(text.count(mark) for text in texts) for mark in ",;\t|"}
    for mark in "\t;|,":
        # Commas beside another mark are decimal commas, if there is at most one for each cell.
        if counts[mark] and counts[mark] + 1 >= counts[","]:
            return mark
    has_numbers = any(as_number(word) is not None for word in texts[-1].split())
    return " " if has_numbers else ","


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
    threads = min(usable_cores(), _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            waiting.append(pool.submit(parse_block, block))
            if len(waiting) > threads:
                yield waiting.popleft().result()
    yield from map(Future.result, waiting)


def _has_row_names(table: Table, line: Line) -> bool:
    """Whether the first column names the rows, as R's does, and the first heading is not its."""
    if not table.never_repeats(0):
        return False
    if 1 in table.named(LABEL_NAME) | named_like_pixels(table.header):
        return True
    is_before_ids = 1 in table.text_columns() and table.never_repeats(1)
    return not table.word_cells[0] and (line.text.startswith('"') or is_before_ids)


def read_table(job: Job, path: str, all_lines: Iterable[Line]) -> Table:
    lines = (line for line in all_lines if line.text.lstrip(' \t\n,;|"'))
    head = list(itertools.islice(lines, HEAD_ROWS))
    if not head:
        raise FormatError._about(path, "is empty: expected a row for each image.")
    if _JSON.match(head[0].text):
        raise FormatError._about(path, "is JSON. Save it as CSV or Parquet.")
    unmarked = [Line(number, _SAVETXT_MARK.sub("", text)) for number, text in head]
    separator = _separator([_QUOTED.sub("q", line.text) for line in unmarked[-9:]])
    spellings, codes = split_rows(path, unmarked, separator)
    cells = np.array(spellings, object)
    layout = find_layout(job, path, [cells[row].tolist() for row in codes])
    header_text = head[layout.above - 1].text if layout.header else None
    blocks = _blocks(itertools.chain(head[layout.above :], lines), header_text)
    parse_block = partial(parse, path, separator, layout.width, layout.as_text)
    table = filled_table(job, path, layout, _parsed(parse_block, blocks))
    if layout.lacks_a_name:
        is_first = job.options.label_column in (0, "first") or _has_row_names(table, head[-1])
        if not is_first or any(layout.sample[len(layout.header) :]):
            cause = f"its header has {len(layout.header) - 1} names for {table.width} columns."
            raise FormatError._about(path, f"{cause} Give each column a name.")
    return table
