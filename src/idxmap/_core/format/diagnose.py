"""Says what is wrong with a file: by its signature, by arithmetic on its header, or by its text."""

import math
import re
import struct
from collections.abc import Callable

from idxmap._core.errors import (
    COPY_AGAIN,
    FormatError,
    IdxError,
    LimitError,
    TruncatedError,
    printable,
)
from idxmap._core.format.header import DTYPES, MAX_RANK, Header, describe_array, parse_header
from idxmap._native.header import HeaderFault

START_BYTES = 1024
"""How much of a file's start a diagnosis looks at."""

_UNPACK = "Unpack it first."
_REWRITE = "Write it again with idxmap.save."
_PICTURES = "To make a dataset of a folder of pictures, run `idxmap import`."
_USUAL_RANKS = range(1, 6)

# A pattern for the first bytes, what such a file is, and what to do.
_SIGNATURES = [
    (rb"\x93NUMPY", "a NumPy file (.npy or .npz)", "Open it with np.load, or `idxmap import`."),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "Zstandard data", _UNPACK),
    (rb"\x04\x22\x4d\x18", "LZ4 data", _UNPACK),
    (rb"\x1f\x9d", "Unix compress (.Z) data", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb"\x89PNG", "a PNG picture", _PICTURES),
    (rb"\xff\xd8\xff", "a JPEG picture", _PICTURES),
    (rb"\x89HDF", "an HDF5 file", "Open it with h5py."),
    (rb"PAR1", "a Parquet file", "Run `idxmap import` on the unpacked file."),
    (rb"MATLAB \d", "a MATLAB file", "Open it with scipy.io.loadmat."),
    (
        rb"\x80([\x02\x03][]}(cBCKMJTUX\x8a]|[\x04\x05][]}(\x95])",
        "a Python pickle",
        "If you trust it, open it with pickle.load.",
    ),
    (rb"\x00\x05\x16\x07", "macOS metadata", "Use the file whose name lacks the '._'."),
    (rb"version https://\S*git-lfs", "a Git LFS pointer", "Run `git lfs pull`."),
    (rb"[./\w]*annex/objects/", "a git-annex pointer", "Run `git annex get`."),
    (
        rb"(\xef\xbb\xbf)?\s*<(![Dd]|[?!]?[A-Za-z]+[\s>])",
        "a web page or a server's error reply (HTML or XML)",
        "The download failed: check its address, or use `idxmap download`.",
    ),
]


def foreign_format(start: bytes) -> str | None:
    """What a file of another known kind is, and what to do, as the end of a message."""
    for pattern, kind, advice in _SIGNATURES:
        if re.match(pattern, start, re.DOTALL):
            return f"{kind}. {advice}"
    return None


def _header_of(start: bytes) -> Header | None:
    try:
        return parse_header(start)
    except HeaderFault:
        return None


def _shape_that_fits(start: bytes, length: int, order: str, rank: int) -> tuple[int, ...] | None:
    """The sizes after the magic number, if read in this way they give the file's length."""
    offset = 4 + 4 * rank
    if len(start) < offset or start[:2] != b"\0\0" or start[2] not in DTYPES:
        return None
    shape = struct.unpack_from(f"{order}{rank}I", start, 4)
    nbytes = math.prod(shape) * DTYPES[start[2]].itemsize
    return shape if nbytes and offset + nbytes == length else None


def _explain_misread_header(start: bytes, length: int) -> str | None:
    """How the header would give the file's length: in the other byte order, or by another rank."""
    if len(start) < 8:
        return None
    magic_reversed = start[3::-1] + start[4:]
    for head, order in (start, "<"), (magic_reversed, "<"), (magic_reversed, ">"):
        shape = _shape_that_fits(head, length, order, head[3])
        if shape:
            return f"its header is little-endian, and IDX's is big-endian: {shape} would fit."
    for rank in _USUAL_RANKS:
        shape = _shape_that_fits(start, length, ">", rank)
        if shape and rank != start[3]:
            return f"its header gives {start[3]} dimensions, but the shape {shape} would fit."
    return None


