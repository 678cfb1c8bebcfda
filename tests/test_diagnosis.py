"""Every bad file gets an error that names it and the cause."""

import base64
import io
import lzma
import pickle
import re
import string
import struct
import tracemalloc
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from helpers import (
    CONTAINERS,
    WRAPPERS,
    assert_same,
    encode,
    files_in,
    gz,
    header,
    needs_fashion,
    needs_links,
    pixels,
    posix_only,
    read_fashion,
    tarred,
    zipped,
)

import idxmap
from idxmap import CorruptError, FormatError, LimitError, TruncatedError
from idxmap._format.explanations import EXPLANATIONS


def drawings(count, side=16):
    """Strokes on a blank ground with a margin, as digits are."""
    images = np.zeros((count, side, side), "u1")
    images[:, 3:-3, 6:9] = pixels(count, side - 6, 3) // 2 + 128
    images[:, 4, 3:-3] = pixels(count, side - 6, seed=1)
    return images


NOISE, DRAWN, LABELS = pixels(20, 9, 8), drawings(120), pixels(200) % 10
DATA = NOISE.tobytes()
RAW, DRAWN_RAW, LABELS_RAW = encode(NOISE), encode(DRAWN), encode(LABELS)
# Enough line ends of every kind to tell by their absence.
LINES = encode(np.where(pixels(3000) < 40, pixels(3000, seed=1) % 5 + 10, 200).astype("u1"))
LINES += b"\r\n\0\n\r\0" * 40
LINES = header(8, len(LINES) - 8) + LINES[8:]


def saved(save, *arrays):
    save(file := io.BytesIO(), *arrays)
    return file.getvalue()


def under(head, values, dtype="u1"):
    """Values of any type after a header."""
    return head + np.asarray(values).astype(dtype).tobytes()


def dump(offset, show, data=LABELS_RAW):
    lines = (offset % at + show(data[at : at + 16]) for at in range(0, len(data), 16))
    return "\n".join(lines).encode()


def encrypted():
    data = bytearray(zipped({"a": RAW}))
    data[data.rindex(b"PK\1\2") + 8] |= 1
    return bytes(data)


class Case(NamedTuple):
    row: str
    content: bytes
    says: str
    error: type = FormatError
    lenient: np.ndarray | None = None
    """What strict=False gives, with a warning. Without this, it must fail as well."""
    offered: bool = False
    wrap: bool = True
    """Whether the same holds inside a container."""


def sound(row, values, extra, says):
    return Case(row, encode(values) + extra, says, lenient=values, offered=True)


def miscounted(row, count, values, says):
    content = under(header(8, count, *values.shape[1:]), values)
    return Case(row, content, says, lenient=values[:count])


def wide(values, dtype, says, code=8):
    return Case("wider values", under(header(code, *values.shape), values, dtype), says)


