"""Says what a bad file really is, and what to do. Only imported once a file has failed."""

import math
import re
import struct

from idxmap._errors import FormatError, IdxError, LimitError, TruncatedError, printable
from idxmap._format.containers import is_cut_magic
from idxmap._format.header import DTYPES, MAX_RANK, Header, describe_array
from idxmap._format.reader import REDOWNLOAD, Reader

_UNPACK = "Unpack it first."
_PICTURE = "Read it with an image library such as Pillow."
_SIGNATURES = [
    (rb"\x93NUMPY", "a NumPy file (.npy, or .npz if zipped)", "Open it with np.load."),
    (rb"\x28\xb5\x2f\xfd", "Zstandard data", _UNPACK),
    (rb"\x04\x22\x4d\x18", "LZ4 data", _UNPACK),
    (rb"\x1f\x9d", "Unix compress (.Z) data", _UNPACK),
    (rb"\x5d\x00\x00", "legacy LZMA data", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb"\x89PNG", "a PNG picture", _PICTURE),
    (rb"\xff\xd8\xff", "a JPEG picture", _PICTURE),
    (rb"\x89HDF", "an HDF5 file", "Open it with h5py."),
    (rb"PAR1", "a Parquet file", "Open it with pyarrow or pandas."),
    (rb"MATLAB \d", "a MATLAB file", "Open it with scipy.io.loadmat."),
    (rb"\x80[\x02-\x05]", "a Python pickle", "Use the dataset's IDX files instead."),
    (rb"\x00\x05\x16\x07", "macOS metadata", "Load the file whose name lacks the '._'."),
]
_NEW_ADDRESS = "The download failed: check its address, or use `idxmap download`."
_TEXTS = [
    (r"version https://\S*(git-lfs|hawser)", "a Git LFS pointer", "Run `git lfs pull`."),
    (r"\S*annex/objects/", "a git-annex pointer", "Run `git annex get` or `datalad get`."),
    (r"<", "a web page or a server's error reply (HTML or XML)", _NEW_ADDRESS),
    (r'\{\s*"', "JSON text, perhaps a server's error reply", _NEW_ADDRESS),
    (
        r"HTTP/\d|(error\W*)?[45]\d\d\W+[a-z]|[^\n]{0,40}"
        r"(not found|forbidden|denied|unauthori[sz]ed|unavailable|bad gateway|server error"
        r"|too many requests|rate limit)",
        "the text of a server's error reply",
        _NEW_ADDRESS,
    ),
    (r"", "text, such as CSV", "Read it with np.loadtxt or pandas; idxmap.save then writes IDX."),
]
_SAMPLE_BYTES = 1024
_MAX_CHECKED_BYTES = 64 << 20
_MAX_MEASURED_BYTES = 1 << 30


def _as_text(sample: bytes) -> str | None:
    wide = sample.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = sample.decode("utf-16" if wide else "utf-8-sig", "replace")
    control = re.search(r"[\0-\x08\x0e-\x1a\x1c-\x1f]", text)
    return None if control or text.count("\ufffd") > len(text) // 4 else text.lstrip()


def _identify(reader: Reader, sample: bytes) -> tuple[str, str] | None:
    """What the bytes are, and what to do about it."""
    if sample[257:262] == b"ustar":
        from idxmap._format.archives import list_tar

        return f"a tar archive of files ({list_tar(reader)})", "Unpack it and load one of them."
    for signature, what, advice in _SIGNATURES:
        if re.match(signature, sample):
            return what, advice
    if (text := _as_text(sample)) is not None:
        for pattern, what, advice in _TEXTS:
            if re.match(pattern, text, re.IGNORECASE):
                return f"{what} that starts '{printable(text[:48])}'", advice
    if len(sample) >= 4 and not sample.strip(b"\0"):
        return "zeros (type code 0x00), as an unfinished download leaves", REDOWNLOAD
    return None


def _little_endian(head: bytes) -> tuple[tuple[int, ...], int] | None:
    """The shape and data size if the sizes are read backwards."""
    if len(head) < 4 or head[2] not in DTYPES or len(head) < 4 + 4 * head[3]:
        return None
    shape = struct.unpack_from(f"<{head[3]}I", head, 4)
    return shape, math.prod(shape) * DTYPES[head[2]].itemsize


def _backwards(part: str, head: bytes, shape: tuple[int, ...]) -> str:
    return (
        f"its {part} little-endian, and IDX is big-endian: read that way, the shape would be "
        f"{shape} of {DTYPES[head[2]].name}. Write it again with idxmap.save, or pack the header "
        "with '>I'."
    )


def _sizes_backwards(head: bytes, found: int) -> str | None:
    swapped = _little_endian(head)
    if swapped and swapped[1] == found > 0:
        return _backwards("sizes are", head, swapped[0])
    return None


