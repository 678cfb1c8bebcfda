"""A table of any format, taken in block by block, with what is known of each column."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from idxmap._core.advice import spelled
from idxmap._core.errors import FormatError
from idxmap._core.types import Array, DType
from idxmap._dataset.classes import Classes, as_number
from idxmap._exchange.labels import distinct
from idxmap._exchange.records import Job, LazyArray, place_of

LABEL_NAME = re.compile(r"labels?|class|target|y|digit|category", re.IGNORECASE)
INDEX_NAME = re.compile(
    r"unnamed: 0(\.\d)?|index|idx|(image_?)?id|row|#|(__index_)?level_0_*|file_?(name)?|image|path",
    re.IGNORECASE,
)
_TYPES = [np.dtype(name) for name in ("u1", "i2", "i4", "f4", "f8")]
_MIN_NUMBERED_COLUMNS = 4


def pattern_of(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def named_like_pixels(header: Sequence[str]) -> set[int]:
    """Return the columns whose names differ from several others only in their numbers."""
    patterns = list(map(pattern_of, header))
    counts = Counter(patterns)
    return {
        at
        for at, each in enumerate(patterns)
        if "0" in each and counts[each] >= _MIN_NUMBERED_COLUMNS
    }


def columns_where(is_wanted: Array | np.generic) -> set[int]:
    return set(np.flatnonzero(is_wanted).tolist())


def _cast(values: Array, dtype: DType) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        return values.astype(dtype, copy=False)


def _holds(dtype: DType, values: Array) -> bool:
    if np.can_cast(values.dtype, dtype):
        return True
    if dtype.kind != "f" and not np.array_equal(_cast(values[:1], dtype), values[:1]):
        return False  # Most that do not fit show it at once.
    return np.array_equal(_cast(values, dtype), values, equal_nan=dtype.kind == "f")


def _narrowed(rows: Array) -> Array:
    """Return the rows in the type that their first needs, if that holds them all."""
    dtype = next(dtype for dtype in _TYPES if _holds(dtype, rows[:1]))
    narrow = _cast(rows, dtype)
    return narrow if narrow is rows or (narrow == rows).all() else rows


class Table:
    """The numbers wait in the job's spool. The columns `as_text` are also kept as written."""

    def __init__(
        self, job: Job, name: str, header: list[str], width: int, as_text: Collection[int] = ()
    ) -> None:
        self.name = name
        self.header = header
        self.width = width
        self.count = 0
        self.empty_cells = np.zeros(width, np.int64)
        self.word_cells = np.zeros(width, np.int64)
        self.dtype: DType | None = None
        """The type of the pixels, if the source declares one."""
        self.classes: dict[int, Classes] = {}
        """For each column whose classes the source lists."""
        self.packed: LazyArray | None = None
        """The images, if each is in one cell. That column counts as empty and has no name."""
        self.has_pictures = False
        self.encoding: str | None = None
        """That of a text file. Bytes that it does not have became U+FFFD."""
        self._job = job
        self._places: list[int] = []
        self._lines: list[Array] = []
        self._texts: dict[int, list[Array]] = {column: [] for column in as_text}
        self._first_words: dict[int, tuple[int, str]] = {}  # A row and its cell, for each column.
        self._first_nans: dict[int, tuple[int, str]] = {}  # Likewise, also for infinity.

    def add(self, numbers: Array, texts: dict[int, list[str]], lines: Sequence[int] = ()) -> None:
        """Take some rows. The cells of the columns in `texts` go into `numbers`, if they can."""
        for column, cells in texts.items():
            spellings, codes = distinct(cells)
            values = np.array(list(map(as_number, spellings)), object)
            is_number = np.array([value is not None for value in values], bool)[codes]
            is_empty = (np.array(spellings, object) == "")[codes]
            numbers[:, column] = np.where(is_number, values.astype(float)[codes], 0)
            self.empty_cells[column] += is_empty.sum()
            self.word_cells[column] += (~is_number & ~is_empty).sum()
            if not is_number.all():
                row = int(is_number.argmin())
                self._first_words.setdefault(column, (self.count + row, cells[row]))
            if column in self._texts:
                self._texts[column].append(np.array(spellings, object)[codes])
        numbers = _narrowed(numbers)
        for column in columns_where(~np.isfinite(numbers).all(axis=0)):
            row = int(np.isfinite(numbers[:, column]).argmin())
            self._first_nans.setdefault(column, (self.count + row, str(numbers[row, column])))
        self._places.append(self._job.spool_array(numbers))
        if lines:
            self._lines.append(np.array(lines))
        self.count += len(numbers)

    def lines(self, rows: Array | slice = slice(None)) -> Array | None:
        return np.concatenate(self._lines)[rows] if self._lines else None

    def place(self, row: int) -> str:
        return place_of(row, self.lines())

    def heading(self, column: int) -> str:
        return self.header[column] if column < len(self.header) else ""

    def named(self, pattern: re.Pattern[str]) -> set[int]:
        return {at for at, name in enumerate(self.header) if pattern.fullmatch(name)}

    def title(self, column: int) -> str:
        """Return what to call a column in a message."""
        return repr(self.heading(column)) if self.heading(column) else f"number {column}"

    def option_value(self, column: int) -> int | str:
        """Return the value of `label_column` that stands for this column."""
        name = self.heading(column)
        return name if name.isidentifier() and self.header.count(name) == 1 else column

    def never_repeats(self, column: int) -> bool:
        """Whether it could name the rows, which fractions do not."""
        if not self.word_cells[column] and (self.numbers([column]) % 1).any():
            return False
        return len(set(self.cells(column).tolist())) == self.count

    def text_columns(self) -> set[int]:
        """Return the columns in which most cells that are filled hold words."""
        return columns_where(2 * self.word_cells > self.count - self.empty_cells)

    def cells(self, column: int) -> Array:
        if column in self._texts:
            return np.concatenate([np.empty(0, object), *self._texts[column]])
        self.require_numbers([column])
        return self.numbers([column])[:, 0]

    def require_decoded(self, cells: Iterable[object]) -> None:
        """Refuse cells that are about to be used, if they have letters that could not be read."""
        for cell in map(str, cells):
            if self.encoding and "\ufffd" in cell:
                cause = f"{cell[:80]!r} has bytes that are not {self.encoding}."
                advice = f"name its encoding, as in {spelled('encoding', 'cp1252')}"
                raise FormatError._about(self.name, f"{cause} Save it as CSV UTF-8, or {advice}.")

    def ids(self) -> dict[str, Array]:
        named = sorted(self.named(INDEX_NAME).intersection(self._texts))
        return {self.heading(at): self.cells(at) for at in named}

    def numbers(self, columns: list[int]) -> Array:
        """Return a few columns, with 0 for each cell that is no number."""
        copies = [piece.copy() for piece in self._pieces(columns)]  # A view holds its whole block.
        return np.concatenate([np.empty((0, len(columns))), *copies])

    def _pieces(self, columns: list[int]) -> Iterator[Array]:
        is_run = columns == list(range(columns[0], columns[-1] + 1))
        wanted = slice(columns[0], columns[-1] + 1) if is_run else columns
        return (block[:, wanted] for block in self._job.read_spooled(self._places))

    def require_numbers(self, columns: list[int]) -> None:
        self._refuse(self._first_words, columns)

    def _refuse(self, cells: dict[int, tuple[int, str]], columns: list[int]) -> None:
        faults = [(cells[at], at) for at in columns if at in cells]
        if faults:
            (row, cell), column = min(faults)
            found = repr(cell[:40]) if cell else "nothing"
            cause = f"expected a number in the column {self.title(column)}, found {found}."
            advice = "Mend or remove that row."
            raise FormatError._about(self.name, f"{self.place(row)}: {cause} {advice}")

    def _keeps_declared_type(self, piece: Array) -> bool:
        if self.dtype == np.float32:  # An export has nine digits.
            return np.allclose(_cast(piece, np.dtype("f4")), piece, 5.1e-9, 0, equal_nan=True)
        return self.dtype is not None and _holds(self.dtype, piece)

    def images(self, columns: list[int]) -> LazyArray:
        """Return these columns in the declared type, or else in the first that holds them."""
        self.require_numbers(columns)
        if self.dtype is None:
            self._refuse(self._first_nans, columns)
        types = _TYPES
        declared = self.dtype
        for piece in self._pieces(columns):
            types = [dtype for dtype in types if _holds(dtype, piece)]
            if not self._keeps_declared_type(piece):
                declared = None
            if len(types) == 1 and declared is None:
                break
        dtype = types[0] if declared is None else declared

        def pieces() -> Iterator[Array]:
            return (_cast(piece, dtype) for piece in self._pieces(columns))

        return LazyArray(self.name, dtype, (self.count, len(columns)), pieces)