HEAD, DRAWN_HEAD, LABELS_HEAD = RAW[:16], DRAWN_RAW[:16], LABELS_RAW[:8]
LENIENT = {"dtype": "native", "strict": False}
ORDERS = {"<": "little", ">": "big"}
CASES = [
    Case("npz", saved(np.savez, pixels(3), pixels(3)), r"\.npz.*arr_1"),
    Case("zip of several", zipped({"one": RAW, "two": RAW}), r"zip of 2 files \(one, two\)"),
    Case("empty zip", zipped({}), "empty zip"),
    Case("encrypted zip", encrypted(), "password"),
    Case("first part of a zip", b"PK\7\x08" + zipped({"a": RAW})[:900], "split", TruncatedError),
    Case("last part of a zip", DATA + b"PK\5\6\2\0\2\0" + bytes(14), "split zip", wrap=False),
    Case("empty", b"", "empty"),
    Case("cut header", RAW[:3], "header of 4 bytes.*found 3", TruncatedError),
    Case("cut header", RAW[:9], "header of 16 bytes.*found 9", TruncatedError),
    Case("tar", tarred({"one": RAW, "two": RAW}), r"tar archive.*\(one, two\)"),
    Case("npy", saved(np.save, pixels(3)), r"np\.load"),
    Case("npy", saved(np.savez, pixels(3)), r"\.npz"),
    Case("zstd", b"\x28\xb5\x2f\xfd" + DATA, "Zstandard"),
    Case("lz4", b"\x04\x22\x4d\x18" + DATA, "LZ4"),
    Case("compress", b"\x1f\x9d\x90" + DATA, r"\.Z"),
    Case("lzma", lzma.compress(RAW, lzma.FORMAT_ALONE, preset=0), "LZMA"),
    Case("7z", b"7z\xbc\xaf\x27\x1c" + DATA, "7-Zip"),
    Case("rar", b"Rar!\x1a\7\0" + DATA, "RAR"),
    Case("png", b"\x89PNG\r\n\x1a\n" + DATA, "PNG"),
    Case("jpeg", b"\xff\xd8\xff\xe0" + DATA, "JPEG"),
    Case("hdf5", b"\x89HDF\r\n\x1a\n" + DATA, "h5py"),
    Case("parquet", b"PAR1" + DATA, "Parquet"),
    Case("matlab", b"MATLAB 5.0 MAT-file" + DATA, "loadmat"),
    *(
        Case("pickle", pickle.dumps(value, protocol), "pickle")
        for value in (NOISE, (NOISE, LABELS), {}, [1])
        for protocol in (2, 4)
    ),
    Case("macOS metadata", b"\0\5\x16\7" + DATA, r"'\._'"),
    Case("shortcut", b"L\0\0\0\1\x14\2\0" + DATA, "shortcut"),
    Case("shortcut", b"book\0\0\0\0mark" + DATA, "alias"),
    Case("shortcut", b"!<symlink>" + "a".encode("utf-16"), "link"),
    Case("shortcut", b"XSym\n0004\n" + b"0" * 32 + b"\ndata", "link"),
    *(
        Case(
            "re-encoded",
            data.decode(read, "replace").encode(written),
            written[:6].upper().strip("-"),
        )
        for data in (RAW, LABELS_RAW, gz(RAW))
        for read, written in [
            ("latin-1", "utf-8"),
            ("cp1252", "utf-8-sig"),
            ("utf-8", "utf-8"),
            ("cp437", "utf-16"),
            ("latin-1", "utf-16-be"),
        ]
        if (data, read) != (LABELS_RAW, "cp1252")
    ),
    Case("bytes in front", b"\xef\xbb\xbf" + RAW, "after 3 other bytes"),
    Case("bytes in front", b"HTTP/1.1 200 OK\r\n\r\n" + gz(RAW), "after 19 other bytes"),
    Case("git lfs", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    Case("git-annex", b"../.git/annex/objects/Xk/MD5E-s1--ab\n", "git annex get"),
    Case("dvc", b"outs:\n- md5: 0123\n  path: a\n", "dvc pull"),
    Case("web link", b"https://example.org/a.gz\n", "link"),
    Case("web link", b"[InternetShortcut]\r\nURL=file:///a\r\n", "shortcut"),
    Case("web link", b'<?xml?>\n<plist version="1.0">\n<dict>\n<key>URL</key>', "shortcut"),
    Case("web page", b"\xef\xbb\xbf\r\n <HTML><body>Sign in", "web page"),
    Case("web page", b'<?xml version="1.0"?><Error/>', "server"),
    Case("json", b'{"error": "quota"}', "server"),
    Case("error reply", b"404: Not Found", "server"),
    Case("xxd", dump("%08x: ", lambda line: line.hex(" ", -2)), "`xxd -r`"),
    Case("dump", dump("%08x  ", lambda line: line.hex(" ")), "hex"),
    Case("dump", dump("%07o ", lambda line: " ".join(f"{byte:03o}" for byte in line)), "octal"),
    Case("dump", "".join(f"{byte:4}" for byte in LABELS_RAW).encode(), "decimal"),
    Case("plain hex", LABELS_RAW.hex(" ", -2).encode(), "xxd -r -p"),
    Case("plain hex", gz(RAW).hex("\n", -30).upper().encode("utf-16"), "xxd -r -p"),
    Case("other hex", repr(RAW).encode(), "hex"),
    Case("other hex", ("a[] = {" + ", ".join(f"0x{byte:02x}" for byte in RAW)).encode(), "hex"),
    Case("other hex", np.frombuffer(RAW, "u2").byteswap().tobytes().hex(" ", 2).encode(), "hex"),
    Case("base64", base64.encodebytes(RAW), "base64"),
    Case("base64", b"data:application/gzip;base64," + base64.urlsafe_b64encode(gz(RAW)), "base64"),
    Case("uuencode", b"begin 644 labels\nM```(`0``", "uudecode"),
    *(
        Case("link", path, "symbolic link")
        for path in (b"../a/b", b"/srv/a b\n", rb"C:\a\b", b"raw/labels", b"t10k-idx1-ubyte")
    ),
    Case("csv", b"5,0,0,255\n" * 200, "CSV"),
    Case("csv", b"404,0,0\n", "CSV"),
    Case("csv", b"label\n7\n2\n", "CSV"),
    Case("csv", "label;größe\r\n".encode("utf-16"), "CSV"),
    Case("other text", b"Dear reader, this is a note.", "Dear reader.*unknown"),
    Case("other text", b"d41d8cd98f00b204e9800998ecf8427e  a.gz\n", "unknown"),
    *(
        Case("little-endian", content, rf"little-endian.*\({shape}\)")
        for content, shape in [
            (header(8, 20, 9, 8, order="<") + DATA, "20, 9, 8"),
            (header(8, 1440, order="<") + DATA, "1440,"),
            (header(8, 256, order="<") + DATA[:256], "256,"),
            (header(8, 65536, order="<") + bytes(65536), "65536,"),
            (struct.pack("<4I", 2051, 20, 9, 8) + DATA, "20, 9, 8"),
            (struct.pack("<4I", 2051, 20, 9, 8) + DATA[:99], "20, 9, 8"),
            (struct.pack("<I", 2051) + RAW[4:], "20, 9, 8"),
            (under(struct.pack("<2I", 2049, 200), LABELS, "<i8"), "200,"),
        ]
    ),
    *(
        Case("field width", struct.pack(fields, 2051, 20, 9, 8) + DATA, rf"{says}.*\(20, 9, 8\)")
        for fields, says in {">4Q": "8 bytes", "<4Q": "8 bytes", ">I3Q": "8", ">4H": "2"}.items()
    ),
    Case("field width", under(RAW[:3] + b"\1" + struct.pack("<Q", 200), LABELS), "8 bytes"),
    *(
        Case("added returns", encode(values).replace(b"\n", b"\r\n"), "text mode")
        for values in (
            NOISE,
            NOISE[:10],
            DRAWN,
            LABELS + 1,
            np.r_[np.zeros(300_000, "u1"), 10, 0].astype("u1"),
        )
    ),
    Case("dropped returns", LINES.replace(b"\r\n", b"\n"), "text mode"),
    Case("dropped returns", LINES.replace(b"\r", b""), "text mode"),
    Case("dropped returns", LINES.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), "text mode"),
    Case("wrong rank", b"\0\0\x08\1" + RAW[4:], r"rank 1.*rank 3.*\(20, 9, 8\)"),
    Case("wrong rank", b"\0\0\x08\3" + LABELS_RAW[4:], r"rank 3.*rank 1.*\(200,\)"),
    Case("wrong rank", under(LABELS_HEAD + b"\0\0\0\1", LABELS), r"\(200, 1\)"),
    Case("unknown type", header(0x0A, 1) + b"\0", "type code.*0x0A"),
    Case("damaged magic", b"\1" + LABELS_RAW[1:], "found 01 00 08 01"),
    Case("zeros", bytes(4096), "only zeros"),
    Case("bare numbers", under(b"", LABELS, "<i8"), "no IDX header.*200 64-bit"),
    Case("bare numbers", under(b"", DRAWN / 255, ">f4"), "no IDX header.*float32"),
    Case("bare images", DRAWN.tobytes(), "no IDX header.*120 images of 16 x 16"),
    Case("bare labels", LABELS.tobytes(), "no IDX header.*200 labels"),
    Case("bare labels", under(b"", np.arange(3).repeat(150_000)), "no IDX header.*450,000 labels"),
    Case("bare labels", under(b"\0\0\x08\1\7", LABELS), "no IDX header.*205 labels"),
    Case("overflow", header(8, 2**31, 2**31, 4), "overflows", LimitError),
    Case("overflow", header(8, 0, 2**31, 2**31), "overflows", LimitError),
    Case("overflow", header(8, 20, 9, 8, order="<") + DATA[1:], r"\(20, 9, 8\)", LimitError),
    Case("rank", header(8, *[1] * 255) + b"\0", "255 dimensions", LimitError),
    Case("unknown start", b"\x07\x01" + DATA, "magic number.*found 07 01.*unknown"),
    Case("unknown start", bytes(200_000) + DATA, "unknown"),
    Case("unknown start", b"\x80\3\7" + DATA, "unknown"),
    Case("values as text", LABELS_HEAD + "\n".join(map(str, LABELS)).encode(), "as text"),
    Case("restarted", RAW[:700] + RAW, "anew.*after 700 bytes"),
    Case("restarted", LABELS_HEAD + LABELS_RAW, "anew.*after 8 bytes"),
    Case("stray sizes", under(LABELS_HEAD + struct.pack(">2I", 28, 28), LABELS), r"\(28, 28\)"),
    Case("one-hot", under(LABELS_HEAD, np.eye(10)[LABELS]), "one-hot row of 10 uint8"),
    Case("one-hot", under(LABELS_HEAD, np.eye(10)[LABELS], "<f4"), "one-hot row of 10 float32"),
    *(
        wide(values, f"{order}{kind}{width}", f"{8 * width}-bit {ORDERS[order]}-endian {word}")
        for values in (LABELS, NOISE)
        for order in ORDERS
        for kind, word in (("i", "integers"), ("f", "floats"))
        for width in (2, 4, 8)
    ),
    *(wide(DRAWN / 255, f"<f{width}", f"float{8 * width}") for width in (2, 4, 8)),
    wide(NOISE.astype("u2") * 257, "<u2", "16-bit"),
    wide(np.arange(0, 1000, 5), ">i2", "16-bit big"),
    wide(np.arange(3).repeat(60_000), "<i8", "64-bit little"),
    wide(LABELS, ">i8", "64-bit big", code=0x0C),
    wide(NOISE / 255, ">f8", "float64", code=0x0D),
    Case("narrower values", under(header(0x0C, 200), LABELS), "uint8"),
    Case("narrower values", under(header(0x0D, *DRAWN.shape), DRAWN), "uint8"),
    Case("narrower values", under(header(0x0E, 200), LABELS + 0.3, "<f4"), "float32"),
    Case("colour", under(DRAWN_HEAD, DRAWN.repeat(3)), r"colour.*\(120, 16, 16, 3\)"),
    Case("colour", under(DRAWN_HEAD, np.stack([DRAWN] * 3 + [DRAWN | 255], 3)), r"16, 4\)"),
    Case("other item size", under(DRAWN_HEAD, drawings(120, 20)), r"400 bytes \(20 x 20\)"),
    Case("other item size", under(DRAWN_HEAD, drawings(120, 14)), r"196 bytes \(14 x 14\)"),
    Case("displaced", DRAWN_RAW[:15000] + b"abc" + DRAWN_RAW[15000:], "out of place"),
    Case("displaced", DRAWN_RAW[:15000] + DRAWN_RAW[15050:], "out of place"),
    Case("gap", under(DRAWN_HEAD + b"\n", DRAWN), "between the header and the data"),
    sound("repeated", NOISE, RAW * 2, "3 copies"),
    Case("joined", RAW + encode(NOISE[5:]), r"second.*\(15, 9, 8\)", lenient=NOISE),
    Case("joined", RAW + encode(NOISE[::-1]), r"second.*\(20, 9, 8\)", lenient=NOISE),
    sound("padding", NOISE, b"\0", "expected 1,440 bytes.*found 1,441"),
    sound("padding", np.uint8([13, 10, 7, 10, 200]), b"\0", "0x00"),
    sound("padding", DRAWN, bytes(3), "0x00"),
    sound("padding", DRAWN[:3], bytes(240), "0x00"),
    sound("padding", LABELS, bytes(600), "0x00"),
    sound("padding", LABELS % 2 * np.uint8(np.arange(200) > 2), b"\xff" * 4, "0xFF"),
    sound("appended text", LABELS, b"\r\n", r"'\\r\\n'"),
    sound("appended text", DRAWN, "© Größenwahn, Müller".encode(), "Größenwahn"),
    sound("appended text", LABELS[:100], "© Größenwahn, Müller".encode(), "Größenwahn"),
    miscounted("wrapped count", 44, pixels(300, 2, 2), "300 items.*8 bits"),
    miscounted("wrapped count", 4464, pixels(70_000) % 10, "70,000 items.*16 bits"),
    Case("wrapped count", under(header(8, 2**32 - 56), LABELS), "200 items.*8 bits"),
    miscounted("unset count", 0, NOISE, "exactly 20 items"),
    Case("unset count", header(8, 2**32 - 1, 9, 8) + DATA, "exactly 20 items"),
    Case("colour or count", RAW + DATA * 2, r"If.*colour.*\(20, 9, 8, 3\)", lenient=NOISE),
    miscounted("colour or count", 30, DRAWN, r"\(30, 16, 16, 4\).*count is too small"),
    miscounted("colour or count", 1, drawings(3, 18), r"\(1, 18, 18, 3\)"),
    miscounted("more items", 9, np.repeat(np.uint8([0, 1]), [69_999, 7]), "70006"),
    miscounted("more items", 60, DRAWN, r"\(120, 16, 16\)"),
    *(miscounted("more items", count, LABELS, r"\(200,\)") for count in (25, 50, 100, 196)),
    miscounted("more items", 500, np.arange(100, dtype="u1").repeat(10), r"\(1000,\)"),
    Case(
        "more items",
        under(header(0x0D, 10, 9, 8), NOISE / 255 + 1, ">f4"),
        r"\(20, 9, 8\)",
        lenient=(NOISE[:10] / 255 + 1).astype("f4"),
    ),
    sound("foreign bytes", LABELS, b"\xde\xad\xbe\xef\1", "no part of the data"),
    sound("foreign bytes", DRAWN, b"\xde\xad\xbe\xef\1", "no part of the data"),
    Case("unknown surplus", RAW + b"\xde\xad\1", "de ad 01.*unknown", lenient=NOISE),
    Case("unknown surplus", encode(DRAWN[:3]) + bytes(2), "unknown", lenient=DRAWN[:3]),
    Case("after the container", gz(RAW) + b"?", "after the gzip", lenient=NOISE, offered=True),
    Case("no checksum", gz(RAW)[:-8], "closing checksum", TruncatedError),
    Case("cut container", gz(RAW)[:720], r"1,440 bytes.*found [67]\d\d\.", TruncatedError),
    Case("fewer items", RAW[:-144], "truncated.*count should be 18", TruncatedError),
    Case("beyond the container", gz(header(8, 10**6)), "at most", TruncatedError, wrap=False),
    Case("packed short", gz(RAW[:-1]), "1,440 bytes.*1,439.*sound", TruncatedError),
    Case("short", RAW[:16], "expected 1,440 bytes", TruncatedError, wrap=False),
    Case("short", RAW[:-1], "expected 1,440 bytes.*1,439", TruncatedError, wrap=False),
    Case("short", LINES[:-30], "truncated", TruncatedError, wrap=False),
    Case("short", DRAWN_RAW[:-3], "truncated", TruncatedError, wrap=False),
    Case("short", under(header(0x0C, 200), LABELS[:50], ">i4"), "200", TruncatedError, wrap=False),
]
ROWS = {row.name: row for row in EXPLANATIONS}


