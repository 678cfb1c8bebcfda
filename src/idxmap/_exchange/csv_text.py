"""The lines and cells of a CSV file, plain or compressed."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from idxmap._errors import FormatError, IdxError
from idxmap._exchange.labels import as_number
from idxmap._format.containers import Unpacked, damaged
from idxmap._format.read import CHUNK
from idxmap._io.progress import progress_bar
from idxmap._io.source import Source

_SAMPLE_LINES = 100
_MAX_LINE = 1 << 27
_SEPARATORS = ",;\t|"


class Row(NamedTuple):
    line: int
    cells: list[str]


def error_at(name: str, line: int, cause: str) -> IdxError:
    return FormatError._about(name, f"line {line}: {cause}")


@contextmanager
def open_text(path: str, progress: bool | None = False) -> Iterator[io.TextIOWrapper]:
    """Bytes that do not decode become lone surrogates, so that their line can be named."""
    with Source(path) as source, source.watched(), ExitStack() as cleanup:
        file = io.FileIO(source.fd, closefd=False)
        inside = cleanup.enter_context(Unpacked(file, path))
        report = cleanup.enter_context(progress_bar(path, progress))

        class Reporting(io.BufferedReader):
            def read1(self, size: int = -1, /) -> bytes:
                report(file.tell(), source.size or 0)
                return super().read1(size)

        buffered = Reporting(inside, CHUNK)
        is_wide = buffered.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        encoding = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
        yield io.TextIOWrapper(buffered, *encoding)
        if kind := inside.foreign_tail():
            raise damaged(path, kind, "foreign bytes after it")


class Dialect(NamedTuple):
    separator: str | None
    """None for any run of spaces."""
    skipped: int
    """Lines before the table."""

    def rows(self, name: str, lines: Iterable[str], first: int) -> Iterator[Row]:
        """Those that are not empty. `first` is the number of the first line."""
        separator = self.separator or " "
        text = lines if self.separator else map(str.strip, lines)
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cells := [*map(str.strip, cells)]):
                    yield Row(first + reader.line_num - 1, cells)
        except csv.Error as error:
            raise error_at(name, first + reader.line_num - 1, f"not CSV ({error}).") from None

    def number(self, cell: str) -> float | None:
        """A decimal comma counts, unless it could as well mark thousands."""
        if "," in cell and not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
            cell = cell.replace(",", ".")
        return as_number(cell)


def first_rows(path: str) -> tuple[Dialect, list[Row]]:
    """Enough of the table to tell what its columns are."""
    lines: list[str] = []
    with open_text(path) as text:
        while len(lines) < _SAMPLE_LINES and (line := text.readline(_MAX_LINE)):
            if "\0" in line or len(line) == _MAX_LINE:
                cause = (
                    "is not text. Expected a folder of pictures, or a CSV, .npz or .npy file. "
                    "Unpack an archive first, and save a spreadsheet as CSV."
                )
                raise FormatError._about(path, cause)
            lines.append(line)
            if len(lines) > 2 and sum(map(len, lines)) > 2 * CHUNK:
                break
    # Excel's hint, and the header that np.savetxt writes, which may be a mere comment.
    before = itertools.takewhile(lambda line: re.match(r"sep=.$|# (?![\d.\s]+$)|\s*$", line), lines)
    skipped = len([*before])
    last = [line for line in lines[skipped:] if line.strip()][-3:]
    most = {s: max((row.count(s) for row in last), default=0) for s in _SEPARATORS}
    # Commas beside another separator are decimal commas, if there is at most one for each cell.
    separators = (s for s in _SEPARATORS[::-1] if most[s] > 1 and most[s] + 1 >= most[","])
    separator = next(separators, "," if any("," in row for row in last) else None)
    dialect = Dialect(separator, skipped)
    if not (rows := [*dialect.rows(path, lines[skipped:], skipped + 1)]):
        raise FormatError._about(path, "is empty: expected a row of pixels for each image.")
    return dialect, rows
