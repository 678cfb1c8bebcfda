"""The one streaming path: through any containers to a checked header and checked data."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from idxmap._errors import IdxError, LimitError, TruncatedError, report_surplus
from idxmap._format.containers import MAGIC_BYTES, MAX_RATIO, Decompressor, recognize
from idxmap._format.header import Header, describe_array, parse_header
from idxmap._format.reader import (
    CHUNK,
    Reader,
    bytes_left,
    damaged,
    file_read,
    name_of,
    source_read,
)
from idxmap._io.source import Source
from idxmap._native.header import HeaderFault
from idxmap._options import DEFAULTS, ReadOptions
from idxmap._types import Readable, StrPath

MAX_NESTING = 4
_DEFAULT_MAX_BYTES = 64 << 30


def _max_bytes() -> int:
    setting = os.environ.get("IDXMAP_MAX_BYTES", "").strip()
    if not setting:
        return _DEFAULT_MAX_BYTES
    if not (match := re.fullmatch(r"(\d+) *(?:([KMGT])(?:iB)?)?", setting)):
        raise ValueError(f"IDXMAP_MAX_BYTES is {setting!r}: expected bytes, or a size like 200GiB")
    return int(match[1]) << 10 * " KMGT".index(match[2] or " ")


class Stream:
    """An IDX file being read from front to back. Opening it reads the header and no more."""

    def __init__(
        self, origin: Source | Readable, options: ReadOptions, cleanup: ExitStack, explain: bool
    ) -> None:
        self.options = options
        self.surplus = ""
        """What was found after the data, once that is known."""
        self._layers: list[Decompressor] = []
        self._capacity: int | None = None  # The most that the IDX file can be, if known.
        if isinstance(origin, Source):
            self.name, self._capacity = origin.name, origin.size
            self._reader = Reader(source_read(origin))
            source = None if origin.size is None else origin
        else:
            self.name, self._capacity = name_of(origin), bytes_left(origin)
            self._reader, source = Reader(file_read(origin, self.name)), None
        compression = self._unwrap(source, cleanup)
        self._size = source.size if source and not compression else None
        self.head, self.header = self._read_header(compression, explain)

    def _unwrap(self, source: Source | None, cleanup: ExitStack) -> str | None:
        kinds: list[str] = []
        while kind := recognize(self._reader.peek(MAGIC_BYTES)):
            kinds.append(kind)
            if len(kinds) > MAX_NESTING:
                cause = f"containers are nested beyond the limit of {MAX_NESTING} deep"
                raise LimitError._about(self.name, f"{cause} ({'+'.join(kinds)}). Unpack it first.")
            if kind == "zip":
                from idxmap._format.archives import open_zip

                read, self._capacity = open_zip(self._reader, source, self.name, cleanup)
            else:
                self._layers.append(Decompressor(kind, self._reader, self.name))
                read = self._layers[-1].read
                self._capacity = self._capacity and self._capacity * MAX_RATIO[kind]
            self._reader, source = Reader(read), None
        return "+".join(kinds) or None

    def _read_header(self, compression: str | None, explain: bool) -> tuple[bytes, Header]:
        head = self._reader.peek(4)
        if len(head) == 4 and head.startswith(b"\0\0"):
            head = self._reader.peek(4 + 4 * head[3])
        try:
            header = parse_header(head, compression)
        except HeaderFault as fault:
            if not explain:
                raise
            from idxmap._format.diagnose import header_error

            error = header_error(self.name, fault.args[0], self._reader, compression, self._size)
            raise error from None
        return self._reader.read(header.offset), header

    def check_length(self) -> None:
        """Hold the header against the file's size, as far as that is known without reading."""
        header = self.header
        if self._capacity is None:
            return
        room = max(self._capacity - header.offset, 0)
        if room == header.nbytes or (room > header.nbytes and self._size is None):
            return
        from idxmap._format import diagnose

        if header.compression:
            raise diagnose.endian_error(
                self.name, self.head, self._reader, None
            ) or diagnose.capacity_error(self.name, header, room)
        if room < header.nbytes:
            raise diagnose.shortfall_error(self.name, self.head, header, room)
        self._found_surplus(diagnose.surplus_cause(self.head, header, room))

    def check_limit(self, decoded_bytes: int) -> None:
        """Refuse to decode more than IDXMAP_MAX_BYTES."""
        decoded_bytes = max(decoded_bytes, self.header.nbytes)
        if decoded_bytes > (limit := _max_bytes()):
            cause = (
                f"too large: {describe_array(*self.header[:2])} decodes to {decoded_bytes:,} "
                f"bytes, and the limit is {limit:,}. If that is right, raise IDXMAP_MAX_BYTES."
            )
            raise self.too_large(cause)

    def too_large(self, cause: str) -> IdxError:
        """The error for a size that cannot be decoded, unless byte order explains it."""
        from idxmap._format.diagnose import endian_error

        backwards = endian_error(self.name, self.head, self._reader, None)
        return backwards or LimitError._about(self.name, cause)

    def check_readable(self) -> None:
        """The checks before a read that keeps nothing. Only unpacking has a limit."""
        self.check_length()
        if self.header.compression:
            self.check_limit(self.header.nbytes)

    def chunks(self) -> Iterator[bytes]:
        """The data, in pieces of whole values. Its end comes only after every check has passed."""
        expected, item = self.header.nbytes, self.header.dtype.itemsize
        found, carry = 0, b""
        try:
            while data := self._reader.read(min(expected - found, CHUNK)):
                found += len(data)
                data = carry + data
                whole = len(data) - len(data) % item
                data, carry = data[:whole], data[whole:]
                yield data
            if found == expected:
                if self._size is None:
                    self._read_to_end()
                return
        except TruncatedError:
            pass  # Reported below, with the counts.
        if kind := self._foreign_tail():
            raise damaged(self.name, kind, f"foreign bytes after {found:,} of {expected:,}")
        from idxmap._format.diagnose import shortfall_error

        raise shortfall_error(self.name, self.head, self.header, found)

    def _foreign_tail(self) -> str | None:
        return next((layer.kind for layer in self._layers if layer.foreign_tail), None)

    def _read_to_end(self) -> None:
        """Checksums come last. Go far enough to recognise four channels, and no further."""
        expected = self.header.nbytes
        allowance = 3 * expected + CHUNK
        if extra := self._reader.skip(allowance + 1):
            from idxmap._format import diagnose

            if extra > allowance:
                raise diagnose.runaway_error(self.name, self.header, expected + allowance)
            cause = diagnose.surplus_cause(self.head, self.header, expected + extra)
            self._found_surplus(cause)
        elif kind := self._foreign_tail():
            cause = f"trailing bytes: expected nothing after the {kind} data, found other bytes."
            self._found_surplus(cause)

    def warn_of_surplus(self) -> None:
        """Call this once the data has been put to use."""
        if self.surplus:
            report_surplus(self.name, self.surplus, strict=False)

    def _found_surplus(self, cause: str) -> None:
        self.surplus = cause
        if self.options.strict:
            report_surplus(self.name, cause, strict=True)


@contextmanager
def open_stream(
    origin: Source | Readable | StrPath, options: ReadOptions = DEFAULTS, explain: bool = True
) -> Iterator[Stream]:
    """Stream a path, an open source or a caller's file; only a path is closed afterwards."""
    with ExitStack() as cleanup:
        if isinstance(origin, str | bytes | os.PathLike):
            origin = cleanup.enter_context(Source(origin))
        yield Stream(origin, options, cleanup, explain)


def read_header(path: StrPath | Readable) -> Header:
    """Read the header of an IDX file, through any containers, and none of its data."""
    with open_stream(path) as stream:
        return stream.header


def peek_header(path: StrPath) -> Header | None:
    """The header, or None; no time is spent on finding out why there is none."""
    with suppress(HeaderFault, IdxError, OSError), open_stream(path, explain=False) as stream:
        return stream.header
    return None