class Pipe:
    """An open file that can only be read."""

    def __init__(self, data):
        self.read = io.BytesIO(data).read


def test_every_explanation_has_a_case():
    assert len(ROWS) == len(EXPLANATIONS)
    assert {case.row for case in CASES} == {*ROWS}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.row)
def test_cause_is_named_inside_any_container(write, cache_dir, case):
    pieces = (re.escape(words) for words, *_ in string.Formatter().parse(ROWS[case.row].message))
    wording = ".*".join(pieces)
    for wrap in WRAPPERS.values() if case.wrap else [bytes]:
        data = wrap(case.content)
        path = write(data)
        for origin, name in (path, path), (io.BytesIO(data), "<BytesIO>"), (Pipe(data), "<Pipe>"):
            with pytest.raises(idxmap.IdxError) as caught:
                idxmap.load(origin)
            message = str(caught.value)
            assert message.startswith(f"{name}: ")
            if name == "<Pipe>" and case.row == "beyond the container":
                continue  # What a pipe can hold is not known.
            assert re.search(wording, message), message
            assert re.search(case.says, message.removeprefix(f"{name}: ")), message
            assert caught.type is case.error
            assert ("strict=False" in message) == case.offered
            assert str(pickle.loads(pickle.dumps(caught.value))) == message
        assert files_in(cache_dir) == []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.row)
