"""What the readers of an import hand on, and what they share while they read."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np

from idxmap._core.advice import spelled
from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.header import describe_array
from idxmap._core.types import Array, DType
from idxmap._dataset.classes import Classes
from idxmap._dataset.notes import NO_RENDERING, Notes, Rendering
from idxmap._exchange.options import ImportOptions

_MAX_LISTED = 8


class LazyArray(NamedTuple):
    """An array that can be read in pieces, as often as need be."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    pieces: Callable[[], Iterator[Array]]

    def whole(self) -> Array:
        return np.concatenate(list(self.pieces())).reshape(self.shape)

    def rows(self, wanted: Array) -> "LazyArray":
        """Return the rows for which `wanted` is true."""

        def pieces() -> Iterator[Array]:
            start = 0
            for piece in self.pieces():
                yield piece[wanted[start : start + len(piece)]]
                start += len(piece)

        return LazyArray(self.name, self.dtype, (int(wanted.sum()), *self.shape[1:]), pieces)

    def __str__(self) -> str:
        return describe_array(self.dtype, self.shape)


class Labels(NamedTuple):
    """Numbers, names or one-hot rows, as the source has them."""

    name: str
    origin: str
    """For the summary, such as "the column 'label'"."""
    values: Array
    classes: Classes | None = None
    """If the source lists them. The values are then places in this list."""
    lines: Array | None = None
    """Where each stands in a text file."""


@dataclass
class Part:
    """The images that a source keeps together."""

    split: str | None
    images: LazyArray
    labels: Labels | None = None
    notes: Notes | None = None
    files: list[str] = field(default_factory=list)
    """The path of each picture, from the source's folder on and with "/"."""
    row_splits: Array | None = None
    """The split of each image, if a column gives it."""
    ids: dict[str, Array] = field(default_factory=dict)
    """The columns that name the rows, by their headings."""


@dataclass
class Job:
    """One import. A source is read once, into `spool`, so that all of it is seen before writing."""

    options: ImportOptions
    spool: IO[bytes]
    cleanup: ExitStack
    has_second_file: bool
    reads_labels: bool = False
    """Whether the images have been read, and the second file is next."""
    remarks: list[str] = field(default_factory=list)
    """What was decided or left out, for the summary."""
    rendering: Rendering = NO_RENDERING
    has_text: bool = False
    """Whether a source has turned out to be a text file, to which `encoding` applies."""

    def refuse_unused_encoding(self, name: str) -> None:
        encoding = self.options.encoding
        if encoding and not self.has_text:
            cause = f"is no text file, so {spelled('encoding', encoding)} does not apply."
            raise DatasetError._about(name, f"{cause} Leave it out.")

    def spool_array(self, array: Array) -> int:
        """Put an array aside, and return its place."""
        place = self.spool.seek(0, 2)
        pickle.dump(array, self.spool, protocol=5)  # np.save would not say that a disk is full.
        return place

    def read_spooled(self, places: Iterable[int]) -> Iterator[Array]:
        for place in places:
            self.spool.seek(place)
            yield pickle.load(self.spool)

    def leave_out(self, kind: str, names: Sequence[str]) -> None:
        if names:
            self.remarks.append(f"left out, {kind}: {listed(names)}")


def listed(names: Sequence[str]) -> str:
    text = printable(", ".join(name[:200] for name in names[:_MAX_LISTED]))
    if len(names) > _MAX_LISTED:
        text += f" and {len(names) - _MAX_LISTED} more"
    return text


def place_of(row: int, lines: Array | None) -> str:
    return f"index {row}" if lines is None else f"line {lines[row]}"