def endian_error(name: str, head: bytes, rest: Reader, length: int | None) -> IdxError | None:
    """Explain an absurd size by byte order, if that fits the data in `rest` exactly."""
    if length is None:
        swapped = _little_endian(head)
        if not swapped or swapped[1] > _MAX_MEASURED_BYTES:
            return None
        length = rest.skip(swapped[1] + 1)
    cause = _sizes_backwards(head, length)
    return FormatError._about(name, cause) if cause else None


def header_error(
    name: str, fault: str, reader: Reader, compression: str | None, size: int | None
) -> IdxError:
    """Explain why the bytes at the reader's position do not decode as a header."""
    sample = reader.peek(_SAMPLE_BYTES)
    inside = f" inside the {compression}" if compression else ""
    offset = 4 + 4 * sample[3] if len(sample) > 3 else 4

    if not sample:
        cause = f"empty: expected an IDX header{inside}, found 0 bytes. {REDOWNLOAD}"
        return FormatError._about(name, cause)
    if fault == "cut" or is_cut_magic(sample):
        cause = f"truncated: expected a header of {offset} bytes{inside}, found {len(sample)}."
        return TruncatedError._about(name, f"{cause} {REDOWNLOAD}")
    if fault == "overflow":
        head = reader.read(offset)
        shape = struct.unpack(f">{sample[3]}I", head[4:])
        cause = f"its sizes {shape} are too large: their product overflows. {REDOWNLOAD}"
        if error := endian_error(name, head, reader, None if size is None else size - offset):
            return error
        if compression:
            reader.skip(_MAX_CHECKED_BYTES)
        swapped = _little_endian(head)
        if swapped and 0 < swapped[1] <= _MAX_MEASURED_BYTES:
            cause += f" As little-endian they would be {swapped[0]}, which does not fit either."
        return LimitError._about(name, cause)

    turned = sample[:4][::-1] + sample[4:]
    if turned.startswith(b"\0\0") and (swapped := _little_endian(turned)):
        shape = struct.unpack_from(f">{turned[3]}I", turned, 4)
        if math.prod(shape) < math.prod(swapped[0]):  # Only the magic is backwards.
            return FormatError._about(name, _backwards("magic number is", turned, shape))
        return FormatError._about(name, _backwards("header is", turned, swapped[0]))
    if known := _identify(reader, sample):
        return FormatError._about(name, f"expected IDX data{inside}, found {known[0]}. {known[1]}")

    if compression:
        reader.skip(_MAX_CHECKED_BYTES)  # A failing checksum would be the better explanation.
    if fault == "rank":
        cause = f"declares {sample[3]} dimensions, and this NumPy's limit is {MAX_RANK}."
        return LimitError._about(name, f"{cause} Check that it is an IDX file.")
    if fault == "type":
        codes = ", ".join(f"0x{code:02X}" for code in DTYPES)
        cause = f"unknown type code: expected one of {codes}, found 0x{sample[2]:02X}."
    else:
        cause = f"expected the IDX magic number (00 00 ...){inside}, found {sample[:8].hex(' ')}."
    return FormatError._about(name, f"{cause} Check that it is an IDX file.")


def _expectation(header: Header) -> str:
    return f"expected {header.nbytes:,} bytes of data ({describe_array(*header[:2])})"


def shortfall_error(name: str, head: bytes, header: Header, found: int) -> IdxError:
    """Explain a file that ends, or whose container ends, after `found` bytes of data."""
    if cause := _sizes_backwards(head, found) if found < header.nbytes else None:
        return FormatError._about(name, cause)
    cause = f"truncated: {_expectation(header)}, found {found:,}"
    if found >= header.nbytes:
        cause += f", but the {header.compression or 'compressed'} stream lacks its closing checksum"
    return TruncatedError._about(name, f"{cause}. {REDOWNLOAD}")


def capacity_error(name: str, header: Header, capacity: int) -> IdxError:
    cause = (
        f"truncated, or its sizes are too large: {_expectation(header)}, but the "
        f"{header.compression} around it can hold at most {capacity:,}. {REDOWNLOAD}"
    )
    return TruncatedError._about(name, cause)


def surplus_cause(head: bytes, header: Header, found: int) -> str:
    """Explain `found` bytes where the header declares fewer."""
    if cause := _sizes_backwards(head, found):
        return cause
    cause = f"trailing bytes: {_expectation(header)}, found {found:,}"
    if found in (3 * header.nbytes, 4 * header.nbytes):
        channels = found // header.nbytes
        return (
            f"{cause}, exactly {channels} times as many. If these are colour channels, write it "
            f"again with the shape {(*header.shape, channels)}."
        )
    return f"{cause}. Check the sizes in its header."


def runaway_error(name: str, header: Header, found: int) -> IdxError:
    cause = (
        f"runs on far past its declared size: {_expectation(header)}, found more than {found:,} "
        "and stopped reading. Unpack it and check the sizes in its header."
    )
    return FormatError._about(name, cause)