def test_not_being_strict_gives_no_wrong_value_in_silence(write, cache_dir, case):
    for wrap in (bytes, gz) if case.wrap else [bytes]:
        path = write(wrap(case.content), f"{wrap.__name__}.idx")
        if case.lenient is None:
            with pytest.raises(case.error, match=case.says):
                idxmap.load(path, strict=False)
            assert files_in(cache_dir) == []
            continue
        for _ in "built", "served":
            with pytest.warns(idxmap.IdxWarning, match=case.says) as caught:
                assert_same(idxmap.load(path, dtype="native", strict=False), case.lenient)
            assert ("may be wrong" in str(caught[0].message)) != case.offered
        with pytest.raises(FormatError, match=case.says) as refusal:
            idxmap.load(path, dtype="native")
        assert ("strict=False" in str(refusal.value)) == case.offered


EXPECTED = "trailing bytes: expected 1,440 bytes of data (20 x 9 x 8 uint8)"


def test_an_entry_whose_extra_bytes_were_never_judged_is_built_again(write, monkeypatch):
    from idxmap._cache.entry import Record

    path, new = write(gz(RAW + b"extra")), Record.__new__
    with monkeypatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(Record, "__new__", lambda cls, *fields: new(cls, *fields[:-1], "colour?"))
        idxmap.load(path, strict=False)
    assert len(idxmap.cache.entries()) == 1
    with pytest.warns(idxmap.IdxWarning, match="trailing bytes"):
        assert idxmap.load(path, strict=False).astype("u1").tobytes() == RAW[16:]


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_container_that_was_copied_as_text(write, container):
    data = CONTAINERS[container](encode(pixels(1500, 1000)))
    for changed, cause in [
        (data.replace(b"\n", b"\r\n"), "text mode: every"),
        (data.replace(b"\r\n", b"\n"), "text mode: it lacks"),
        (data.decode("latin-1").encode(), "UTF-8"),
    ]:
        with pytest.raises(idxmap.IdxError, match=cause):
            idxmap.load(write(changed), cache=False)
    with pytest.raises(TruncatedError, match=r"Download or copy it again\.$"):
        idxmap.load(write(data[:-5000]), cache=False)


