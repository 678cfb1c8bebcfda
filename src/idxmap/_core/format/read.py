"""Reads an IDX file from front to back: through any containers to a checked header and data."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from idxmap._core.errors import COPY_AGAIN, FormatError, IdxError, LimitError, TruncatedError
from idxmap._core.format import diagnose
from idxmap._core.format.containers import Unpacked, damaged
from idxmap._core.format.header import Header, describe_array, parse_header
from idxmap._core.format.surplus import Surplus
from idxmap._core.io.files import EXHAUSTED, bytes_left, read_fully
from idxmap._core.io.paths import local_path
from idxmap._core.io.progress import progress_bar
from idxmap._core.io.source import Source
from idxmap._core.options import DEFAULTS, ReadOptions, size_setting
from idxmap._core.types import Readable, StrPath
from idxmap._native.header import HeaderFault

CHUNK = 1 << 19
_BYTES_BETWEEN_REPORTS = 1 << 26
_DEFAULT_MAX_BYTES = 64 << 30
_MEASURED_BYTES = 64 << 20  # How far a bad file is read on to learn its length.


def max_bytes() -> int:
    """The most that a file may decode to."""
    return size_setting("IDXMAP_MAX_BYTES", _DEFAULT_MAX_BYTES)


def name_of(origin: object) -> str:
    """What messages call a path or an open file."""
    for name in origin, getattr(origin, "name", None):
        if isinstance(name, str | bytes | os.PathLike) and os.fspath(name):
            return os.fsdecode(name)
    return f"<{type(origin).__name__}>"


def _read_head(file: Readable) -> bytes:
    """Read the bytes that a header takes, and no more."""
    head = read_fully(file, 4)
    if len(head) == 4 and head.startswith(b"\0\0"):
        head += read_fully(file, 4 * head[3])
    return head


class IdxReader:
    """Making one reads the header and no more.

    Attributes:
        surplus: What follows the data, once that is known. Only `strict=False` lets it pass.
    """

    def __init__(
        self, file: Any, contents: Unpacked, options: ReadOptions, rewind_to: int | None
    ) -> None:
        """`contents` unpacks `file`, which began at `rewind_to`; that is None if it cannot seek."""
        self.name = contents.name
        self.options = options
        self.surplus: Surplus | None = None
        self._file = file
        self._contents = contents
        self._rewind_to = rewind_to
        self._position = 0
        self._start = b""  # The first bytes, kept for a diagnosis.
        self.header = self._read_header()

    # The header and the data.

    def read(self, size: int) -> bytes:
        data = self._contents.read(size)
        self._position += len(data)
        if len(self._start) < diagnose.START_BYTES:
            self._start += data[: diagnose.START_BYTES]
        return data

    def _read_header(self) -> Header:
        head = _read_head(self)
        try:
            return parse_header(head, self._contents.compression)
        except HeaderFault as fault:
            read_fully(self, diagnose.START_BYTES)
            layout = None
            if b"\0\0" in (head[:2], head[2:4]):  # Or it is no IDX header in either byte order.
                layout = self._explain_layout(self._measure(_MEASURED_BYTES))
            raise diagnose.header_error(self.name, self._start, fault.args[0], layout) from None

    @property
    def is_plain(self) -> bool:
        """Whether the data lies uncompressed in a file whose length is known."""
        return self._rewind_to is not None and not self.header.compression

    def check_length(self) -> None:
        """Hold the header against the file's size, as far as that is known without reading."""
        capacity = self._contents.capacity
        declared = self.header.offset + self.header.nbytes
        if capacity is not None and capacity < declared:
            raise self._too_short(self._measure(_MEASURED_BYTES))
        if self.is_plain and capacity != declared:
            self._found_extra_bytes(capacity)

    def check_size(self, itemsize: int) -> int:
        """Return the bytes that the data takes with values of this size, unless it is too many."""
        self.check_length()
        header = self.header
        size = math.prod(header.shape) * itemsize
        limit = max_bytes()
        if max(size, header.nbytes) > limit:
            cause = (
                f"too large: {describe_array(header.dtype, header.shape)} decodes to "
                f"{max(size, header.nbytes):,} bytes, and the limit is {limit:,}. "
                "If that shape is right, raise IDXMAP_MAX_BYTES."
            )
            raise LimitError._about(self.name, cause)
        return size

    def check_readable(self) -> None:
        """The checks before a read that keeps nothing. Only unpacking has a limit."""
        if self.header.compression:
            self.check_size(self.header.dtype.itemsize)
        else:
            self.check_length()

    def chunks(self) -> Iterator[bytes]:
        """The data, in pieces of whole values. Its end comes only after every check has passed."""
        itemsize = self.header.dtype.itemsize
        end = self.header.offset + self.header.nbytes
        while self._position < end:
            try:
                data = self.read(min(end - self._position, CHUNK))
                data += read_fully(self, -len(data) % itemsize)
            except TruncatedError:
                sizes = diagnose.expected_and_found(self.header, self._position)
                cause = f"truncated: {sizes}. {COPY_AGAIN}"
                raise TruncatedError._about(self.name, cause) from None
            if not data or len(data) % itemsize:
                raise self._too_short(self._position)
            yield data
        self._check_the_end()

    def read_into(self, target: memoryview) -> None:
        """Have the system fill `target` with all data of a plain file, without a copy."""
        done = 0
        with progress_bar(self.name, self.options.progress) as report:
            while done < len(target):
                count = self._file.readinto(target[done : done + _BYTES_BETWEEN_REPORTS])
                self._position += count
                if count == 0:
                    raise self._too_short(self._position)
                done += count
                report(done, len(target))

    def warn_of_surplus(self) -> None:
        """Call this once the data has been put to use."""
        if self.surplus:
            self.surplus.report(self.name, self.header, strict=False)

    # Explaining a length that is not the declared one.

    def _check_the_end(self) -> None:
        """Read to the end, where the checksums are."""
        if self.surplus:
            return
        if self.read(1):
            self._found_extra_bytes(self._measure(8 * self._position + _MEASURED_BYTES))
            return
        kind = self._contents.foreign_tail()
        if kind:
            self._note_surplus(Surplus(after=kind))

    def _measure(self, most: int) -> int | None:
        """The unpacked length of the file, or None if it runs on past `most` bytes."""
        if self._rewind_to is not None and not self._contents.compression:
            return self._contents.capacity
        while self._position <= most:
            if not self.read(CHUNK):
                return self._position
        return None

    def _explain_layout(self, length: int | None) -> str | None:
        if length is None:
            return None
        if self._rewind_to is None:
            return diagnose.explain_layout(self._start, length, lambda: 0)
        position = self._file.tell()
        with self._read_again() as contents:
            start = read_fully(contents, diagnose.START_BYTES)
        layout = diagnose.explain_layout(start, length, self._count_crlf)
        self._file.seek(position)
        return layout

    def _read_again(self) -> Unpacked:
        self._file.seek(self._rewind_to)
        return Unpacked(self._file, self.name)

    def _count_crlf(self) -> int:
        count = 0
        last = b""
        with self._read_again() as contents:
            while data := contents.read(CHUNK):
                pairs = (last + data).count(b"\r\n")
                if pairs < data.count(b"\n"):
                    return 0
                count += pairs
                last = data[-1:]
        return count

    def _too_short(self, length: int | None) -> IdxError:
        sizes = diagnose.expected_and_found(self.header, length)
        kind = self._contents.foreign_tail()
        if kind:
            return damaged(self.name, kind, f"{sizes} before foreign bytes")
        layout = self._explain_layout(length)
        if layout:
            return FormatError._about(self.name, f"{sizes}: {layout}")
        cause = f"truncated: {sizes}. {COPY_AGAIN} If it is complete, its header is wrong."
        return TruncatedError._about(self.name, cause)

    def _found_extra_bytes(self, length: int | None) -> None:
        if length is None:
            declared = self.header.nbytes
            cause = f"holds far more than the {declared:,} bytes that its header declares."
            raise FormatError._about(self.name, f"{cause} Check its header.")
        sizes = diagnose.expected_and_found(self.header, length)
        layout = self._explain_layout(length)
        if layout:
            raise FormatError._about(self.name, f"{sizes}: {layout}")
        self._note_surplus(Surplus(length - self.header.offset - self.header.nbytes))

    def _note_surplus(self, surplus: Surplus) -> None:
        self.surplus = surplus
        if self.options.strict:
            surplus.report(self.name, self.header, strict=True)


