"""Writes an IDX file whose number of rows is not known beforehand."""

from __future__ import annotations

import itertools
import os
import shutil
import tempfile
import threading
import weakref
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Self

import numpy as np

from idxmap._core.errors import IdxError, printable, warn
from idxmap._core.format.decode import cast
from idxmap._core.format.gzip_writer import GzipWriter
from idxmap._core.format.header import encode_header
from idxmap._core.format.write import (
    MAX_SIZE,
    checked_array,
    compressed,
    stored_type,
    suffix_of,
    write_values,
)
from idxmap._core.io.files import SUFFIXES
from idxmap._core.io.output import is_stream, replacing
from idxmap._core.io.paths import local_path
from idxmap._core.types import Array, DType, StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _unfinished_name(path: str) -> str:
    """The first free one of NAME.unfinished, NAME.2.unfinished and so on."""
    numbered = (f"{path}.{number}.unfinished" for number in itertools.count(2))
    names = itertools.chain([f"{path}.unfinished"], numbered)
    return next(name for name in names if not os.path.lexists(name))


class _Output:
    """A file of rows, whose header is written last. `stored` is None until there are rows."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.process = os.getpid()
        self.stored: DType | None = None
        self.row_shape: tuple[int, ...] = ()
        self.count = 0
        self._real_path = os.path.realpath(name)
        self._is_stream = is_stream(name)
        self._cleanup = ExitStack()
        self._file = self._cleanup.enter_context(replacing(name))
        self._gzip: GzipWriter | None = None
        self._spool: IO[bytes] | None = None  # Holds the rows where a header cannot be amended.

    def _header(self) -> bytes:
        assert self.stored is not None
        return encode_header(self.stored, (self.count, *self.row_shape))

    def _begin(self) -> None:
        suffix = suffix_of(self.name)
        if self._is_stream:
            self._spool = self._cleanup.enter_context(tempfile.TemporaryFile())
        elif suffix == ".gz":
            self._gzip = GzipWriter(self._file, self._header())
        elif suffix in SUFFIXES:
            folder = os.path.dirname(self._real_path)
            self._spool = self._cleanup.enter_context(tempfile.TemporaryFile(dir=folder))
        else:
            self._file.write(self._header())

    def write(self, values: Array, stored: DType) -> None:
        if self.stored is None:
            self.stored = stored
            self.row_shape = values.shape[1:]
            self._begin()
        body = self._gzip or self._spool or self._file
        write_values(body.write, values, stored)
        (self._spool or self._file).flush()  # Or a forked child would write the buffer again.
        self.count += len(values)

    def _complete(self) -> None:
        if self._spool:
            self._spool.seek(0)
            with compressed(self._file, self.name) as packed:
                packed.write(self._header())
                shutil.copyfileobj(self._spool, packed)
        elif self._gzip:
            self._gzip.amend_head(self._header())
            self._gzip.finish()
        else:
            self._file.seek(0)
            self._file.write(self._header())

    def finish(self) -> None:
        with self._cleanup:
            if self.stored is None:
                cause = "nothing was appended, so it has no type. Append an array of no rows."
                raise IdxError._about(self.name, cause)
            self._complete()

    def discard(self, reason: BaseException) -> None:
        self._cleanup.__exit__(type(reason), reason, reason.__traceback__)

    def abandon(self) -> None:
        """Keep the rows of a Writer that was never closed, and replace nothing."""
        if self.stored is None or os.getpid() != self.process:
            self.discard(GeneratorExit())
        elif self._is_stream:
            self.finish()
        else:
            self._complete()
            self._file.close()
            kept = _unfinished_name(self._real_path)
            os.rename(self._file.name, kept)
            self.discard(GeneratorExit())
            warn(self.name, f"its Writer was never closed. The rows are in {printable(kept)}.")


class Writer:
    """Writes an IDX file a few rows at a time, in bounded memory.

    The file appears only when the writer is closed without an error, and replaces what is there
    as `save` does. A writer that is never closed leaves its rows in `NAME.unfinished` instead.

    The type and the shape of a row come from the first `append`. Threads may share a writer, but
    processes may not.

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
        self._name = local_path(path)
        self._output = _Output(self._name)
        self._finalizer = weakref.finalize(self, self._output.abandon)
        self._is_written = False
        self._lock = threading.Lock()

    def _require_own_process(self) -> None:
        if os.getpid() != self._output.process:
            cause = "its Writer belongs to another process. Give each process a file of its own."
            raise IdxError._about(self._name, cause)

    def append(self, rows: ArrayLike) -> None:
        """Add rows. If they are refused, the writer stays as it was.

        Args:
            rows: An array with any number of rows along its first axis.

        Raises:
            IdxError: The rows have another shape than the first ones, or a value that the file's
                type cannot hold exactly; or the writer is closed, or is another process's.
            OSError: Writing failed. The writer then discards the file.

        Examples:
            >>> with idxmap.Writer("numbers.idx") as out:
            ...     out.append(np.array([1, 2], np.int16))  # This sets the type.
            ...     out.append([300])
            >>> idxmap.load("numbers.idx").tolist()
            [1, 2, 300]
        """
        self._require_own_process()
        with self._lock:
            if not self._finalizer.alive:
                raise IdxError._about(self._name, "its Writer is closed, and takes no more rows.")
            if isinstance(rows, list | tuple) and not rows:  # It has no type and no row's shape.
                return
            values, stored = self._checked(rows)
            try:
                self._output.write(values, stored)
            except BaseException as error:
                self._finalizer.detach()
                self._output.discard(error)
                raise

    def _checked(self, rows: ArrayLike) -> tuple[Array, DType]:
        """The rows as an array, and the type that the file stores."""
        values = checked_array(self._name, rows)
        if not values.ndim and values.dtype.hasobject:
            cause = f"expected an array or a list of rows, found {type(rows).__name__}."
            raise IdxError._about(self._name, cause)
        if not values.ndim:
            raise IdxError._about(self._name, "expected rows, found one number. Append [number].")
        stored = self._output.stored
        if stored is None:
            return values, stored_type(self._name, values)
        values = self._conform_to_first_rows(values, stored, self._output.row_shape)
        if self._output.count + len(values) > MAX_SIZE:
            raise IdxError._about(self._name, "IDX ends at 2**32 - 1 rows. Begin another file.")
        return values, stored

    def _conform_to_first_rows(self, values: Array, stored: DType, shape: tuple[int, ...]) -> Array:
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
        self._require_own_process()
        with self._lock:
            if self._finalizer.detach():
                self._output.finish()
                self._is_written = True
            elif not self._is_written:
                raise IdxError._about(self._name, "was not written, because of an earlier error.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.close()
            return
        with self._lock:
            if self._finalizer.detach():
                self._output.discard(GeneratorExit())  # `error` is not about this file.

    def __repr__(self) -> str:
        return f"<Writer of {self._name!r}, {self._output.count} rows>"