def test_more_extra_bytes_than_may_be_ignored_are_still_explained(write):
    content = under(header(8, 20, 9, 8), pixels(20_001, 9, 8))
    with pytest.raises(FormatError, match=r"runs on.*\(20001, 9, 8\)"):
        idxmap.load(write(gz(content)), strict=False)
    with pytest.raises(FormatError, match=r"runs on.*padding.*too many") as caught:
        idxmap.load(write(gz(RAW + bytes(2 << 20))))
    assert "strict=False" not in str(caught.value)


def test_a_long_pipe_is_judged_by_its_start():
    content = encode(pixels(6000, 1000)).replace(b"\n", b"\r\n")
    with pytest.raises(FormatError, match="text mode"):
        idxmap.load(Pipe(content), strict=False)


def test_an_open_file_is_examined_from_where_it_stood():
    file = io.BytesIO(b"skip" + gz(under(LABELS_HEAD, LABELS, "<i4")))
    file.seek(4)
    with pytest.raises(FormatError, match="32-bit little"):
        idxmap.load(file)


def test_a_file_that_is_as_large_as_it_says_is_not_called_backwards(write, monkeypatch):
    monkeypatch.setenv("IDXMAP_MAX_BYTES", "1KiB")
    with pytest.raises(LimitError, match="IDXMAP_MAX_BYTES"):
        idxmap.load(write(gz(header(8, 0x00010100) + bytes(0x00010100))))


