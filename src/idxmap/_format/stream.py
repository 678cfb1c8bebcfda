"""The one streaming path: through any containers to a checked header and checked data."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from idxmap._errors import CorruptError, IdxError, LimitError, TruncatedError, report_surplus
from idxmap._format.containers import CONTAINERS, MAGIC_BYTES, Decompressor, recognize
from idxmap._format.header import Header, describe_array, parse_header
from idxmap._format.reader import CHUNK, Origin, Reader, ZipFault, damaged, out_of_memory
from idxmap._io.files import EXHAUSTED
from idxmap._io.progress import progress_bar
from idxmap._io.size_setting import size_setting
from idxmap._io.source import Source
from idxmap._native.header import HeaderFault
from idxmap._options import DEFAULTS, ReadOptions
from idxmap._types import Readable, StrPath

if TYPE_CHECKING:
    from idxmap._format.diagnose import Diagnosis

MAX_NESTING = 4
_DEFAULT_MAX_BYTES = 64 << 30
_SURPLUS_SAMPLE = 1 << 16
_STRAIGHT = 1 << 26


class Unpacked:
    """The bytes inside all of a file's containers."""

    def __init__(
        self, origin: Origin, stored: Reader, cleanup: ExitStack, peeking: bool = False
    ) -> None:
        self.reader = stored
        self.capacity = origin.size
        """The most that there can be, if that is known."""
        self._layers: list[Decompressor] = []
        kinds: list[str] = []
        name, source = origin.name, origin.source
        while kind := recognize(self.reader.peek(MAGIC_BYTES)):
            kinds.append(kind)
            if len(kinds) > MAX_NESTING:
                cause = f"containers are nested beyond the limit of {MAX_NESTING} deep"
                raise LimitError._about(name, f"{cause} ({'+'.join(kinds)}). Unpack it first.")
            if kind == "zip":
                from idxmap._format.archives import open_zip

                read, self.capacity = open_zip(self.reader, source, name, cleanup, peeking)
            else:
                self._layers.append(Decompressor(kind, self.reader, name))
                read = self._layers[-1].read
                self.capacity = self.capacity and self.capacity * CONTAINERS[kind].max_ratio
            self.reader, source = Reader(read), None
        self.compression = "+".join(kinds) or None

    def foreign_tail(self) -> str | None:
        """The container that was followed by foreign bytes, if any."""
        return next((layer.kind for layer in self._layers if layer.foreign_tail), None)


