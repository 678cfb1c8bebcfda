"""Clues that a header was written wrongly, or is not where it should be."""

import math
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from idxmap._format.containers import is_cut_magic, recognize
from idxmap._format.evidence import SCANNED_BYTES, Evidence, Finding
from idxmap._format.header import DTYPES, Header, parse_header
from idxmap._native.header import HeaderFault
from idxmap._types import DType

_FIELDS = ">I", "<I", ">Q", "<Q", ">H", "<H"
_WIDTHS = 1, 2, 4, 8
_USUAL_RANKS = range(1, 6)
_USUAL_SIDES = range(1, 1 << 16)


def header_of(data: bytes) -> Header | None:
    """The header that the bytes start with, if it is of a usual rank."""
    if len(data) < 4 or data[3] not in _USUAL_RANKS:
        return None
    try:
        return parse_header(data[: 4 + 4 * data[3]])
    except HeaderFault:
        return None


def starts_a_file(data: bytes) -> bool:
    return bool(header_of(data) or recognize(data))


def _unpack(field: str, count: int, data: bytes, offset: int) -> tuple[int, ...]:
    layout = struct.Struct(f"{field[0]}{count}{field[1]}")
    return layout.unpack_from(data, offset) if len(data) >= offset + layout.size else ()


class _Layout(NamedTuple):
    """One way to read a header: with these struct formats for its magic number and its sizes."""

    magic: str
    sizes: str
    dtype: DType
    shape: tuple[int, ...]

    def fits(self, file: Evidence) -> bool:
        offset = struct.calcsize(self.magic) + len(self.shape) * struct.calcsize(self.sizes)
        count = math.prod(self.shape)
        if count < (8 if "H" in self.sizes else 1):  # So few would fit by chance.
            return False
        # A program that gets the header wrong may get the width of the values wrong too.
        wider = [offset + count * width for width in _WIDTHS if width > self.dtype.itemsize]
        return file.has_length(offset + count * self.dtype.itemsize) or file.length in wider

    def __str__(self) -> str:
        return f"read that way, the shape would be {self.shape} of {self.dtype.name}"


def _layouts(start: bytes) -> Iterator[_Layout]:
    for magic in _FIELDS:
        for number in _unpack(magic, 1, start, 0):
            code, rank = divmod(number, 256)
            for sizes in _FIELDS if code in DTYPES else ():
                shape = _unpack(sizes, rank, start, struct.calcsize(magic))
                if shape and (magic, sizes) != (">I", ">I"):
                    yield _Layout(magic, sizes, DTYPES[code], shape)


def little_endian(file: Evidence) -> Finding:
    parts = {">I<I": "sizes are", "<I>I": "magic number is", "<I<I": "header is"}
    for layout in _layouts(file.start):
        if part := parts.get(layout.magic + layout.sizes):
            # A backwards magic number before the sides of an image needs no length to match.
            sides = layout.shape[1:] if layout.magic == "<I" else ()
            if (sides and all(side in _USUAL_SIDES for side in sides)) or layout.fits(file):
                return f"{part} little-endian, and IDX is big-endian: {layout}"
    return None


def field_width(file: Evidence) -> Finding:
    for layout in _layouts(file.start):
        field = layout.magic if layout.sizes[1] == "I" else layout.sizes
        if field[1] != "I" and layout.fits(file):
            width, order = struct.calcsize(field), " little-endian" * (field[0] == "<")
            return f"{width} bytes wide ({8 * width}-bit{order}), and IDX's are 4: {layout}"
    return None


def _could_be_data(file: Evidence, fields: bytes) -> bool:
    """Whether what looks like more sizes may as well be the first values."""
    if file.header.dtype.itemsize > 1:
        return True
    common = file.data.count(fields) > 1 + len(file.data) // 500
    highest = max(file.data[: file.header.nbytes], default=0)
    appended = not any(file.surplus) or max(file.surplus) > highest
    return len(file.header.shape) == 1 and (common or appended)


def _could_be_the_shape(file: Evidence, shape: tuple[int, ...]) -> bool:
    """Whether a shape of another rank is a better reading than a cut or longer file."""
    rank = file.start[3]
    if len(shape) < rank:  # Values were then taken for sizes, and make absurd ones.
        dropped = _unpack(">I", rank, file.start, 4)[len(shape) :]
        return any(side not in _USUAL_SIDES for side in dropped)
    added = shape[rank:]
    if not added or not file.declared or any(side not in _USUAL_SIDES for side in added):
        return False
    return max(added) > 1 or not _could_be_data(file, file.data[:4])


def wrong_rank(file: Evidence) -> Finding:
    start = file.start
    if len(start) < 8 or start[:2] != b"\0\0" or start[2] not in DTYPES:
        return None
    for rank in _USUAL_RANKS:
        shape = _unpack(">I", rank, start, 4)
        length = 4 + 4 * rank + math.prod(shape) * DTYPES[start[2]].itemsize
        if shape and all(shape) and _could_be_the_shape(file, shape) and file.has_length(length):
            return f"{start[3]}, but its length fits the rank {rank} and the shape {shape}"
    return None