def _explain_multiple(header: Header, found: int) -> str | None:
    """What it may mean if there is a whole multiple of the declared data."""
    if header.nbytes == 0 or found % header.nbytes or found <= header.nbytes:
        return None
    times = found // header.nbytes
    causes = []
    if times * header.dtype.itemsize in (2, 4, 8):
        causes.append(f"values of {8 * times * header.dtype.itemsize} bits")
    if len(header.shape) == 3 and times in (3, 4):
        causes.append(f"{times} colour channels")
    if len(header.shape) == 1:
        causes.append("one-hot rows")
    causes.append("more items than its header counts")
    return f"that is {times} times as many, so it may hold {', or '.join(causes)}."


def _explain_longer_items(header: Header, found: int) -> str | None:
    """As when each image has a label in front. Among a few items, this would fit by chance."""
    if len(header.shape) < 2 or header.shape[0] < 256 or header.nbytes == 0:
        return None
    count = header.shape[0]
    declared = header.nbytes // count
    if found <= header.nbytes or found % count or found % declared == 0:
        return None
    return f"that is {found // count:,} bytes for each item, not {declared:,}."


def explain_layout(start: bytes, length: int, count_crlf: Callable[[], int]) -> str | None:
    """The cause, if arithmetic shows that the values do not lie where the header says.

    `count_crlf` reads the whole file. It gives the number of CR LF, or 0 if some LF has no CR.
    """
    cause = _explain_misread_header(start, length)
    header = _header_of(start)
    if header and not cause:
        found = length - header.offset
        cause = _explain_multiple(header, found) or _explain_longer_items(header, found)
    if cause:
        return f"{cause} {_REWRITE}"
    original = _header_of(start.replace(b"\r\n", b"\n"))  # The header may have changed too.
    if original and 0 < length - original.offset - original.nbytes <= count_crlf():
        return "it was copied in text mode, which put a CR before each LF. Copy it in binary mode."
    return None


def _as_text(start: bytes) -> str | None:
    is_wide = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = start.decode("utf-16" if is_wide else "utf-8", "replace").lstrip("\ufeff")
    if re.search(r"[\0-\x08\x0e-\x1a]", text) or text.count("\ufffd") > len(text) // 4:
        return None
    return text.lstrip()


def header_error(name: str, start: bytes, fault: str, layout: str | None) -> IdxError:
    """The error for a file without a sound header. `fault` is the check that failed."""
    if not start:
        cause = f"empty: expected an IDX header, found 0 bytes. {COPY_AGAIN}"
        return FormatError._about(name, cause)
    kind = foreign_format(start)
    if kind:
        return FormatError._about(name, f"expected IDX data, found {kind}")
    if layout:
        return FormatError._about(name, layout)
    if fault == "cut" or len(start) < 4:
        cause = f"truncated: expected a whole header, found {len(start)} bytes. {COPY_AGAIN}"
        return TruncatedError._about(name, cause)
    text = _as_text(start)
    if text:
        cause = (
            f"expected IDX data, found text that starts '{printable(text[:48])}'. It may stand "
            "where a download or a link failed. If it is a table, run `idxmap import` on it."
        )
        return FormatError._about(name, cause)
    check = "Check that it is an IDX file, and that its header is big-endian."
    if fault == "rank":
        cause = f"declares {start[3]} dimensions, and this NumPy's limit is {MAX_RANK}. {check}"
        return LimitError._about(name, cause)
    if fault == "overflow":
        sizes = struct.unpack_from(f">{start[3]}I", start, 4)
        return LimitError._about(name, f"its sizes {sizes} are too large to multiply. {check}")
    codes = ", ".join(f"{code:02x}" for code in DTYPES)
    cause = (
        f"expected an IDX header (00 00, then a type code out of {codes}), found "
        f"{start[:8].hex(' ')}. It may hold values without a header, which np.fromfile reads; "
        "or it was saved as text, or never filled."
    )
    return FormatError._about(name, cause)


def expected_and_found(header: Header, length: int | None) -> str:
    """For messages. `length` is the whole file's, or None if only a bound on it is known."""
    array = describe_array(header.dtype, header.shape)
    found = "fewer" if length is None else f"{length - header.offset:,}"
    return f"expected {header.nbytes:,} bytes of data ({array}), found {found}"