def _read_again(origin: Origin, unpack: bool, offset: int) -> Iterator[bytes]:
    """The bytes from an offset, as far as they can be had."""
    with ExitStack() as cleanup, suppress(IdxError, ZipFault):
        if unpack:
            reader = Unpacked(origin, origin.read_again(), cleanup).reader
            reader.skip(offset)
        else:
            reader = origin.read_again(offset)
        yield from iter(partial(reader.read, CHUNK // 8), b"")


def _diagnose(symptom: str, origin: Origin, reader: Reader, **known: Any) -> Diagnosis | None:
    """`symptom` names a Symptom, and `known` holds fields of Evidence; neither is imported yet."""
    from idxmap._format.diagnose import find_cause
    from idxmap._format.evidence import Evidence, Symptom

    pieces = partial(_read_again, origin, bool(known.get("compression")))
    return find_cause(Evidence(Symptom[symptom], reader, pieces, **known))


class Stream:
    """An IDX file being read from front to back. Opening it reads the header and no more."""

    def __init__(
        self, origin: Origin, options: ReadOptions, cleanup: ExitStack, explain: bool
    ) -> None:
        self.name, self.options = origin.name, options
        self.surplus = ""
        """What was found after the data, once that is known."""
        self._origin = origin
        self._inside = inside = Unpacked(origin, Reader(origin.read), cleanup, peeking=not explain)
        self._reader = inside.reader
        self._length = None if inside.compression else origin.size
        self._is_plain_path = bool(origin.source) and not inside.compression
        self.head, self.header = self._read_header(explain)

    def _read_header(self, explain: bool) -> tuple[bytes, Header]:
        head = self._reader.peek(4)
        if len(head) == 4 and head.startswith(b"\0\0"):
            head = self._reader.peek(4 + 4 * head[3])
        try:
            header = parse_header(head, self._inside.compression)
        except HeaderFault as fault:
            if not explain:
                raise
            raise self._explain("NO_HEADER", fault=fault.args[0]).about(self.name) from None
        return self._reader.read(header.offset), header

    def _find_cause(self, symptom: str, **known: Any) -> Diagnosis | None:
        known = {"known_length": self._length, "compression": self._inside.compression, **known}
        if symptom != "NO_HEADER":
            known = {"declared": self.header, "position": self.header.offset, **known}
        return _diagnose(symptom, self._origin, self._reader, **known)

    def _explain(self, symptom: str, **known: Any) -> Diagnosis:
        diagnosis = self._find_cause(symptom, **known)
        assert diagnosis  # The table ends these symptoms with a row that always fits.
        return diagnosis

    def check_length(self) -> None:
        """Hold the header against the file's size, as far as that is known without reading."""
        header = self.header
        if self._inside.capacity is None:
            return
        room = max(self._inside.capacity - header.offset, 0)
        if room < header.nbytes:
            capacity = room if header.compression else None
            raise self._explain("SHORT", capacity=capacity).about(self.name)
        if room > header.nbytes and self._is_plain_path:
            surplus = self._origin.read_at(_SURPLUS_SAMPLE, header.offset + header.nbytes)
            self._found_surplus(self._explain("LONG", surplus=surplus))

    def check_limit(self, decoded_bytes: int) -> None:
        """Refuse to decode more than IDXMAP_MAX_BYTES."""
        decoded_bytes = max(decoded_bytes, self.header.nbytes)
        if decoded_bytes > (limit := size_setting("IDXMAP_MAX_BYTES", _DEFAULT_MAX_BYTES)):
            cause = (
                f"too large: {describe_array(*self.header[:2])} decodes to {decoded_bytes:,} "
                f"bytes, and the limit is {limit:,}. If that is right, raise IDXMAP_MAX_BYTES."
            )
            raise self.too_large(cause)

    def too_large(self, cause: str) -> IdxError:
        """The error for a size that cannot be decoded, unless a fault of the header explains it."""
        diagnosis = self._find_cause("TOO_LARGE")
        return diagnosis.about(self.name) if diagnosis else LimitError._about(self.name, cause)

    def check_readable(self) -> None:
        """The checks before a read that keeps nothing. Only unpacking has a limit."""
        self.check_length()
        if self.header.compression:
            self.check_limit(self.header.nbytes)

    def chunks(self) -> Iterator[bytes]:
        """The data, in pieces of whole values. Its end comes only after every check has passed."""
        expected, item = self.header.nbytes, self.header.dtype.itemsize
        found, carry, symptom = 0, b"", "SHORT"
        try:
            while data := self._reader.read(min(expected - found, CHUNK)):
                found += len(data)
                data = carry + data
                whole = len(data) - len(data) % item
                data, carry = data[:whole], data[whole:]
                yield data
            if found == expected:
                if not self._is_plain_path:
                    self._read_to_end()
                return
        except TruncatedError:
            symptom = "CUT"  # Reported below, with the counts.
        if kind := self._inside.foreign_tail():
            raise damaged(self.name, kind, f"foreign bytes after {found:,} of {expected:,}")
        raise self._explain(symptom, known_length=self.header.offset + found).about(self.name)

    def read_straight_into(self, target: memoryview) -> bool:
        """Have the system fill `target` with the data, if this is an uncompressed file's path."""
        if not (self._is_plain_path and (source := self._origin.source)):
            return False
        done, offset = 0, self.header.offset
        with progress_bar(self.name, self.options.progress) as report:
            while done < len(target):
                if not (read := source.read_into(target[done : done + _STRAIGHT], offset + done)):
                    raise self._explain("SHORT", known_length=offset + done).about(self.name)
                report(done := done + read, len(target))
        return True

    def _read_to_end(self) -> None:
        """Checksums come last, behind any extra bytes. Only so many of those may be ignored."""
        if self._reader.peek(1):
            surplus, allowance = self._reader.peek(_SURPLUS_SAMPLE), 3 * self.header.nbytes + CHUNK
            extra = self._reader.skip(allowance + 1)
            position = self.header.offset + self.header.nbytes + extra
            self._found_surplus(
                self._explain("LONG", surplus=surplus, position=position, runaway=extra > allowance)
            )
        elif kind := self._inside.foreign_tail():
            self._found_surplus(self._explain("TAIL", fault=kind))

    def warn_of_surplus(self) -> None:
        """Call this once the data has been put to use."""
        if self.surplus:
            report_surplus(self.name, self.surplus, strict=False)

    def _found_surplus(self, diagnosis: Diagnosis) -> None:
        if not diagnosis.usable:
            raise diagnosis.about(self.name)
        self.surplus = diagnosis.cause
        if self.options.strict:
            report_surplus(self.name, self.surplus, strict=True)


def _changed_on_its_way(origin: Origin) -> IdxError | None:
    """The error for a container whose stored bytes show why it does not unpack."""
    reader = origin.read_again()
    with suppress(IdxError, MemoryError):
        if recognize(reader.peek(MAGIC_BYTES)) and (found := _diagnose("DAMAGED", origin, reader)):
            return CorruptError._about(origin.name, f"corrupt: {found.cause}")
    return None


@contextmanager
def open_stream(
    origin: Source | Readable | StrPath, options: ReadOptions = DEFAULTS, explain: bool = True
) -> Iterator[Stream]:
    """Stream a path, an open source or a caller's file; only a path is closed afterwards."""
    with ExitStack() as cleanup:
        if isinstance(origin, str | bytes | os.PathLike):
            origin = cleanup.enter_context(Source(origin))
        stored = Origin(origin)
        try:
            yield Stream(stored, options, cleanup, explain)
        except MemoryError:
            raise out_of_memory(stored.name) from None
        except (CorruptError, TruncatedError):
            if explain and (error := _changed_on_its_way(stored)):
                raise error from None
            raise
        except ZipFault as fault:
            known = {"fault": fault.args[0], "members": fault.args[1:]}
            if explain and (found := _diagnose("ZIP", stored, stored.read_again(), **known)):
                raise found.about(stored.name) from None
            raise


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
    with open_stream(path) as stream:
        return stream.header


def peek_header(path: StrPath) -> Header | None:
    """The header, or None; no time is spent on finding out why there is none."""
    try:
        with open_stream(path, explain=False) as stream:
            return stream.header
    except (HeaderFault, ZipFault, IdxError, OSError) as error:
        if getattr(error, "errno", None) in EXHAUSTED:  # Which says nothing of the file.
            raise
        return None
