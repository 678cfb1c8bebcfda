"""Writes an IDX file whose number of rows is not known beforehand."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Self

import numpy as np

from idxmap._errors import IdxError, warn
from idxmap._format.containers import SUFFIXES
from idxmap._format.decode import cast
from idxmap._format.gzip_writer import GzipWriter
from idxmap._format.header import encode_header
from idxmap._format.read import CHUNK
from idxmap._format.write import (
    MAX_SIZE,
    checked_array,
    compressed,
    stored_type,
    suffix_of,
    write_values,
)
from idxmap._io.output import is_stream, replacing
from idxmap._types import Array, DType, StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class _Output:
    """A file whose header is written last."""

    def __init__(self, name: str) -> None:
        self._name, self._cleanup, self._process = name, ExitStack(), os.getpid()
        self._folder = None if is_stream(name) else os.path.dirname(os.path.realpath(name))
        self._file = self._cleanup.enter_context(replacing(name))
        self._body: IO[bytes] | GzipWriter = self._file
        self._spool: IO[bytes] | None = None

    def begin(self, head: bytes) -> None:
        suffix = suffix_of(self._name)
        if self._folder is None or (
            suffix in SUFFIXES and suffix != ".gz"
        ):  # Its start cannot be amended.
            self._spool = self._cleanup.enter_context(tempfile.TemporaryFile(dir=self._folder))
            self._body = self._spool
        elif suffix == ".gz":
            self._body = self._cleanup.enter_context(GzipWriter(self._file, head))
        else:
            self._file.write(head)

    def write(self, values: Array, stored: DType) -> None:
        write_values(self._body.write, values, stored)
        (self._spool or self._file).flush()  # Or a forked child would write the buffer again.

    def finish(self, head: bytes) -> None:
        with self._cleanup:
            if self._spool:
                self._spool.seek(0)
                with compressed(self._file, self._name) as packed:
                    packed.write(head)
                    while data := self._spool.read(CHUNK):
                        packed.write(data)
            elif isinstance(self._body, GzipWriter):
                self._body.amend_head(head)
            else:
                self._file.seek(0)
                self._file.write(head)

    def discard(self, reason: BaseException) -> None:
        self._cleanup.__exit__(type(reason), reason, reason.__traceback__)

    def abandon(self) -> None:
        self.discard(GeneratorExit())
        if os.getpid() == self._process:
            warn(self._name, "was not written, since its Writer was never closed.")


class Writer:
    """Writes an IDX file a few rows at a time, in bounded memory.

    The file appears only when the writer is closed without an error, and replaces what is there
    as `save` does. The type and the shape of a row come from the first `append`. Threads may share
    a writer.

    Args:
        path: Where to write. The suffixes .gz, .xz, .bz2 and .zip compress.

    Raises:
        OSError: The file cannot be written.

    Examples:
        >>> with idxmap.Writer("images.idx.gz") as out:
        ...     for count in 5, 1, 3:
        ...         out.append(np.zeros((count, 28, 28), np.uint8))
        >>> idxmap.read_header("images.idx.gz").shape
        (9, 28, 28)
    """

    def __init__(self, path: StrPath) -> None:
        self._name = os.fsdecode(path)
        self._output = _Output(self._name)
        self._is_open = weakref.finalize(self, self._output.abandon)
        self._form: tuple[DType, tuple[int, ...]] | None = None
        self._count, self._is_written, self._turn = 0, False, threading.Lock()

    def append(self, rows: ArrayLike) -> None:
        """Add rows. If they are refused, the writer stays as it was.

        Args:
            rows: An array with any number of rows along its first axis.

        Raises:
            IdxError: The rows have another shape than the first ones, or a value that the file's
                type cannot hold exactly; or the writer is closed.
            OSError: Writing failed. The writer then discards the file.

        Examples:
            >>> with idxmap.Writer("numbers.idx") as out:
            ...     out.append(np.array([1, 2], np.int16))  # This sets the type.
            ...     out.append([300])
            >>> idxmap.load("numbers.idx").tolist()
            [1, 2, 300]
        """
        with self._turn:
            self._append(rows)

    def _append(self, rows: ArrayLike) -> None:
        if not self._is_open.alive:
            raise IdxError._about(self._name, "its Writer is closed, and takes no more rows.")
        if isinstance(rows, list | tuple) and not rows:  # It has neither a type nor a row's shape.
            return
        values = checked_array(self._name, rows)
        if not values.ndim and values.dtype.hasobject:
            cause = f"expected an array or a list of rows, found {type(rows).__name__}."
            raise IdxError._about(self._name, cause)
        if not values.ndim:
            raise IdxError._about(self._name, "expected rows, found one number. Append [number].")
        stored, shape = self._form or (stored_type(self._name, values), values.shape[1:])
        if self._form:
            values = self._like_the_first(values, stored, shape)
        if self._count + len(values) > MAX_SIZE:
            raise IdxError._about(self._name, "IDX ends at 2**32 - 1 rows. Begin another file.")

        def write() -> None:
            if not self._form:
                self._output.begin(encode_header(stored, (0, *shape)))
            self._output.write(values, stored)
            self._form, self._count = (stored, shape), self._count + len(values)

        self._or_discard(write)

    def _like_the_first(self, values: Array, stored: DType, shape: tuple[int, ...]) -> Array:
        if values.shape == (0,):  # As np.array([]), which has no shape of a row.
            return np.empty((0, *shape), stored)
        if values.shape[1:] != shape:
            advice = " For a single row, append [row]." if values.shape == shape else ""
            cause = f"expected rows of shape {shape} as before, found rows of {values.shape[1:]}."
            raise IdxError._about(self._name, cause + advice)
        if values.dtype.kind not in "biuf":
            raise IdxError._about(self._name, f"expected real numbers, found {values.dtype}.")
        if values.dtype.newbyteorder(">") == stored:
            return values
        advice = "The first rows set the type: give them as int16, int32, float32 or float64."
        result = cast(self._name, values, stored, advice)
        if stored.kind == "f":
            with np.errstate(invalid="ignore"):
                rounded = (result.astype(values.dtype) != values) & (values == values)
            if rounded.any():
                cause = f"the value {values[rounded][0]} cannot be held exactly by {stored.name}."
                raise IdxError._about(self._name, f"{cause} Convert all rows to one type first.")
        return result

    def _or_discard(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._is_open.detach()
            self._output.discard(error)
            raise

    def close(self) -> None:
        """Finish the file and give it its name. A `with` block does this. Closing twice is safe.

        Raises:
            IdxError: Nothing was appended, or an earlier write failed.
            OSError: The file cannot be finished.

        Examples:
            >>> import os
            >>> out = idxmap.Writer("numbers.idx")
            >>> out.append([3, 1, 4])
            >>> os.path.exists("numbers.idx")
            False
            >>> out.close()
            >>> os.path.exists("numbers.idx")
            True
        """

        def finish() -> None:
            if not self._form:
                cause = "nothing was appended, so it has no type. Append an array of no rows."
                raise IdxError._about(self._name, cause)
            self._output.finish(encode_header(self._form[0], (self._count, *self._form[1])))
            self._is_written = True

        with self._turn:
            if self._is_open.detach():
                self._or_discard(finish)
            elif not self._is_written:
                raise IdxError._about(self._name, "was not written, because of an earlier error.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.close()
            return
        with self._turn:
            if self._is_open.detach():
                self._output.discard(GeneratorExit())  # `error` is not about this file.

    def __repr__(self) -> str:
        return f"<Writer of {self._name!r}, {self._count} rows>"