@contextmanager
def open_idx(
    origin: Source | Readable | StrPath, options: ReadOptions = DEFAULTS
) -> Iterator[IdxReader]:
    """Read a path, an open source or a caller's file. Only a path is closed afterwards."""
    name = name_of(origin)
    if isinstance(origin, io.TextIOBase):
        raise FormatError._about(name, "is open in text mode. Open it with mode 'rb'.")
    with ExitStack() as cleanup:
        if isinstance(origin, str | bytes | os.PathLike):
            origin = cleanup.enter_context(Source(origin))
        file: Any = origin
        if isinstance(origin, Source):
            file = io.FileIO(origin.fd, closefd=False)
            if origin.size is not None:
                file.seek(0)
        rewind_to = None if bytes_left(file) is None else file.tell()
        contents = cleanup.enter_context(Unpacked(file, name))
        yield IdxReader(file, contents, options, rewind_to)


def read_header(path: StrPath | Readable) -> Header:
    """Read the header of an IDX file, through any containers. The data is not checked.

    Args:
        path: A path, or an open binary file or pipe.

    Returns:
        The file's type, shape and compression, and where its data lies.

    Raises:
        FileNotFoundError: There is no such file.
        IdxError: The file does not begin with a sound IDX header.

    Examples:
        >>> idxmap.save("images.idx.gz", np.zeros((10, 28, 28), np.uint8))
        >>> header = idxmap.read_header("images.idx.gz")
        >>> header.shape, header.dtype, header.compression
        ((10, 28, 28), dtype('uint8'), 'gzip')
    """
    if isinstance(path, str | bytes | os.PathLike):
        path = local_path(path)
    with open_idx(path) as reader:
        return reader.header


def peek_header(path: StrPath) -> Header | None:
    """The header of a file that may be anything, or None. No time is spent on why."""
    try:
        with open(path, "rb", buffering=0) as file, Unpacked(file, "") as contents:
            return parse_header(_read_head(contents), contents.compression)
    except (HeaderFault, IdxError):
        return None
    except OSError as error:
        if error.errno in EXHAUSTED:
            raise
        return None
