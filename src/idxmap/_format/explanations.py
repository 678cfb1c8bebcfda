"""Every explanation of a bad file, in one table. The first row whose clue is found is given.

A row names a cause only if its clue shows it, and the last row of each symptom says only what was
found. A message may use the fields of `diagnose._Fields`, and `{clue}` for what its clue found.
"""

from collections.abc import Callable
from typing import NamedTuple

from idxmap._errors import (
    DOUBTFUL,
    SOUND,
    FormatError,
    IdxError,
    LimitError,
    TruncatedError,
)
from idxmap._format import header_clues as headers
from idxmap._format import text_clues as texts
from idxmap._format import value_clues as values
from idxmap._format.evidence import Evidence, Finding, Symptom
from idxmap._format.header import DTYPES, MAX_RANK
from idxmap._format.reader import REDOWNLOAD


class Explanation(NamedTuple):
    name: str
    symptoms: Symptom
    clue: Callable[[Evidence], Finding]
    message: str
    error: type[IdxError] = FormatError
    verdict: str = ""
    """On the data before extra bytes: SOUND, DOUBTFUL, or "" if it is wrong and never given."""


_NO_HEADER, _SHORT, _LONG = Symptom.NO_HEADER, Symptom.SHORT, Symptom.LONG
_MISCOUNT = _SHORT | _LONG | Symptom.TOO_LARGE
_ANY = _NO_HEADER | _MISCOUNT

_UNPACK = "Unpack it first."
_PICTURE = "To make IDX of a folder of pictures, run `idxmap import PICTURES FOLDER`."
_IMPORT = "To make an IDX dataset of it, run `idxmap import FILE FOLDER`."
_NEW_ADDRESS = "The download failed: check its address, or use `idxmap download`."
_FOLLOW = "Load or fetch the file that it points to."
_ORIGINAL = "Get the file that it was made from."
_BINARY = "Copy the original again in binary mode."
_REWRITE = "Write it again with idxmap.save."
_JOIN = "Join the parts with `zip -s 0 NAME.zip --out whole.zip`."
_BARE = "Read it with np.fromfile; idxmap.save then writes IDX."
_CHECK = "Check that it is an IDX file."
_CODES = ", ".join(f"0x{code:02X}" for code in DTYPES)


def _always(_: Evidence) -> Finding:
    return True


def _fault(name: str) -> Callable[[Evidence], Finding]:
    return lambda file: file.fault == name


def _other(name: str, clue: Callable[[Evidence], Finding], what: str, advice: str) -> Explanation:
    message = f"expected IDX data{{inside}}, found {what}. {advice}"
    return Explanation(name, _NO_HEADER, clue, message)


def _format(name: str, signature: bytes, what: str, advice: str) -> Explanation:
    return _other(name, headers.signature(signature), what, advice)


def _text(name: str, pattern: str, what: str, advice: str) -> Explanation:
    return _other(name, texts.text(pattern), what + " that starts '{clue}'", advice)


def _trailing(
    name: str, clue: Callable[[Evidence], Finding], message: str, verdict: str
) -> Explanation:
    return Explanation(name, _LONG, clue, "{trailing}: {sizes}. " + message, verdict=verdict)


def _truncated(name: str, clue: Callable[[Evidence], Finding], message: str) -> Explanation:
    return Explanation(name, _SHORT, clue, "truncated: {sizes}. " + message, TruncatedError)


