"""Tells from a table's first rows which line is a header, and which columns are no pixels."""

import math
import re
from collections import Counter
from typing import NamedTuple

from idxmap._advice import spelled
from idxmap._errors import DatasetError, IdxError, printable, warn
from idxmap._exchange.csv_text import Dialect, Row, error_at, first_rows
from idxmap._exchange.names import sort_key
from idxmap._exchange.options import is_square, require_fit, shape_example

_LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit", "category"}
_INDEX_NAMES = re.compile(r"|unnamed: 0(\.\d)?|index|idx|id|image_?id|row|#|level_0")
_MAX_GUESSED_LABEL = 99
_MIN_GUESSED_ROWS = 20  # In fewer, a corner pixel looks like a label now and then.


class Layout(NamedTuple):
    dialect: Dialect
    skipped: int
    """Lines before the first row of pixels."""
    width: int
    """Cells in a row, with any empty ones at its end."""
    pixels: list[int]
    label: int | None
    shape: tuple[int, ...]
    blank: range
    """The columns that separators at the end of each line make."""


def _counts_up(numbers: list[float | None]) -> bool:
    return numbers[:1] in ([0], [1]) and numbers == [
        (numbers[0] or 0) + step for step in range(len(numbers))
    ]


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "0", name)


class _Table:
    def __init__(self, path: str, shape: tuple[int, ...] | None) -> None:
        self.path, self.shape = path, shape
        self.dialect, rows = first_rows(path)
        self.width = Counter(len(row.cells) for row in rows[::-1]).most_common(1)[0][0]
        if len(rows[0].cells) == self.width - 1 and self._has_names(rows[0].cells):
            rows[0].cells.insert(0, "")  # R leaves out the name of the index.
        for row in rows:
            if len(row.cells) != self.width:
                raise wrong_width(path, row, self.width)
        for column, cell in enumerate(rows[-1].cells):
            if len(parts := cell.split()) > 8 and None not in map(self.dialect.number, parts):
                cause = f"column {column + 1} holds {len(parts)} numbers in one cell."
                raise error_at(path, rows[-1].line, f"{cause} Give each pixel a column of its own.")
        count = self.width
        while not any(row.cells[count - 1] for row in rows):
            count -= 1
        self.columns = list(range(count))
        self.header = rows[0].cells[:count] if self._is_header(rows, count) else None
        self.rows = rows[1:] if self.header else rows
        self.skipped = rows[0].line if self.header else self.dialect.skipped

    def _has_names(self, cells: list[str]) -> bool:
        """Pixels have names, since a label and an index explain two words at most."""
        words = sum(self.dialect.number(cell) is None for cell in cells)
        return words > 2 and words * 2 > len(cells)

    def _is_header(self, rows: list[Row], count: int) -> bool:
        (line, cells), below = rows[0], rows[1:]
        numbers = [*map(self.dialect.number, cells := cells[:count])]
        if cells.count("") * 2 > count:
            raise error_at(self.path, line, "most cells are empty, as in a title. Remove the line.")
        if self._has_names(cells) or all(number is None for number in numbers):
            return True
        if {"0", "0.1", "0.2", "0.3"} <= {*cells} and len({*cells}) == count:
            cause = "pandas took an image for the names of the columns. Read it with header=None."
            raise error_at(self.path, line, cause)
        # pandas numbers the columns that have no names.
        ends = [(start, count - end) for start in (0, 1, 2) for end in (0, 1)]
        is_run = any(end - start > 3 and _counts_up(numbers[start:end]) for start, end in ends)
        named = any(cell.lower() in _LABEL_NAMES for cell in {cells[0], *cells[1:2], cells[-1]})
        if is_run and count < 260 and None not in numbers and below:
            warn(self.path, f"line {line} counts up, and is taken for column numbers, not pixels.")
        return is_run or (named and len({*cells}) == count)  # "y" may as well be a class.

    def _numbers(self, column: int) -> list[float | None]:
        return [self.dialect.number(row.cells[column]) for row in self.rows]

    def _fits(self, count: int) -> bool:
        return count == math.prod(self.shape) if self.shape else is_square(count)

    def _unclear(self, finding: str, *choices: str) -> IdxError:
        options = " or ".join(spelled("label_column", choice) for choice in choices)
        return DatasetError._about(self.path, f"{finding} Say which with {options}.")

    def chosen_label(self, wanted: int | str) -> int | None:
        if isinstance(wanted, int):
            if -len(self.columns) <= wanted < len(self.columns):
                return self.columns[wanted]
        elif (self.header or []).count(wanted) == 1:
            return (self.header or []).index(wanted)
        elif wanted in ("first", "last", "none"):
            self.drop_index(others=wanted != "none")
            return {"first": self.columns[0], "last": self.columns[-1], "none": None}[wanted]
        names = f", its name ({printable(', '.join(self.header[:3]))}, ...)" if self.header else ""
        cause = (
            f"has no one column {wanted!r}. Give first, last, none{names} or its number, from 0 "
            f"to {len(self.columns) - 1}."
        )
        raise DatasetError._about(self.path, cause)

    def drop_index(self, others: int) -> None:
        """Leave out an index. `others` is how many of the remaining columns are no pixels."""
        for end in 0, -1:
            while self.header and self.columns[1:]:
                if not _INDEX_NAMES.fullmatch(self.header[self.columns[end]].lower()):
                    break
                del self.columns[end]
        count = len(self.columns) - others
        if self._fits(count - 1) and not self._fits(count) and self._is_index(self.columns[0]):
            del self.columns[0]

    def _is_index(self, column: int) -> bool:
        """Whether it may be one, also shuffled or of file names: none of its values repeats."""
        if self.header and self.header[column].lower() in _LABEL_NAMES:
            return False
        if any(number and number % 1 for number in self._numbers(column)):
            return False
        return len({row.cells[column] for row in self.rows}) == len(self.rows) > 1

    def _named_label(self) -> int | None:
        """The column that is called a label, or else the one at an end that is named otherwise."""
        names = {at: (self.header or [])[at].lower() for at in self.columns if self.header}
        if len(called := [at for at in names if names[at] in _LABEL_NAMES]) > 1:
            choices = [(self.header or [])[at] for at in called]
            raise self._unclear("several columns are named like labels.", *choices)
        patterns = {at: _pattern(name) for at, name in names.items()}
        seen = Counter(patterns.values())
        odd = [at for at in {self.columns[0], self.columns[-1]} if seen[patterns.get(at, "")] == 1]
        if not called and len(seen) == 2 and len(odd) == 1 and not self._is_index(odd[0]):
            called = odd
        return called[0] if called else None

    def refuse_pixel_as_label(self, label: int) -> None:
        """Unless no other column is called a label."""
        names = self.header or []
        if names and [*map(_pattern, names)].count(_pattern(names[label])) * 2 > len(names):
            for name in names:
                if name.lower() in _LABEL_NAMES:
                    raise self._unclear(f"the column {name!r} would become a pixel.", name)

    def sort_pixels(self) -> None:
        """By the numbers in their names, since a program may have put "p10" before "p2"."""
        names = {at: self.header[at] for at in self.columns} if self.header else {}
        patterns = {at: _pattern(name) for at, name in names.items()}
        for usual, count in Counter(patterns.values()).most_common(1):
            if count == len(names) and usual.count("0") == 1:  # Of "x1y2", either may come first.
                self.columns.sort(key=lambda at: sort_key(names[at]))
            elif len(names) > count > len(names) / 2 and self._fits(count):
                stray = next(names[at] for at in names if patterns[at] != usual)
                cause = f"the column {stray!r} is neither the label nor named like a pixel."
                raise error_at(self.path, self.skipped, f"{cause} Remove it.")

    def _looks_like_labels(self, column: int) -> bool:
        if self._is_index(column):
            return False
        if (numbers := self._numbers(column)).count(None) * 2 >= len(numbers):
            return True
        if len(numbers) < _MIN_GUESSED_ROWS:
            return False
        seen = Counter(number for number in numbers if number is not None)
        small = all(-1 <= number <= _MAX_GUESSED_LABEL and number % 1 == 0 for number in seen)
        is_dense = 2 * len(seen) > max(seen) - min(seen)
        return small and is_dense and max(seen.values()) < 0.9 * len(numbers)

    def found_label(self) -> int | None:
        self.drop_index(others=1)
        if (named := self._named_label()) is not None:
            return named
        first, last, count = self.columns[0], self.columns[-1], len(self.columns)
        if self._fits(count) and not self.header and self.width == last + 2:
            finding = "its last column is empty, so it may lack either a pixel or the labels."
            raise self._unclear(finding, "none")
        if self._fits(count) or count < 3:
            return None
        if not self._fits(count - 1):
            example = f"{shape_example(count - 1)} with {spelled('label_column', 'first')}"
            wanted = f"an image of shape {self.shape}" if self.shape else "a square image"
            cause = f"its {count} columns are not {wanted}, with or without a label."
            raise DatasetError._about(self.path, f"{cause} Say what they are, as in {example}.")
        if self._is_index(first):
            finding = "its first column never repeats, so it may be labels, a pixel or an index."
            raise self._unclear(finding, "first", "last", "none")
        # The label must differ in kind from the pixel next to it, and from the other end.
        like = [self._looks_like_labels(at) for at in (first, first + 1, last - 1, last)]
        if like in ([True, False, False, False], [False, False, False, True]):
            return first if like[0] else last
        finding = f"one of its {count} columns is no pixel, and its first rows do not show which."
        raise self._unclear(finding, "first", "last")


def wrong_width(path: str, row: Row, width: int) -> IdxError:
    cause = f"expected {width} values as in the other rows, found {len(row.cells)}."
    return error_at(path, row.line, f"{cause} Mend or remove that line.")


def find_layout(path: str, label_column: int | str | None, shape: tuple[int, ...] | None) -> Layout:
    table = _Table(path, shape)
    blank = range(len(table.columns), table.width)
    label = table.found_label() if label_column is None else table.chosen_label(label_column)
    if label is not None:
        table.refuse_pixel_as_label(label)
    table.columns = [column for column in table.columns if column != label]
    table.drop_index(others=0)
    table.sort_pixels()
    count = len(table.columns)
    if not (shape or is_square(count)):
        advice = f" Give their shape, as in {shape_example(count)}." if count else ""
        raise DatasetError._about(path, f"its rows of {count} pixels are no square image.{advice}")
    require_fit(path, shape := shape or (math.isqrt(count),) * 2, count)
    return Layout(table.dialect, table.skipped, table.width, table.columns, label, shape, blank)