def stray_sizes(file: Evidence) -> Finding:
    """As when labels are written with the header of their images."""
    if file.extra not in (4, 8, 12) or not file.header.nbytes:
        return None
    sizes = _unpack(">I", file.extra // 4, file.data, 0)
    usual = sizes and all(size in _USUAL_SIDES for size in sizes)
    if usual and len(file.header.shape) == 1 and not _could_be_data(file, file.data[: file.extra]):
        return ", ".join(map(str, sizes))
    return None


def _sizes_fit(file: Evidence) -> bool:
    """Whether all after the type code is a header that suits the length."""
    header = header_of(b"\0\0\x08" + file.start[3:])
    if not header or not header.nbytes:
        return False
    return file.length in [header.offset + header.nbytes * width for width in _WIDTHS]


def unknown_type(file: Evidence) -> Finding:
    return file.fault == "type" and _sizes_fit(file) and f"0x{file.start[2]:02X}"


def damaged_magic(file: Evidence) -> Finding:
    return file.fault == "magic" and _sizes_fit(file) and file.start[:4].hex(" ")


def cut_header(file: Evidence) -> Finding:
    if file.fault != "cut" and not is_cut_magic(file.start):
        return None
    whole = 4 + 4 * file.start[3] if file.fault == "cut" and len(file.start) > 3 else None
    return f"{whole or max(4, len(file.start) + 1)} bytes, found {len(file.start)}"


def overflow(file: Evidence) -> Finding:
    if file.fault != "overflow":
        return None
    words = f"{_unpack('>I', file.start[3], file.start, 4)} are too large: their product overflows."
    backwards = _unpack("<I", file.start[3], file.start, 4)
    if 0 < math.prod(backwards) <= 1 << 30:
        words += f" As little-endian they would be {backwards}, which does not fit either."
    return words


def bytes_in_front(file: Evidence) -> Finding:
    magic = rb"(?=\0\0[\x08\x09\x0b-\x0e]|\x1f\x8b\x08|\xfd7zXZ\0)"
    for match in re.compile(magic).finditer(file.start, 1, 8192):
        front, rest = file.start[: match.start()], file.start[match.start() :]
        if header := header_of(rest):
            if header.nbytes and file.length == len(front) + header.offset + header.nbytes:
                return f"{len(front):,}"
        elif recognize(rest) and re.fullmatch(rb"(\xef\xbb\xbf)?[\s -~]*", front):
            return f"{len(front):,}"
    return None


def restarted(file: Evidence) -> Finding:
    """A part of the file, or a second header, and then the whole of it."""
    header = file.header
    if not header.shape or not 0 < file.extra < header.offset + header.nbytes:
        return None
    return file.at(file.extra, header.offset) == file.start[: header.offset] and f"{file.extra:,}"


def second_file(file: Evidence) -> Finding:
    second = header_of(file.surplus)
    if not second or not second.nbytes:
        return None
    alike = second.shape[1:] == file.header.shape[1:] and len(second.shape) > 1
    return (alike or second.offset + second.nbytes <= file.extra) and str(second.shape)


def repeated(file: Evidence) -> Finding:
    copies, rest = divmod(file.length or 0, file.header.offset + file.header.nbytes)
    same = file.surplus and file.start.startswith(file.surplus)
    return bool(same) and not rest and copies > 1 and str(copies)


def wrapped_count(file: Evidence) -> Finding:
    """A count that went through an integer of too few bits, with or without a sign."""
    if not file.header.shape or not file.item_bytes or not file.found:
        return None
    count, rest = divmod(file.found, file.item_bytes)
    for bits in () if rest else (32, 16, 8):
        low = count % (1 << bits)
        signed = (low - (low >> bits - 1 << bits)) % (1 << 32)
        if low and file.header.shape[0] in (low, signed):
            return f"{count:,} items, whose count overflows {bits} bits to what the header holds"
    return None


def unset_count(file: Evidence) -> Finding:
    unset = file.header.shape[:1] in ((0,), (2**32 - 1,))
    if unset and file.item_bytes and file.found and not file.found % file.item_bytes:
        return f"{file.found // file.item_bytes:,}"
    return None


def signature(pattern: bytes) -> Callable[[Evidence], Finding]:
    return lambda file: bool(re.match(pattern, file.start, re.DOTALL))


def tar(file: Evidence) -> Finding:
    if file.start[257:262] != b"ustar":
        return None
    from idxmap._format.archives import list_tar

    return f"({list_tar(file.reader)})"


def last_zip_part(file: Evidence) -> Finding:
    """The end of a zip's directory, with a number of its part that is not the first."""
    if file.compression or not file.length:
        return None
    return bool(re.match(rb"PK\x05\x06(?!\0\0)", file.at(max(file.length - 22, 0), 6)))


def only_zeros(file: Evidence) -> Finding:
    if len(file.start) < 4 or any(file.start) or not file.length:
        return None
    return sum(piece.count(0) for piece in file.scan()) >= min(file.length, SCANNED_BYTES)
