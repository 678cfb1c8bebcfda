"""What is known of a file that failed. Each part is read when a clue first asks for it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Flag, auto
from typing import TypeAlias

from idxmap._cached_property import cached_property
from idxmap._errors import TruncatedError
from idxmap._format.header import Header
from idxmap._format.reader import Reader

WINDOW = 1 << 17
SCANNED_BYTES = 64 << 20
_MAX_MEASURED_BYTES = 1 << 30
_WIDEST_VALUE = 8

# What a clue gives: nothing if the bytes do not show it, else True or words for the message.
Finding: TypeAlias = str | bool | None


class Symptom(Flag):
    """How the reading failed."""

    NO_HEADER = auto()
    SHORT = auto()
    """There is less data than the header declares."""
    LONG = auto()
    TOO_LARGE = auto()
    """The header declares more than may be decoded."""
    CUT = auto()
    """The container ends early."""
    DAMAGED = auto()
    """The container does not unpack. The evidence is its stored bytes."""
    TAIL = auto()
    """Foreign bytes follow a sound container."""
    ZIP = auto()
    """A zip does not hold just one file that can be read."""


@dataclass
class Evidence:
    """Offsets and lengths count from the start of the unpacked file, with its header."""

    symptom: Symptom
    reader: Reader
    """Stands at `position`. Only it can tell the length of a pipe."""
    pieces: Callable[[int], Iterator[bytes]]
    """Reads again from an offset, as far as that can be done."""
    position: int = 0
    known_length: int | None = None
    compression: str | None = None
    declared: Header | None = None
    fault: str = ""
    """Which check of the header or of the zip failed."""
    capacity: int | None = None
    """The most data that the container can hold, if the header declares more."""
    surplus: bytes = b""
    """The first bytes after the declared data."""
    runaway: bool = False
    """Whether there are more of those than may be ignored."""
    members: tuple[str, ...] = ()

    @property
    def header(self) -> Header:
        assert self.declared
        return self.declared

    def at(self, offset: int, size: int) -> bytes:
        data = b""
        for piece in self.pieces(offset):
            data += piece[: size - len(data)]
            if len(data) == size:
                break
        return data

    def scan(self, most: int = SCANNED_BYTES) -> Iterator[bytes]:
        """The file from its start, to about `most` bytes."""
        for piece in self.pieces(0):
            yield piece
            if (most := most - len(piece)) <= 0:
                return

    @cached_property
    def start(self) -> bytes:
        return self.at(0, WINDOW) if self.position else self.reader.peek(WINDOW)

    @cached_property
    def data(self) -> bytes:
        """The first bytes after the header."""
        return self.start[self.header.offset :]

    def _measure(self, most: int) -> int | None:
        if self.known_length is None and self.position <= most:
            try:
                self.position += self.reader.skip(most + 1 - self.position)
            except TruncatedError:
                if not self.declared:
                    raise
                self.reader = Reader(lambda _: b"")
                self.position = 1 << 64  # A container that is cut has no length.
            if self.position <= most:
                self.known_length = self.position
        return self.known_length

    @cached_property
    def length(self) -> int | None:
        """None if the file runs on too far. A checksum that fails on the way is raised."""
        longer = self.header.nbytes if self.symptom is Symptom.LONG else 0
        return self._measure(SCANNED_BYTES + _WIDEST_VALUE * longer)

    def has_length(self, length: int) -> bool:
        """Like comparing with `length`, but reads further where the header cannot be right."""
        credible = self.symptom is Symptom.LONG and self.header.nbytes
        if self.length is None and not credible and length <= _MAX_MEASURED_BYTES:
            self._measure(length)
        return self.known_length == length

    @property
    def found(self) -> int:
        """The number of bytes after the header, or 0 if that is not known."""
        return self.length - self.header.offset if self.length else 0

    @property
    def extra(self) -> int:
        """How many more bytes there are than declared, or 0 if that is not known."""
        return self.found - self.header.nbytes if self.length else 0

    @property
    def item_bytes(self) -> int:
        """The declared size of one image or label."""
        return math.prod(self.header.shape[1:]) * self.header.dtype.itemsize