# fmt: off
EXPLANATIONS = (
    # A zip that does not hold one readable file.
    Explanation("npz", Symptom.ZIP,
        lambda file: len(file.members) > 1 and all(name.endswith(".npy") for name in file.members),
        "a NumPy .npz archive ({members}), not IDX. " + _IMPORT),
    Explanation("zip of several", Symptom.ZIP, lambda file: file.fault == "several",
        "a zip of {member_count} files ({members}). Unpack it and load one of them."),
    Explanation("empty zip", Symptom.ZIP, _fault("empty"),
        "an empty zip: expected one file in it, found none. " + REDOWNLOAD),
    Explanation("encrypted zip", Symptom.ZIP, _fault("encrypted"),
        "an encrypted zip. Unpack it with its password first."),
    Explanation("first part of a zip", Symptom.ZIP, _fault("split"),
        f"truncated, or the first part of a split zip: found no directory at its end. {_JOIN} "
        "If there are no others, copy it again.", TruncatedError),

    # Nothing, or another format.
    Explanation("empty", _NO_HEADER, lambda file: not file.start,
        "empty: expected an IDX header{inside}, found 0 bytes. " + REDOWNLOAD),
    Explanation("cut header", _NO_HEADER, headers.cut_header,
        "truncated{inside}: expected a header of {clue}. " + REDOWNLOAD, TruncatedError),
    _other("tar", headers.tar, "a tar archive of files {clue}", "Unpack it and load one of them."),
    _format("npy", rb"\x93NUMPY", "a NumPy file (.npy, or .npz if zipped)",
        "Open it with np.load. " + _IMPORT),
    _format("zstd", rb"\x28\xb5\x2f\xfd", "Zstandard data", _UNPACK),
    _format("lz4", rb"\x04\x22\x4d\x18", "LZ4 data", _UNPACK),
    _format("compress", rb"\x1f\x9d[\x89-\x90]", "Unix compress (.Z) data", _UNPACK),
    _format("lzma", rb"\x5d\0\0..(\xff{8}|.{5}\0\0\0)(?<!\0{10})\0", "legacy LZMA data", _UNPACK),
    _format("7z", rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    _format("rar", rb"Rar!\x1a", "a RAR archive", _UNPACK),
    _format("png", rb"\x89PNG", "a PNG picture", _PICTURE),
    _format("jpeg", rb"\xff\xd8\xff", "a JPEG picture", _PICTURE),
    _format("hdf5", rb"\x89HDF", "an HDF5 file", "Open it with h5py."),
    _format("parquet", rb"PAR1", "a Parquet file", "Open it with pyarrow or pandas."),
    _format("matlab", rb"MATLAB \d", "a MATLAB file", "Open it with scipy.io.loadmat."),
    _format("pickle", rb"\x80([\x02\x03][]}(cBCKMJTUX\x8a]|[\x04\x05][]}(\x95])",
        "a Python pickle", "Use the dataset's IDX files instead."),
    _format("macOS metadata", rb"\x00\x05\x16\x07", "macOS metadata",
        "Load the file whose name lacks the '._'."),
    _format("shortcut",
        rb"L\0\0\0\x01\x14\x02\0|book\0\0\0\0mark|!<symlink>|IntxLNK\x01|XSym\n\d{4}\n",
        "a shortcut, an alias or another system's link", _FOLLOW),

    # The file itself, in another guise.
    Explanation("re-encoded", _ANY | Symptom.DAMAGED, texts.reencoded,
        "its bytes were read as text and written out as {clue}, which changed them. " + _BINARY),
    Explanation("bytes in front", _NO_HEADER, headers.bytes_in_front,
        "the file itself starts only after {clue} other bytes{inside}. Remove those."),

    # Text.
    _text("git lfs", r"version https://\S*(git-lfs|hawser)", "a Git LFS pointer",
        "Run `git lfs pull`."),
    _text("git-annex", r"\S*annex/objects/", "a git-annex pointer",
        "Run `git annex get` or `datalad get`."),
    _text("dvc", r"outs:\s+- (md5|hash):", "a DVC pointer", "Run `dvc pull`."),
    _text("web link",
        r"(https?|ftp|file|s3|gs)://\S+\s*$|(?s:.*)(\[InternetShortcut]|\[Desktop Entry]"
        r"|<plist.*\s*<dict>\s*<key>URL<)",
        "a link or shortcut to an address", _FOLLOW),
    _text("web page", r"<[!?a-z]", "a web page or a server's error reply (HTML or XML)",
        _NEW_ADDRESS),
    _text("json", r'\{\s*"', "JSON text, perhaps a server's error reply", _NEW_ADDRESS),
    _text("xxd", r"0{7,8}: ([0-9a-f]{2}){1,2} ", "a hex dump by xxd",
        "Turn it back with `xxd -r`."),
    _text("dump",
        r"(?s:.*\n)??0{6,16}:?[ \t]+\S.*\n(\*|0{4,}[1-9a-f][0-9a-f]*\b)"
        r"|0 {3}0 +(8|9|1[1-4]) {3}[1-5] {3}0 |0{6} 00[0-2][04]1[0-6] |000 000 01[0-6] 00[1-5] ",
        "a hex, octal or decimal dump by od or the like", _ORIGINAL),
    _other("plain hex", texts.plain_hex, "its bytes as hexadecimal text",
        "Turn it back with `xxd -r -p` or bytes.fromhex."),
    _other("other hex", texts.other_hex, "a hex listing of its bytes", _ORIGINAL),
    _other("base64", texts.base64_text, "its bytes as base64 text", "Decode it first."),
    _text("uuencode", r"begin [0-7]{3} ", "uuencoded text", "Run `uudecode` on it."),
    _text("link",
        r"(?![-+.\d/ ]*$)(([.~]{0,2}/|[a-z]:[\\/]|\.{1,2}\\|\\\\)[^\n]+|[^\s,;:]+[/\\][^\n,;:]+"
        r"|[^\s,;:]+([-.]idx\d?|-ubyte|\.(gz|xz|bz2|zip)))\s*$",
        "a path (a symbolic link, checked out or copied as text)",
        "Load the file that it names, or in Git set core.symlinks and check it out again."),
    _text("error reply",
        r"HTTP/\d|(error\W*)?[45]\d\d[ :-]+[a-z]|[^\n]{0,40}"
        r"(not found|forbidden|denied|unauthori[sz]ed|unavailable|bad gateway|server error"
        r"|too many requests|rate limit)",
        "the text of a server's error reply", _NEW_ADDRESS),
    _text("csv",
        r"[^\s,;]*([,;\t][^\s,;]*)+\r?(\n|$)|(.*\n)?([-+.\deE]*\d[,;\s]+){2}|.*,.*\n.*,-?\d",
        "text, such as CSV", _IMPORT),
    _text("other text", "", "text", "The cause is unknown. " + _CHECK),

    # A header that was written wrongly, or changed since.
    Explanation("little-endian", _ANY, headers.little_endian,
        "its {clue}. Write it again with idxmap.save, or pack the header with '>I'."),
    Explanation("field width", _ANY, headers.field_width,
        "its header has fields {clue}. Write it again with idxmap.save, or pack the header "
        "with '>I'."),
    Explanation("added returns", _ANY | Symptom.DAMAGED, texts.added_returns,
        "copied in text mode: every byte 0A (LF) has a 0D (CR) before it, which moved the bytes "
        "that follow. " + _BINARY),
    Explanation("wrong rank", _ANY, headers.wrong_rank,
        "its magic number gives the rank {clue}. " + _REWRITE),
    Explanation("unknown type", _NO_HEADER, headers.unknown_type,
        f"unknown type code: expected one of {_CODES}, found {{clue}}. {_REWRITE}"),
    Explanation("damaged magic", _NO_HEADER, headers.damaged_magic,
        "expected the IDX magic number (00 00 ...){inside}, found {clue}, though the sizes after "
        "it fit the file. Copy or write it again."),

    # No header.
    _other("last part of a zip", headers.last_zip_part, "the last part of a split zip", _JOIN),
    _other("zeros", headers.only_zeros, "only zeros (type code 0x00)",
        "Space was set aside for it, but nothing was written. " + REDOWNLOAD),
    Explanation("bare numbers", _NO_HEADER, values.bare_numbers,
        "has no IDX header{inside}: it looks like {clue}. " + _BARE),
    Explanation("bare images", _NO_HEADER, values.bare_images,
        "has no IDX header{inside}: it looks like {clue}. " + _BARE),
    Explanation("bare labels", _ANY, values.bare_labels,
        "has no IDX header{inside}: it looks like {clue}. " + _BARE),
    Explanation("overflow", _NO_HEADER, headers.overflow,
        "its sizes {clue} The cause is unknown. " + _CHECK, LimitError),
    Explanation("rank", _NO_HEADER, lambda file: file.fault == "rank" and str(file.start[3]),
        f"declares {{clue}} dimensions, and this NumPy's limit is {MAX_RANK}. {_CHECK}",
        LimitError),
    Explanation("unknown start", _NO_HEADER, lambda file: file.start[:8].hex(" "),
        f"expected the IDX magic number (00 00, then a type code out of {_CODES}){{inside}}, "
        f"found {{clue}}. The cause is unknown. {_CHECK}"),

    # Data that is not what the header declares. It is refused whatever `strict` says.
    Explanation("values as text", _SHORT | _LONG, values.values_as_text,
        "{sizes}: the values are written out as text, and IDX's are binary. " + _REWRITE),
    Explanation("restarted", _LONG, headers.restarted,
        "{sizes}: it starts anew, with the same header, after {clue} bytes. Remove those, or copy "
        "it again."),
    Explanation("stray sizes", _LONG, headers.stray_sizes,
        "{sizes}: its header is followed by more sizes ({clue}) than its rank allows. " + _REWRITE),
    Explanation("one-hot", _LONG, values.one_hot,
        "{sizes}: each label is a one-hot row of {clue}. Write their argmax with idxmap.save."),
    Explanation("wider values", _LONG, values.wider_values,
        "{sizes}: the values are {clue}. Read them as that, and write them with idxmap.save."),
    Explanation("narrower values", _SHORT, values.narrower_values,
        "{sizes}: the values are {clue}. Read them as that, and write them with idxmap.save."),
    Explanation("colour", _LONG, values.colour_by_values,
        "{sizes}: the pixels have colour channels. Write it again with the shape {clue}."),
    Explanation("other item size", _SHORT | _LONG, values.other_item_size,
        "{sizes}: a new item starts every {clue}. Write it again with the right shape."),
    Explanation("dropped returns", _SHORT | Symptom.DAMAGED, texts.dropped_returns,
        "copied in text mode: it lacks the bytes 0D (CR) that such a copy takes for a part of a "
        "line's end. " + _BINARY),
    Explanation("displaced", _SHORT | _LONG, values.is_displaced,
        "{sizes}, and its last items are out of place by the difference: bytes were put in or "
        "lost before them. " + REDOWNLOAD),
    Explanation("gap", _LONG, values.gap_after_header,
        "{sizes}: the extra bytes stand between the header and the data. " + _REWRITE),

    # More data than declared.
    _trailing("repeated", headers.repeated, "It holds {clue} copies of one file, joined.", SOUND),
    _trailing("joined", headers.second_file,
        "A second IDX file, of the shape {clue}, is joined to it. Split them, or write them as "
        "one with idxmap.save.", DOUBTFUL),
    _trailing("padding", values.padding, "The extra bytes are {clue}, like padding.", SOUND),
    _trailing("appended text", values.appended_text, "The extra bytes read '{surplus}'.", SOUND),
    Explanation("wrapped count", _MISCOUNT, headers.wrapped_count,
        "{sizes}. That is exactly {clue}. " + _REWRITE, verdict=DOUBTFUL),
    Explanation("unset count", _MISCOUNT, headers.unset_count,
        "{sizes}. That is exactly {clue} items, and the count was never filled in. " + _REWRITE,
        verdict=DOUBTFUL),
    _trailing("colour or count", values.colour_by_length,
        "If these are colour channels, write it again with the shape {clue}; if they are more "
        "images, its count is too small.", DOUBTFUL),
    _trailing("more items", values.more_items,
        "If its count is too small, write it again with the shape {clue}, which would fit.",
        DOUBTFUL),
    _trailing("foreign bytes", values.foreign_bytes,
        "The extra bytes, of unknown origin, are no part of the data.", SOUND),
    _trailing("unknown surplus", lambda file: file.surplus[:8].hex(" "),
        "The extra bytes start {clue}, and the cause is unknown. Check the type and sizes in its "
        "header.", DOUBTFUL),
    Explanation("after the container", Symptom.TAIL, lambda file: file.fault,
        "trailing bytes: expected nothing after the {clue} data, found other bytes.",
        verdict=SOUND),

    # Less data than declared.
    Explanation("no checksum", Symptom.CUT, lambda file: not file.extra,
        "truncated: {sizes}, but the {container} stream lacks its closing checksum. " + REDOWNLOAD,
        TruncatedError),
    Explanation("cut container", Symptom.CUT, _always,
        "truncated: {sizes}. " + REDOWNLOAD, TruncatedError),
    _truncated("fewer items", values.whole_items,
        f"{REDOWNLOAD} If it is complete, its count should be {{clue}}."),
    Explanation("beyond the container", _SHORT,
        lambda file: file.capacity is not None and f"{file.capacity:,}",
        "truncated, or its sizes are too large: {expected}, but the {container} around it can "
        "hold at most {clue}. " + REDOWNLOAD, TruncatedError),
    _truncated("packed short", lambda file: bool(file.compression),
        REDOWNLOAD + " The {container} is sound, so it may have been short before it was packed."),
    _truncated("short", _always, REDOWNLOAD),
)
# fmt: on
