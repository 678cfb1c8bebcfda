"""Imports and exports CSV, with a row for each image."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from idxmap._dataset.classes import Classes
from idxmap._dataset.notes import Notes
from idxmap._dataset.samples import has_channels_first
from idxmap._dataset.saving import SplitFiles, idx_type
from idxmap._dataset.segment import UNLABELLED
from idxmap._errors import DatasetError, IdxError, warn
from idxmap._exchange.csv_layout import Layout, find_layout, wrong_width
from idxmap._exchange.csv_text import Row, error_at, open_text
from idxmap._exchange.export_notes import notes_for_export
from idxmap._exchange.labels import doubt_about, is_missing, number_names, warn_of_signs
from idxmap._exchange.options import ImportOptions
from idxmap._io.staging import Stage
from idxmap._types import Array, DType

_TYPES = [np.dtype(name) for name in ("u1", "i2", "i4", "f4", "f8")]
_CHUNK_CHARS = 1 << 18
_NOT_FINITE = ("nan", "inf", "-inf")
# Older releases make 0 of "256" and of "0.5", where they expect a byte.
_REFUSES_OVERFLOW = np.lib.NumpyVersion(np.__version__) >= "2.3.0"
_Table: TypeAlias = tuple[Array, Iterable[int]]  # All columns, and a code for each label.


class _TooNarrow(Exception):
    """Its argument is a type that holds the values."""


def _narrowed(values: Array, dtype: DType) -> Array:
    """The values in that type, or else _TooNarrow with the next one that holds them and it."""
    if values.dtype == dtype:
        return values
    for wider in dtype, *(wider for wider in _TYPES if np.can_cast(dtype, wider)):
        with np.errstate(invalid="ignore", over="ignore"):
            result = values.astype(wider)
        if np.array_equal(result, values, equal_nan=values.dtype.kind == "f"):
            if wider == dtype:
                return result
            break
    raise _TooNarrow(wider)


def _as_exported(values: Array) -> Array:
    """As float32, if each is one that was written with nine digits."""
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    return singles if np.allclose(singles, values, 5.1e-9, 0, equal_nan=True) else values


def _lines(text: str) -> list[str]:
    """For lines this long, `find` is several times faster than `split`."""
    lines, start = [], 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        lines.append(text[start:end])
        start = end
    return lines


class _Rows:
    """One pass over the table. `exported` is the type that an export has noted."""

    def __init__(self, path: str, layout: Layout, exported: DType | None) -> None:
        self._path, self._layout, self._exported = path, layout, exported
        self._allow_nan = exported is not None and exported.kind == "f"
        # Each label as it is written, with a code for it.
        self._texts: dict[str, int] = defaultdict(itertools.count().__next__)
        self._codes, self._lines = array("i"), array("q")  # Of each row.
        self._is_plain = _REFUSES_OVERFLOW and not layout.blank
        start, end = layout.pixels[0], layout.pixels[-1] + 1
        self._pixels = slice(start, end) if layout.pixels == [*range(start, end)] else layout.pixels

    def _by_numpy(self, text: str, lines: list[str]) -> _Table | None:
        """None for anything unusual, such as a fault or an empty line."""
        layout, label = self._layout, self._layout.label
        shape = len(lines), layout.width
        if self._is_plain:  # Most files are nothing but bytes, which is the quickest to read.
            with suppress(ValueError):
                table = np.loadtxt(lines, np.uint8, None, layout.dialect.separator, ndmin=2)
                if table.shape == shape:
                    texts = [] if label is None else map(str, table[:, label].tolist())
                    return table, map(self._texts.__getitem__, texts)
            self._is_plain = False
        converters: dict[int | str, Callable[[str], int]]
        converters = dict.fromkeys({*range(layout.width)} - {*layout.pixels}, len)
        converters |= dict.fromkeys(layout.blank, ("",).index)  # Refuses all else.
        if label is not None:
            converters[label] = self._texts.__getitem__
        is_whole = _REFUSES_OVERFLOW and not any(letter in text for letter in ".eEnN")
        with suppress(ValueError):
            table = np.loadtxt(
                lines,
                np.int64 if is_whole else float,
                comments=None,
                delimiter=layout.dialect.separator,
                converters=converters,
                ndmin=2,
                quotechar='"',
                encoding=None,  # Or NumPy 1 hands the converters bytes.
            )
            if table.shape == shape and (self._allow_nan or np.isfinite(table).all()):
                return self._with_codes(table)
        return None

    def _with_codes(self, table: Array) -> _Table:
        return table, [] if self._layout.label is None else map(int, table[:, self._layout.label])

    def _by_cell(self, row: Row) -> list[float]:
        layout = self._layout
        if len(row.cells) != layout.width:
            raise wrong_width(self._path, row, layout.width)
        values = [0.0] * layout.width
        for column in layout.pixels:
            number = layout.dialect.number(cell := row.cells[column])
            if number is None and not (self._allow_nan and cell in _NOT_FINITE):
                found = repr(cell[:40]) if cell else "nothing"
                cause = f"expected a number in column {column + 1}, found {found}."
                raise error_at(self._path, row.line, f"{cause} Mend or remove that line.")
            values[column] = float(cell) if number is None else number
        if any(row.cells[column] for column in layout.blank):
            raise wrong_width(self._path, row, layout.blank.start)
        if layout.label is not None:
            values[layout.label] = self._texts[row.cells[layout.label]]
        return values

    def _tables(self) -> Iterator[Array]:
        layout, first = self._layout, self._layout.skipped + 1
        with open_text(self._path, progress=None) as text:
            for _ in range(layout.skipped):
                text.readline()
            while chunk := text.read(_CHUNK_CHARS) + text.readline():
                lines = _lines(chunk)
                numbers: range | list[int] = range(first, first + len(lines))
                if chunk.isspace() or not (found := self._by_numpy(chunk, lines)):
                    rows = [*layout.dialect.rows(self._path, lines, first)]
                    cells = np.array([*map(self._by_cell, rows)]).reshape(-1, layout.width)
                    found = self._with_codes(cells)
                    numbers = [row.line for row in rows]
                table, codes = found
                self._codes.extend(codes)
                self._lines.extend(numbers)
                yield table[:, self._pixels]
                first += len(lines)

    def pieces(self, dtype: DType) -> Iterator[Array]:
        self.count = 0
        yield np.empty((0, *self._layout.shape), dtype)
        for values in self._tables():
            if self._exported == dtype == np.float32:
                values = _as_exported(values)
            self.count += len(values)
            yield _narrowed(values, dtype).reshape(-1, *self._layout.shape)

    def labels(self) -> tuple[Array, Classes]:
        if self._layout.label is None:
            return np.full(self.count, UNLABELLED), Classes(0)
        used, firsts, codes = np.unique(self._codes, return_index=True, return_inverse=True)
        written = [*self._texts]
        texts = [written[code].strip() for code in used]
        lines = {
            text: self._lines[row] for row, text in sorted(zip(firsts, texts, strict=True))[::-1]
        }
        numbers = {text: self._layout.dialect.number(text) for text in texts}
        words = [text for text in texts if numbers[text] is None]
        for text, number in numbers.items():
            if fault := _fault_of_label(text, None if words else number):
                raise error_at(self._path, lines[text], fault)
        if not words:
            labels = np.array([numbers[text] for text in texts], np.int64)[codes]
            return labels, Classes.of(labels, None, self._path)
        if all(map(is_missing, words)):  # Beside "+" or "cat", "-" may be a class.
            cause = f"the label is {words[0]!r}. Write -1 for an image that has none."
            raise error_at(self._path, lines[words[0]], cause)
        if doubt := doubt_about(texts):
            warn(self._path, f"line {lines[doubt[0]]}: {doubt[1]}")
        names, by_code = number_names(texts)
        return np.array(by_code)[codes], Classes(len(names), names)


def _fault_of_label(text: str, number: float | None) -> str:
    if not text:
        return "the label is empty. Write -1 for an image that has none."
    if any("\udc80" <= letter <= "\udcff" for letter in text):
        return "the label is not UTF-8. Save the file as CSV UTF-8."
    if number is not None and (number % 1 or not UNLABELLED <= number < 2**31):
        return f"the label {text} is no whole number from 0 up, nor -1. Check the label's column."
    return ""


def _layout(path: str, options: ImportOptions, notes: Notes | None) -> Layout:
    if notes and not options.shape:
        with suppress(DatasetError):  # The file may be another one by now.
            return find_layout(path, options.label_column, notes.shape)
    return find_layout(path, options.label_column, options.shape)


def import_csv(path: str, stage: Stage, options: ImportOptions) -> list[SplitFiles]:
    options.allow_only(path, "a table", "label_column", "shape")
    output, notes = SplitFiles(stage, options.split), notes_for_export(path)
    layout = _layout(path, options, notes)
    same_form = notes if notes and notes.shape == layout.shape else None
    exported = idx_type(path, same_form.dtype, []).newbyteorder("=") if same_form else None
    dtype = exported or _TYPES[0]
    while True:
        rows = _Rows(path, layout, exported)
        try:
            output.write_images(rows.pieces(dtype))
            break
        except _TooNarrow as found:
            dtype = found.args[0]
    if not rows.count and not same_form:
        raise IdxError._about(path, "has a header, but no rows.")
    labels, classes = rows.labels()
    if not notes:
        warn_of_signs(path, labels)
    first = same_form.channels_first if same_form else has_channels_first(layout.shape, None)
    output.write_labels(labels, (notes and notes.classes_for(labels)) or classes, first)
    return [output]