@needs_fashion
def test_sound_fashion_mnist_is_never_called_wrong():
    images = read_fashion("t10k-images-idx3-ubyte.gz")
    labels = read_fashion("t10k-labels-idx1-ubyte.gz")
    for values in images[:30], images[:600], labels[:30], labels:
        raw, count = encode(values), len(values)
        for size in 1, 2, 4, 28, count:
            with pytest.raises(TruncatedError):
                idxmap.load(io.BytesIO(raw[:-size]))
            with pytest.warns(idxmap.IdxWarning):
                assert_same(idxmap.load(io.BytesIO(raw + bytes(size)), **LENIENT), values)
        for fewer in count // 2, count // 3, count // 4, count - 1:
            file = io.BytesIO(raw[:4] + struct.pack(">I", fewer) + raw[8:])
            with pytest.warns(idxmap.IdxWarning):
                assert_same(idxmap.load(file, **LENIENT), values[:fewer])


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_download_cut_anywhere_is_truncated(container):
    data = CONTAINERS[container](encode(pixels(60)))
    for length in range(1, len(data)):
        with pytest.raises(TruncatedError, match="truncated"):
            idxmap.load(io.BytesIO(data[:length]))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_flipped_bit_is_corruption(write, cache_dir, container):
    data = bytearray(CONTAINERS[container](encode(pixels(2000, 28, 28))))
    data[len(data) // 2] ^= 1
    with pytest.raises(CorruptError, match="corrupt"):
        idxmap.load(write(bytes(data)))
    assert files_in(cache_dir) == []


def test_a_folder(tmp_path):
    with pytest.raises(FormatError, match=r"is a folder.*open_dataset"):
        idxmap.load(tmp_path)


@needs_links
def test_a_dangling_git_annex_link(tmp_path):
    (tmp_path / "link").symlink_to("../.git/annex/objects/Xk/MD5E-s1--ab")
    with pytest.raises(FileNotFoundError, match="git annex get"):
        idxmap.load(tmp_path / "link")


EVIL = "\x1b[2J\x07\x9b\u202e"


@pytest.mark.parametrize(
    "content",
    [f"<p>\x1b[2J\u202e{'x' * 40}".encode(), zipped({EVIL: b"", "b": b""}), tarred({EVIL: b""})],
    ids=["text", "zip", "tar"],
)
def test_what_a_file_says_is_escaped(write, content):
    with pytest.raises(FormatError, match=r"\\x1b\[2J") as caught:
        idxmap.load(write(content))
    assert str(caught.value).isprintable()


@posix_only
def test_a_files_name_is_escaped(write):
    with pytest.raises(FormatError, match=r"\\x1b\[2J") as caught:
        idxmap.load(write(b"", EVIL + "\n"))
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_claim_beyond_the_container_is_refused_before_any_allocation(write, cache_dir, container):
    path = write(CONTAINERS[container](header(8, 4_000_000, 28, 28)))
    tracemalloc.start()
    try:
        for cache in True, False:
            with pytest.raises(TruncatedError, match="can hold at most"):
                idxmap.load(path, cache=cache)
        with open(path, "rb") as file, pytest.raises(TruncatedError, match="can hold at most"):
            idxmap.load(file)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert not cache_dir.exists()


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_best_compression_is_not_taken_for_a_lie(write, container):
    path = write(CONTAINERS[container](header(8, 20_000_000) + bytes(20_000_000)))
    assert not idxmap.load(path, dtype="native", cache=False).any()


def test_decoded_size_limit(write, monkeypatch):
    with pytest.raises(LimitError, match="limit is 68,719,476,736"):
        idxmap.load(Endless(header(8, 2**18, 2**18 + 1), DATA))
    monkeypatch.setenv("IDXMAP_MAX_BYTES", "5KiB")
    with pytest.raises(LimitError, match=r"5,760 bytes.*5,120.*IDXMAP_MAX_BYTES"):
        idxmap.load(write(gz(RAW)))
    monkeypatch.setenv("IDXMAP_MAX_BYTES", "5760")
    assert (
        idxmap.load(write(gz(RAW))).tobytes() == np.frombuffer(DATA, "u1").astype("<f4").tobytes()
    )
    monkeypatch.setenv("IDXMAP_MAX_BYTES", "1")
    assert idxmap.load(write(RAW)).tobytes() == DATA


class Endless:
    def __init__(self, start, repeated):
        self.data, self.repeated, self.given = start, repeated, 0

    def read(self, size):
        part, self.data = self.data[:size], self.data[size:] or self.repeated
        self.given += len(part)
        assert self.given < 100e6
        return part


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("start", "repeated"),
    [(RAW, DATA), (gz(RAW), gz(DATA)), (gz(RAW), bytes(1 << 16))],
    ids=["bytes", "members", "padding"],
)
def test_an_endless_stream_is_refused(start, repeated, strict):
    with pytest.raises(FormatError, match="runs on"):
        idxmap.load(Endless(start, repeated), strict=strict)
