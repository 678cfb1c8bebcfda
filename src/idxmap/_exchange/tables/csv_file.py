"""Reads a table from a text file, plain or compressed."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing

from idxmap._core.advice import spelled
from idxmap._core.errors import FormatError, LimitError
from idxmap._core.format.containers import Unpacked, damaged
from idxmap._core.io.progress import progress_bar
from idxmap._core.io.source import Source
from idxmap._exchange.records import Job
from idxmap._exchange.tables.csv_cells import Line
from idxmap._exchange.tables.csv_rows import read_table
from idxmap._exchange.tables.files import checked_start
from idxmap._exchange.tables.table import Table

_MAX_LINE = 1 << 24
_READ_CHARS = 1 << 18  # Each read hands the GIL to a parsing thread, so reads must be few.
_ENCODING_BY_BOM = {
    codecs.BOM_UTF8[:2]: "UTF-8",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}
_OPEN_CELL = re.compile(r'(^|[,;\t| ])"([^"]|"")*+\Z')


def _lines(source: Source, encoding: str) -> Generator[str]:
    path = source.name
    file = io.FileIO(source.fd, closefd=False)
    inside = Unpacked(file, path)
    with (
        io.TextIOWrapper(io.BufferedReader(inside), encoding, "replace") as text,
        progress_bar(path, None) as report,
    ):
        while piece := text.read(_READ_CHARS) + text.readline(_MAX_LINE):
            if "\0" in piece:
                cause = "is not text. Save it as CSV UTF-8, Parquet or .npz."
                raise FormatError._about(path, cause)
            # Each of several files that were joined may start with a byte order mark.
            yield from piece.replace("\ufeff", "").removesuffix("\n").split("\n")
            report(file.tell(), source.size or 0)
        if kind := inside.foreign_tail():
            raise damaged(path, kind, "foreign bytes after it")


def _rows(path: str, lines: Iterator[str]) -> Iterator[Line]:
    """Yield the rows. A quoted cell may carry one over several lines."""
    row = ""
    in_quotes = False
    for number, line in enumerate(lines, 1):
        row += line
        if len(row) >= _MAX_LINE and in_quotes:
            break
        if len(row) >= _MAX_LINE:
            cause = f"line {number} passes the limit of {_MAX_LINE:,} characters."
            raise LimitError._about(path, f"{cause} Import such images as an array.")
        if '"' in line and line.count('"') % 2:
            in_quotes = not in_quotes and bool(_OPEN_CELL.search(line))
        if in_quotes:
            row += "\n"
        else:
            yield Line(number, row)
            row = ""
    if row:
        raise FormatError._about(path, f"a quote is never closed in {row[:40]!r}. Mend it.")


def read_csv(job: Job, path: str) -> dict[None, Table]:
    encoding = _ENCODING_BY_BOM.get(checked_start(path)[:2], job.options.encoding or "UTF-8")
    job.has_text = True
    try:
        with (
            Source(path) as source,
            source.raising_if_changed(),
            closing(_lines(source, encoding)) as lines,
        ):
            table = read_table(job, path, _rows(path, lines))
    except UnicodeError as error:  # "utf-16" refuses a file without a byte order mark.
        advice = f"Name another encoding, as in {spelled('encoding', 'utf-16-le')}."
        raise FormatError._about(path, f"is not {encoding}. {advice}") from error
    table.encoding = encoding
    return {None: table}
